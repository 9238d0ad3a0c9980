"""A session's samples and counters as a profile: a row for each line of the user's."""

from __future__ import annotations

import linecache
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase

from nbcompiler.explore.listing import definitions_around
from nbcompiler.explore.nests import Place, only_copies, users_stack
from nbcompiler.explore.profiling import advice
from nbcompiler.explore.profiling.kernels import KernelProfile, compare_with_limits, kernel_profile
from nbcompiler.explore.profiling.marks import Site
from nbcompiler.explore.profiling.reasons import Key, Reasons
from nbcompiler.explore.profiling.report import Group, Line, Profile, blank_line
from nbcompiler.explore.profiling.session import Activity, Hit, Session, joined
from nbcompiler.explore.remarks import vectors_in
from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.source import SourceFile

WORTH_A_LOOK, WORTH_ADVICE, MOST_ADVISED = 0.02, 0.08, 3
"""The shares of the time from which a kernel is looked into, and from which a line gets advice."""


def _blamed_for(node: Node) -> tuple[Place, ...]:
    """An array is dear to make only if an object may hold it, so that cost goes to the line which stores it."""
    stores = [user for user in node.output.users if user.kind == "heap::set"] if node.kind == "array::empty" else []
    return users_stack((stores[-1] if stores else node).source)


def _shares(
    hits: Sequence[tuple[Hit, float]], seconds: float
) -> Iterator[tuple[Hit, Node | None, tuple[Place, ...], float]]:
    """Samples scaled to one call, with those of a site divided among its nodes."""
    hits = [(hit, spent) for hit, spent in hits if hit.stack or hit.site]
    scale = seconds / (sum(spent for _, spent in hits) or 1)
    for hit, spent in hits:
        if hit.site is None:
            yield hit, None, hit.stack, spent * scale
        for node, part in hit.site.weights.items() if hit.site else ():
            if stack := joined(hit.stack, _blamed_for(node)):
                yield hit, node, stack, spent * scale * part


def _text_of(file: str) -> SourceFile:
    return SourceFile(file, tuple(linecache.getlines(file)))


class Tabulation:
    """`shown` has lines that belong in the profile whether or not a sample fell on them, the first of them first."""

    def __init__(self, session: Session, seconds: float, shown: Iterable[Place], graphs: Iterable[Graph] = ()) -> None:
        self.session, self.seconds, self.calls = session, seconds, max(len(session.times), 1)
        self.lines: dict[Key, Line] = {}
        self.by_node, self.bytes_by_node = defaultdict[str, float](float), Counter[str]()
        self.by_site = defaultdict[Site, float](float)
        self.causes: dict[Key, dict[Site | Activity, float]] = defaultdict(lambda: defaultdict(float))
        self.kernels: dict[Node, KernelProfile] = {}
        self.reasons = Reasons()
        self.graphs, self._entrances = list(graphs), dict[Place, Place]()
        for place in shown:
            self.line_at(place)
        self._add_times()
        self._add_counts()

    def line_at(self, place: Place) -> Line:
        if (key := place[:2]) not in self.lines:
            self.lines[key] = blank_line(place)
        return self.lines[key]

    def _add_times(self) -> None:
        for hit, node, stack, spent in _shares(self.session.hits, self.seconds):
            if node.kind == "prim::Region" if node else hit.activity in (Activity.CROSSING, Activity.REPLAYING):
                stack = (*stack[:-1], self._entrance(stack[-1]))
            for place in {place[:2]: place for place in stack}.values():
                self.line_at(place).seconds_with_helpers += spent
            self.line_at(stack[-1]).seconds += spent
            self.causes[stack[-1][:2]][hit.site or hit.activity] += spent
            ends = [node, hit.site and hit.site.kernel, hit.host_node]
            for key in {outer.id for end in ends if end for outer in (end, *end.ancestors())}:
                self.by_node[str(key)] += spent
            if hit.site:
                self.by_site[hit.site] += spent

    def _entrance(self, place: Place) -> Place:
        """The cost of entering a region of several lines is no fault of its first line. It goes on the `def`."""
        if place not in self._entrances:
            covered = (
                {users_stack(node.source)[0][:2] for node in runner.fallback.walk() if node.source}
                for runner in self.session.regions
            )
            is_shared = any(place[:2] in lines and len(lines) > 1 for lines in covered)
            own = definitions_around(_text_of(place.file), {place.line}) if is_shared else {}
            self._entrances[place] = place._replace(line=min(own, default=place.line))
        return self._entrances[place]

    def _add_counts(self) -> None:
        for runner, code in self.session.regions.items():
            board = code.board[:]
            for node, word in code.marks.allocations.items():
                if board[word] and (stack := _blamed_for(node)):
                    self.line_at(stack[-1]).allocated += board[word] // self.calls
                    self.bytes_by_node[str(node.id)] += board[word] // self.calls
            for status, count in self.session.exits[runner].items():
                users = runner.native.program.checkpoints[status - 1].output.users if status > 0 else []
                self._add_exits(users, runner.region, math.ceil(count / self.calls))
            for (node, counters), compiled in zip(code.marks.kernels.items(), code.kernels.values(), strict=True):
                if board[counters.launches]:
                    spent = sum(spent for site, spent in self.by_site.items() if site.kernel is node)
                    self.kernels[node] = kernel = kernel_profile(str(node.id), counters, board, spent, self.calls)
                    if spent > WORTH_A_LOOK * self.seconds:
                        kernel.vectors = None if only_copies(node) else vectors_in(compiled.llvm)
                        compare_with_limits(kernel, counters, board, self.calls)

    def _add_exits(self, users: Sequence[Node], region: Node, count: int) -> None:
        """Guards share a checkpoint, so exits go to the likeliest: a cold arm, or else Python's costliest line."""
        cold = {
            node.source: node.attrs["causes"].items[0]
            for node in region.attrs["fallback"].walk()
            if "causes" in node.attrs
        }

        def evidence(guard: Node) -> tuple[bool, float]:
            return guard.source in cold, self.causes.get(users_stack(guard.source)[-1][:2], {}).get(
                Activity.STATEMENTS, 0
            )

        guard = max(
            (node for node in users if node.kind == "prim::Guard" and node.source), key=evidence, default=region
        )
        cause = cold.get(guard.source)
        for place in users_stack(cause.source if cause else guard.source)[-1:]:
            self.line_at(place).exits += count
            self.reasons.why_python |= {place[:2]: cause.reason} if cause else {}

    def add_python(self, session: Session, seconds: float) -> None:
        for _, _, stack, spent in _shares(session.hits, seconds):
            line = self.line_at(stack[-1])
            line.python_seconds = (line.python_seconds or 0) + spent

    def add_bytes(self, allocated: Mapping[Key, int]) -> None:
        for (file, number), size in allocated.items():
            self.line_at(Place(file, number, "")).allocated += size

    def profile(self, title: str, plain_seconds: float | None, compile_seconds: float) -> Profile:
        # Of a dispatcher's variants, the latest is taken to be the one that ran.
        latest = [variant.placed for variant in self.session.variants if variant.owner.variants[:1] == [variant]]
        for graph in dict.fromkeys([*self.graphs, *(runner.region.graph for runner in self.session.regions), *latest]):
            if any(place[:2] in self.lines for node in graph.block for place in users_stack(node.source)):
                self.reasons.read(graph)
        lines = self._whole_functions()
        for line in lines:
            line.python_seconds = None if plain_seconds is None else line.python_seconds or 0.0
            line.placement, line.remarks = self._placement(line), list(self.reasons.remarks[line.file, line.number])
        for rank, line in enumerate(sorted(lines, key=lambda line: -line.seconds)[:MOST_ADVISED]):
            if line.seconds > (WORTH_ADVICE * self.seconds if rank else 0):
                line.reason, line.remedy = self._advice(line)
                line.remarks[:0] = [line.reason, line.remedy]
        measured = self._groups(), list(self.kernels.values()), dict(self.by_node), dict(self.bytes_by_node)
        return Profile(title, self.seconds, plain_seconds, compile_seconds, lines, *measured)

    def _whole_functions(self) -> list[Line]:
        """Each function with a line here is shown whole: the first one first, and the rest in the text's order."""
        files = list(dict.fromkeys(file for file, _ in self.lines))
        first = next(iter(self.lines.values()), None)
        for file in files:
            for number, name in definitions_around(_text_of(file), {n for own, n in self.lines if own == file}).items():
                self.line_at(Place(file, number, name)).function = name
        is_cell = first is None or first.function == "<module>"

        def order(line: Line) -> tuple[int, bool, int]:
            return (
                files.index(line.file),
                not is_cell and first is not None and line.function != first.function,
                line.number,
            )

        return sorted((line for line in self.lines.values() if line.text or line.seconds), key=order)

    def _placement(self, line: Line) -> str | None:
        causes, key = self.causes.get((line.file, line.number)), (line.file, line.number)
        if not causes:
            return None
        if 2 * causes.get(Activity.TASKS, 0) > line.seconds:
            return "library"
        if 2 * causes.get(Activity.STATEMENTS, 0) <= line.seconds:
            return "native"
        return "library" if key in self.reasons.in_library and key not in self.reasons.why_python else "python"

    def _advice(self, line: Line) -> advice.Advice:
        causes = self.causes[key := (line.file, line.number)]
        cause = max(causes, key=causes.__getitem__)
        if cause is Activity.TASKS:
            return advice.IN_TASKS
        if cause is Activity.REPLAYING:
            return advice.REPLAYING
        if cause is Activity.CROSSING:
            exiting = max(self.lines.values(), key=lambda line: line.exits)
            if exiting.exits < 2:
                return advice.for_crossing(round(self.session.entries / self.calls))
            return advice.for_exits(
                exiting.exits, exiting.number, self.reasons.why_python.get((exiting.file, exiting.number))
            )
        if isinstance(cause, Activity):
            if line.placement == "library":
                return advice.IN_A_LIBRARY
            return advice.for_python(self.reasons.why_python.get(key), self.reasons.kept_in_python.get(key))
        if cause.kernel in self.kernels:
            assert cause.kernel is not None
            rivals = len({site.kernel for site in causes if isinstance(site, Site)} - {None})
            return advice.for_kernel(cause.kernel, self.kernels[cause.kernel], cause.weights, line.remarks, rivals)
        own = {node: part for node, part in cause.weights.items() if key in (p[:2] for p in _blamed_for(node)[-1:])}
        return advice.for_native(own or cause.weights, line.remarks, self.reasons.why_one_thread(own or cause.weights))

    def _groups(self) -> list[Group]:
        """Copies of one loop, as of a helper that is called twice, are one group."""
        spent, kernels = defaultdict[tuple[Key, ...], float](float), {}
        for site, seconds in sorted(self.by_site.items(), key=lambda item: item[1]):
            keys = tuple(sorted({place[:2] for node in site.weights for place in users_stack(node.source)[-1:]}))
            if len(keys) > 1 and (site.kernel or site.is_loop):
                spent[keys] += seconds
                kernels[keys] = self.kernels.get(site.kernel) if site.kernel else None
        groups = []
        for name, keys in zip(ascii_uppercase, sorted(k for k in spent if spent[k] > WORTH_A_LOOK * self.seconds)):
            lines = [self.lines[key] for key in keys]
            for line in lines:
                line.groups.append(name)
            groups.append(Group(name, [line.number for line in lines], spent[keys], kernels[keys]))
        return groups
