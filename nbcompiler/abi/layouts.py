"""Which fields of its objects a region uses, and where they lie. The others are neither checked nor copied."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from nbcompiler.abi.heap_layout import entry_width, header_words, offset_of, words_in
from nbcompiler.abi.slots import crossing_slots, slot_types, union_layout
from nbcompiler.ir.control import unchecked
from nbcompiler.ir.graph import Node, Value
from nbcompiler.ir.lattice import leaves, map_leaves, without_symbols
from nbcompiler.ir.types import ANY, CONTAINERS, STR, TABLES, Array, Record, Ref, Type, Union, class_in, refs_in
from nbcompiler.locks import cached_property
from nbcompiler.ops.values.classes import key_fields
from nbcompiler.ops.values.iteration import DICT_VIEWS
from nbcompiler.ops.values.typeof import APPENDED

READING = frozenset({*DICT_VIEWS.values(), "get", "copy", "count", "index", "stored", "factory_of", "has_length"})
"""The usual methods, and primitives of the prelude, that leave a container as it is."""
ADDING, REMOVING = {"py::setitem", "add"}, {"py::delitem", "popitem", "pop", "remove", "discard", "clear"}
NEVER_COMPARE = frozenset(
    f"py::{name}" for name in ("field", "bound", "reread", "has_class", "as_class", "other_class")
)


class Field(NamedTuple):
    name: str
    type: Type
    words: range
    """The offsets of all its words."""
    slots: list[tuple[int, Type]]
    """Each with its own offset."""
    has_objects: bool
    """Whether it may refer to something that can change."""


class Layout:
    """Of an instance, or of one entry of a container."""

    def __init__(self, ref: Ref, layouts: Layouts) -> None:
        self.ref, self.cls, self.width, self._layouts = ref, ref.cls, entry_width(ref), layouts
        self.is_container, self.is_appended = ref.cls in CONTAINERS, ref.sites == APPENDED.sites
        self.is_written = False
        self.size = header_words(ref.cls) if self.is_container else max(self.width, 1)
        self.factory = ref.field("factory") if ref.cls is defaultdict else None
        self.fields = [self._field(name) for name, _ in ref.fields if name != "factory" or not self.factory]
        self.used = [field for field in self.fields if layouts.uses(ref.cls, field.name)]
        self.arrays = [place for field in self.used for place in field.slots if isinstance(place[1], Array)]

    def _field(self, name: str) -> Field:
        type_, slots = self.ref.field(name), []
        start = at = offset_of(self.ref, name)
        for slot in crossing_slots([type_]):
            slots.append((at, slot))
            at += words_in(slot)
        has_objects = any(isinstance(leaf, Ref) and leaf != STR for leaf in leaves(type_))
        return Field(name, type_, range(start, at), slots, has_objects)

    @cached_property
    def pointers(self) -> list[tuple[int, Layout]]:
        """The offset of each word that is a reference, or else is 0 or less."""
        return [(f.slots[slot][0], self._layouts.of(ref)) for f in self.fields for slot, ref in references(f.type)]


def references(type_: Type) -> Iterator[tuple[int, Ref]]:
    """The slots of a type that hold references. In a union they are 0 for all members but the one that it holds."""
    if isinstance(type_, Ref):
        yield 0, type_
    elif isinstance(type_, Union):
        for member, places in zip(type_.members, union_layout(type_).places):
            yield from ((places[slot], ref) for slot, ref in references(member))
    elif isinstance(type_, Record):
        first = 0
        for field in type_.fields:
            yield from ((first + slot, ref) for slot, ref in references(field))
            first += len(slot_types(field))


class Layouts:
    """For some generic nodes. With none, every field is used."""

    def __init__(self, nodes: Sequence[Node] = ()) -> None:
        stores = [node for node in nodes if node.kind in ("py::set_field", "py::write_cell")]
        names = {node.attrs["name"] for node in nodes if node.kind in ("py::field", "py::set_field")}
        names |= {node.inputs[1].constant for node in nodes if node.kind == "builtins::hasattr"}
        self.names: Collection[str] | None = None if not nodes or None in names else {"value", *names}
        self.counters = {_name_of(node) for node in stores} - {_name_of(n) for n in stores if not _accumulates(n)}
        """The fields that are only ever added to."""
        changed = (value.type for node in nodes for value in changed_by(node))
        self._written = {
            site for type_ in changed for ref in leaves(type_) if isinstance(ref, Ref) for site in ref.sites
        }
        self.has_sets = not nodes or any(ref.cls is set for n in nodes for v in n.inputs for ref in refs_in(v.type))
        operands = {v.type for n in nodes if not n.blocks and n.kind not in NEVER_COMPARE for v in n.inputs}
        self._keys = set(filter(key_fields, {ref.cls for type_ in operands for ref in refs_in(type_)}))
        """The frozen dataclasses that may be hashed or compared, which takes all of their fields."""
        self._apart = {site for node in nodes if node.kind == "prim::Loop" for site in _sites_kept_apart(node)}
        self._by_id: dict[int, tuple[Ref, Layout]] = {}
        self._by_shape: dict[Hashable, Layout] = {}

    def of(self, ref: Ref) -> Layout:
        """Unless kept apart, types that differ only in their sites share a layout, so one object may be of both."""
        if id(ref) not in self._by_id:
            apart = frozenset(site for inner in refs_in(ref) for site in inner.sites & self._apart)
            if (shape := (without_symbols(ref), ref.sites == APPENDED.sites, apart)) not in self._by_shape:
                self._by_shape[shape] = Layout(ref, self)
            self._by_shape[shape].is_written |= self.names is None or not self._written.isdisjoint(ref.sites)
            self._by_id[id(ref)] = ref, self._by_shape[shape]
        return self._by_id[id(ref)][1]

    def uses(self, cls: type, name: str) -> bool:
        return cls in CONTAINERS or cls in self._keys or self.names is None or name in self.names

    def used_part(self, type_: Type) -> Type:
        """What a value must fit to be copied in: a field that is not used may hold anything."""

        def used(leaf: Type) -> Type:
            if not isinstance(leaf, Ref):
                return leaf
            fields = ((name, self.used_part(f) if self.uses(leaf.cls, name) else ANY) for name, f in leaf.fields)
            return Ref(leaf.cls, tuple(fields), leaf.sites)

        return map_leaves(type_, used)


def changed_by(node: Node) -> Sequence[Value]:
    """The operands that a node may change, if they are containers."""
    if node.kind.endswith("shuffle") or node.attrs.get("name") == "shuffle":
        return node.inputs
    is_method = node.kind == "py::method" and node.attrs["name"] not in READING
    is_primitive = node.kind.startswith("prelude::") and node.kind.removeprefix("prelude::") not in READING
    return node.inputs[:1] if is_method or is_primitive or node.kind in ("py::setitem", "py::delitem") else ()


def walked_by(loop: Node) -> list[Ref]:
    """The containers that a loop runs over, and whose iterators hold more than a position."""
    return [ref for ref in leaves(loop.inputs[0].type) if isinstance(ref, Ref) and ref.cls in (*TABLES, deque)]


def may_rearrange(cls: type, changes: Iterable[Node]) -> bool:
    """Whether some changes to a container could mislead a loop over it. A change of size alone is an error."""
    kinds = {node.attrs.get("name", node.kind) for node in changes}
    return bool(kinds - {"py::setitem"}) if cls is deque else not (kinds <= ADDING or kinds <= REMOVING)


def _sites_kept_apart(loop: Node) -> Iterator[int]:
    """Where a loop runs over one of the caller's containers and rearranges another, the two must not be one."""
    for walked in (ref for ref in walked_by(loop) if ref.is_callers):
        changes = ((node, ref) for node in loop.walk() for value in changed_by(node) for ref in leaves(value.type))
        if may_rearrange(walked.cls, (node for node, ref in changes if class_in(ref) is walked.cls)):
            yield from walked.sites


def _name_of(access: Node) -> str:
    return str(access.attrs.get("name", "value"))


def _accumulates(store: Node) -> bool:
    """Whether a store is the last step of `owner.name += something`, or of `-=`."""
    step = store.inputs[1].node
    if step.kind not in ("py::iadd", "py::isub", "py::add", "py::sub"):
        return False
    read = unchecked(step.inputs[0]).node
    return read.kind in ("py::field", "py::read_cell") and _name_of(read) == _name_of(store)
