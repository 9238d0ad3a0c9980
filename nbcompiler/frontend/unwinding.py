"""The part of the emitter for `with` and `try`: what must run on every way out of a block.

Both become a `prim::Try`, whose second block runs if the first raises. The clean-up is written once there, once at
the end of the first block, and once before each jump that leaves it. A flag is lowered before it runs, so that an
exception in the clean-up does not start it again.

    with m:            prim::Enter(%m)
        body     ->    prim::Try
                         block0(): body; armed = False; prim::Exit(%m)
                         block1(): if not (armed and prim::Exit[failed=True](%m)): raise
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from nbcompiler.frontend import scopes
from nbcompiler.frontend.expressions import ExpressionEmitter
from nbcompiler.frontend.unit import Unit
from nbcompiler.ir.graph import Value

Action = Callable[[], object]


class UnwindingEmitter(ExpressionEmitter):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.open: list[Action | str] = []
        """What a jump passes on its way out: clean-ups; and loops, each as the flag that skips its `else`, or as ""."""

    def assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def leave_to_python(self, syntax: ast.stmt) -> None:
        raise NotImplementedError

    def unwind(self, to_loop: bool) -> str:
        """Run the clean-ups out to the innermost loop, or all of them. Gives that loop's flag."""
        entries = self.open
        try:
            for depth, entry in reversed(list(enumerate(entries))):
                self.open = entries[:depth]
                if not isinstance(entry, str):
                    entry()
                elif to_loop:
                    return entry
            return ""
        finally:
            self.open = entries

    def protect(
        self, syntax: ast.stmt, body: Action, clean_up: Action, on_error: Action, then: Action | None = None
    ) -> None:
        """`then` follows the body, only if that ends normally. An error in it is not handled here."""
        armed, assigned = self.value("py::new_cell"), scopes.written([syntax])

        def disarm() -> None:
            self.insert("py::write_cell", [armed, self.graph.constant(False)])
            clean_up()

        self.insert("py::write_cell", [armed, self.graph.constant(True)])
        with self.shadowing(assigned):
            node = self.insert("prim::Try")
            with self.before(node.add_block().end):
                self.open = [*self.open, disarm]
                body()
                self.open = self.open[:-1]
                disarm()
                if then:
                    then()
            with self.before(node.add_block().end):
                self.reload(assigned)
                self.raise_unless(self.value("py::read_cell", [armed]))
                on_error()

    def raise_unless(self, flag: Value) -> None:
        with self.before(self.branch(self.value("py::truth", [flag])).blocks[1].end):
            self.insert("prim::Raise")

    def with_statement(self, syntax: ast.With, items: Sequence[ast.withitem]) -> None:
        if not items:
            return self.statements(syntax.body)
        manager, target = self.expression(items[0].context_expr), items[0].optional_vars
        entered = self.value("prim::Enter", [manager])

        def body() -> None:
            if target:
                self.assign(target, entered)
            self.with_statement(syntax, items[1:])

        return self.protect(
            syntax,
            body,
            clean_up=lambda: self.value("prim::Exit", [manager]),
            on_error=lambda: self.raise_unless(self.value("prim::Exit", [manager], failed=True)),
        )

    def try_statement(self, syntax: ast.Try) -> None:
        def handled() -> None:
            if not syntax.handlers:
                return self.statements(syntax.body)
            # Python matches the exception that is in flight against the clauses, and runs the one that takes it.
            again = ast.copy_location(ast.Raise(), syntax.handlers[0])
            clauses = ast.copy_location(ast.Try([again], syntax.handlers, [], []), syntax.handlers[0])

            def on_error() -> None:
                with self.at(clauses):
                    self.leave_to_python(clauses)

            parts = (lambda part=part: self.statements(part) for part in (syntax.body, [], syntax.orelse))
            return self.protect(syntax, next(parts), next(parts), on_error, next(parts))

        def finally_and_raise() -> None:
            self.statements(syntax.finalbody)
            self.insert("prim::Raise")

        if not syntax.finalbody:
            return handled()
        return self.protect(syntax, handled, lambda: self.statements(syntax.finalbody), finally_and_raise)
