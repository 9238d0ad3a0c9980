"""Names for values. This is *translation out of SSA*, with *coalescing*: the values of one variable share its name
unless two are needed at once, so most of the copies at the ends of blocks come to nothing."""

from __future__ import annotations

import itertools
import keyword
from collections import defaultdict
from collections.abc import Collection, Iterable

from nbcompiler.ir.graph import Node, Value


def is_needed_after(value: Value, node: Node) -> bool:
    """Whether some path from just after a node comes to a use of a value, without defining it anew."""
    if not value.is_visible_at(node.next):
        return False
    for outer in (node, *node.ancestors()):
        users = [user.ancestor_in(outer.block) for user in value.users]
        if any(user and user.position > outer.position for user in users):
            return True
        if outer.block is value.node.block or (parent := outer.parent) is None:
            break
        if parent.kind == "prim::Loop" and any(users):
            return True
        if parent.kind == "prim::Try" and any(user.ancestor_in(parent.blocks[1]) for user in value.users):
            return True
    return False


def hint_for(value: Value) -> str:
    """A value that no variable held is named after where it goes."""
    if value.hint.isidentifier():
        return value.hint
    for user, slot in value.uses:
        if user is user.block.end and (owner := user.parent):
            if owner.kind != "prim::Loop":
                return hint_for(owner.outputs[slot])
            return hint_for(owner.outputs[slot - 1]) if slot else "again"
    return "test" if any(user.kind == "prim::If" for user in value.users) else "t"


class Names:
    def __init__(self, reserved: Iterable[str]) -> None:
        self.reserved = set(reserved)
        """Those of globals, and of whatever else no value may hide."""
        self.holders: dict[str, list[Value]] = defaultdict(list)

    def _candidates(self, hint: str) -> Iterable[str]:
        names = itertools.chain([hint], (f"{hint}_{number}" for number in itertools.count(1)))
        return (name for name in names if name not in self.reserved and not keyword.iskeyword(name))

    def reserve(self, hint: str) -> str:
        """A name that nothing else has, or will have."""
        self.reserved.add(name := next(name for name in self._candidates(hint) if name not in self.holders))
        return name

    def free_after(self, hint: str, node: Node, taken: Collection[str]) -> str:
        """The first of a variable's names that holds nothing which is still needed."""
        names = (name for name in self._candidates(hint) if name not in taken)
        return next(name for name in names if not any(is_needed_after(value, node) for value in self.holders[name]))
