"""What inference knows of the objects in the native heap: for each place that makes one, all that it ever holds."""

from __future__ import annotations

from types import CellType

from nbcompiler.ir.graph import Graph, Node
from nbcompiler.ir.lattice import join, leaves, map_leaves, without_symbols
from nbcompiler.ir.literals import UNBOUND
from nbcompiler.ir.types import CONTAINERS, NEVER, Literal, Ref, Type
from nbcompiler.ops.values.typeof import contents_of

EMPTY: dict[str, Ref] = {
    "prim::ListConstruct": Ref(list, (("item", NEVER),)),
    "prim::DictConstruct": Ref(dict, (("key", NEVER), ("value", NEVER))),
    "py::new_cell": Ref(CellType, (("value", Literal(UNBOUND)),)),
}


class Sites:
    def __init__(self) -> None:
        self.types: dict[int, Ref] = {}
        self.version = 0

    def made_by(self, node: Node) -> Type:
        """All instances of a class share a site, so that they share a layout."""
        ref = EMPTY.get(node.kind) or Ref(node.attrs["of"], ())
        if node.kind == "py::new_container":
            fields = ((name, NEVER) for name in contents_of(ref.cls()) if name != "factory")
            ref = Ref(ref.cls, (*fields, *(("factory", Literal(f)) for f in node.attrs["arguments"] if callable(f))))
        return self.current(Ref(ref.cls, ref.fields, frozenset([id(ref.cls) if node.kind == "py::new" else node.id])))

    def note(self, type_: Type) -> None:
        """Objects that one value may refer to must be laid out alike, so each learns of the others' fields."""
        for ref in leaves(type_):
            if isinstance(ref, Ref) and ref.sites:
                for _, field in ref.fields:
                    self.note(field)
                ref = Ref(ref.cls, tuple((name, _shallow(field)) for name, field in ref.fields), ref.sites)
                for site in ref.sites:
                    wider = join(self.types.get(site, ref), ref)
                    assert isinstance(wider, Ref)
                    self.version += wider != self.types.get(site)
                    self.types[site] = wider

    def note_all(self, graph: Graph) -> None:
        for type_ in {
            v.type for node in graph.walk() for n in (node, *(b.head for b in node.blocks)) for v in n.outputs
        }:
            self.note(type_)

    def current(self, type_: Type, within: frozenset[int] = frozenset()) -> Type:
        """A type with all that is known so far about its objects."""

        def expanded(leaf: Type) -> Type:
            if not isinstance(leaf, Ref) or not leaf.sites:
                return leaf
            self.note(leaf)
            known = self.types[min(leaf.sites)]
            if leaf.sites & within:
                return Ref(known.cls, (), known.sites)
            if leaf.cls not in (*CONTAINERS, CellType):  # an instance lacks the attributes that it has not been given
                lacking = (name for name, _ in known.fields if dict(leaf.fields).get(name, NEVER) == NEVER)
                self.note(Ref(leaf.cls, tuple((name, Literal(UNBOUND)) for name in lacking), leaf.sites))
            fields = self.types[min(leaf.sites)].fields
            return Ref(
                known.cls, tuple((name, self.current(f, within | known.sites)) for name, f in fields), known.sites
            )

        return map_leaves(type_, expanded)


def _shallow(type_: Type) -> Type:
    """In the table an object stands for its sites alone, so that what is known of it is kept in one place."""
    return map_leaves(
        type_,
        lambda leaf: Ref(leaf.cls, (), leaf.sites) if isinstance(leaf, Ref) and leaf.sites else without_symbols(leaf),
    )
