"""The small kit with which the runtime's intrinsics write LLVM instructions."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
VOID, DOUBLE, BYTES = ir.VoidType(), ir.DoubleType(), I8.as_pointer()

LLVM = Any
"""An llvmlite value, type or builder. Numba types are `Any` too: neither library has annotations."""

INTRINSICS: dict[str, Any] = {}
"""What generated source may call."""


def target_features(context: Any) -> list[str]:
    """Such as `+fma` and `-avx512f`. With `NUMBA_CPU_NAME=generic` there are none."""
    return [feature for feature in context.codegen()._tm_features.split(",") if feature]


class Site:
    """One call of an intrinsic, while its instructions are being written."""

    def __init__(self, context: Any, builder: LLVM, signature: Any) -> None:
        self.context, self.b, self.types, self.result = context, builder, signature.args, signature.return_type

    def call(self, name: str, result: LLVM, *arguments: LLVM, pure: bool = False) -> LLVM:
        """Call a function of the C library, of CPython or of LLVM."""
        type_ = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.b.module, type_, name)
        for attribute in ("readnone", "nounwind") if pure else ():
            function.attributes.add(attribute)
        return self.b.call(function, arguments)

    @property
    def is_on_gpu(self) -> bool:
        return bool(self.b.module.triple.startswith("nvptx"))

    @property
    def is_on_arm(self) -> bool:
        return bool(self.b.module.triple.startswith(("aarch64", "arm64")))

    def has(self, feature: str) -> bool:
        """Whether the processor has an extension of x86, or is an Arm, which always has its like."""
        return not self.is_on_gpu and (self.is_on_arm or f"+{feature}" in target_features(self.context))

    def builtin(self, name: str, *arguments: LLVM) -> LLVM:
        """One of LLVM's own functions whose result is of its first argument's type. On a GPU, one of libdevice's."""
        if self.is_on_gpu:
            return self.call(f"__nv_{name}{'' if arguments[0].type == DOUBLE else 'f'}", arguments[0].type, *arguments)
        return self.call(f"llvm.{name}.{arguments[0].type.intrinsic_name}", arguments[0].type, *arguments)

    def call_address(self, address: LLVM, result: LLVM, *arguments: LLVM) -> LLVM:
        type_ = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.b.call(self.b.inttoptr(address, type_.as_pointer()), arguments)

    def call_numba(self, address: LLVM, *arguments: LLVM) -> LLVM:
        """Call a compiled function that gives an int64 and never raises, in Numba's convention."""
        result = cgutils.alloca_once(self.b, I64)
        self.call_address(address, I32, result, BYTES(None), *arguments)
        return self.b.load(result)

    def outlined(self, write: Callable[..., LLVM], *arguments: LLVM) -> LLVM:
        """The word that `write(site, *arguments)` gives. It is written once, as a function that is seldom called."""
        module, name = self.b.module, f"outlined{write.__name__}"
        if name not in module.globals:
            function = ir.Function(module, ir.FunctionType(I64, [argument.type for argument in arguments]), name)
            function.linkage = "internal"
            for attribute in ("noinline", "cold", "nounwind"):
                function.attributes.add(attribute)
            inner = copy.copy(self)
            inner.b = ir.IRBuilder(function.append_basic_block())
            inner.b.ret(write(inner, *function.args))
        return self.b.call(module.globals[name], arguments)

    def c_function(self, write: Callable[..., None], result: LLVM, *parameters: LLVM) -> LLVM:
        """The address of a new C function, whose body is `write(site, *arguments)`."""
        function = ir.Function(self.b.module, ir.FunctionType(result, parameters), write.__name__)
        function.linkage = "internal"
        inner = copy.copy(self)
        inner.b = ir.IRBuilder(function.append_basic_block())
        write(inner, *function.args)
        return self.b.ptrtoint(function, I64)

    def word(self, words: LLVM, index: LLVM | int) -> LLVM:
        return self.b.gep(words, [I64(index) if isinstance(index, int) else index])

    def leave(self, status: LLVM) -> None:
        """Return from the function that the call is in. Nothing there holds a reference, so that is safe anywhere."""
        self.context.call_conv.return_value(self.b, status)

    def unpack(self, position: int, values: LLVM) -> list[tuple[LLVM, Any]]:
        """The items of a tuple argument, each with its Numba type."""
        item_types = self.types[position]
        return list(zip(cgutils.unpack_tuple(self.b, values, len(item_types)), item_types))


Rule = Callable[[Sequence[Any]], Any]


def first(arguments: Sequence[Any]) -> Any:
    return arguments[0]


def defines(
    result: Rule | Any = types.none, name: str | None = None, table: dict[str, Any] = INTRINSICS
) -> Callable[[Callable[..., LLVM]], Any]:
    """Make `write(site, *values)` an intrinsic. Its `result` is a Numba type, or a rule on the arguments' types."""

    def register(write: Callable[..., LLVM]) -> Any:
        def codegen(context: Any, builder: LLVM, signature: Any, values: Sequence[LLVM]) -> LLVM:
            value = write(Site(context, builder, signature), *values)
            return context.get_dummy_value() if value is None else value

        def typer(context: Any, *arguments: Any) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            return (result if isinstance(result, types.Type) else result(plain))(*plain), codegen

        typer.__signature__ = inspect.signature(write)  # type: ignore[attr-defined]
        typer.__name__ = name or write.__name__
        table[typer.__name__] = intrinsic(typer)
        return table[typer.__name__]

    return register
