"""Source to machine code, through Numba.

Generated functions hold only scalars and pointers, so most of Numba's passes have nothing to do, and are left out.
"""

# ruff: noqa: F401  (importing a module defines its intrinsics)

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core import (
    cgutils,
    compiler,
    cpu_options,
    lowering,
    registry,
    transforms,
    typed_passes,
    typeinfer,
    types,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass

from nbcompiler.abi import rehash
from nbcompiler.ir.literals import DTYPES
from nbcompiler.runtime import vector_math
from nbcompiler.runtime.calling import entry
from nbcompiler.runtime.intrinsics import draws, frame, scalars
from nbcompiler.runtime.intrinsics.kit import INTRINSICS
from nbcompiler.runtime.threads import workers

HANDWRITTEN = {"entry": entry, "workers": workers, "rehash": rehash}
IS_X86 = binding.get_process_triple().startswith("x86")
NUMBER_TYPES = {dtype.name: getattr(types, dtype.name) for dtype in DTYPES.values() if dtype.kind != "b"}
NUMBER_TYPES["boolean"] = types.boolean


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        """Separate loads and stores are quicker than x86's gathers and scatters, which LLVM takes to be cheap."""
        super().pre_lower()
        if IS_X86:
            features = f"{self.context.codegen()._tm_features},+prefer-no-gather,+prefer-no-scatter"
            set.add(self.function.attributes, f'"target-features"="{features}"')  # llvmlite's `add` knows no such name

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        """Use the signature that inference found. Numba's own method looks for it all over again."""
        signature, context = self.fndesc.calltypes[expression], self.context
        operands = [self._cast_var(v, type_) for v, type_ in zip((expression.lhs, expression.rhs), signature.args)]
        function = _typing.resolve_value_type(operator)
        write = context.get_function(function, _typing.resolve_function_type(function, signature.args, {}))
        return context.cast(self.builder, write(self.builder, operands), signature.return_type, result_type)

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        """Numba's own method has LLVM parse a module for each variable, to find a size that only a debugger reads."""
        return cgutils.alloca_once(self.builder, lltype, name=name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Translate(untyped_passes.TranslateByteCode):  # type: ignore[misc]
    """Also does the work of `IRProcessing`, less a liveness analysis that is quadratic and serves only references."""

    _name = "nbcompiler_translate"

    def run_pass(self, state: Any) -> bool:
        state.bc.labels = set(state.bc.labels)  # each instruction is looked up in this
        super().run_pass(state)
        state.func_ir.blocks = transforms.canonicalize_cfg(state.func_ir.blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferTypes(typed_passes.NopythonTypeInference):  # type: ignore[misc]
    """Numba's own pass swaps the process's warning filters, which would lose those of a program that runs meanwhile."""

    _name = "nbcompiler_infer_types"

    def run_pass(self, state: Any) -> bool:
        inferer = typeinfer.TypeInferer(state.typingctx, state.func_ir, warnings=self)
        with state.typingctx.callstack.register(state.targetctx.target, inferer, state.func_id, state.args):
            for position, (name, type_) in enumerate(zip(state.func_ir.arg_names, state.args)):
                inferer.seed_argument(name, position, type_)
            inferer.seed_return(state.return_type)
            inferer.build_constraint()
            inferer.propagate()
            state.typemap, state.return_type, state.calltypes = inferer.unify()
        return True

    def catch_warnings(self, **place: Any) -> AbstractContextManager[None]:
        return nullcontext()


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name, lowering_class = "nbcompiler_lowering", _Lower


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("scalar loops")
        for step in (
            _Translate,
            untyped_passes.FixupArgs,
            _InferTypes,
            typed_passes.AnnotateTypes,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _QuickTyping:
    """Numba's typing context with a memory. Left to itself, it tries every array overload of `+` for each constant."""

    def __init__(self, context: Any) -> None:
        self._context, self._signatures = context, dict[Any, Any]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        key = function, tuple(map(types.unliteral, arguments))
        if key not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(*key, keywords)
        return self._signatures[key]


_typing = _QuickTyping(registry.cpu_target.typing_context)


class Compiled(NamedTuple):
    library: Any
    symbol: str
    address: int
    object_file: bytes


def signature_of(parameters: Sequence[str]) -> tuple[Any, ...]:
    return tuple(types.CPointer(NUMBER_TYPES[p[:-1]]) if p.endswith("*") else NUMBER_TYPES[p] for p in parameters)


def compile_function(source: str, parameters: Sequence[str], is_disjoint: bool) -> Compiled:
    module, _, name = source.partition(".")
    defined = {name: getattr(HANDWRITTEN[module], name)} if module in HANDWRITTEN else {}
    if not defined:
        exec(source, {**INTRINSICS, **NUMBER_TYPES, "inf": math.inf, "nan": math.nan, "__name__": "generated"}, defined)
    (function,) = defined.values()
    signature = signature_of(parameters)

    flags = compiler.Flags()
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.noalias = False, "numpy", is_disjoint
    flags.fastmath = cpu_options.FastMathOptions(False)
    target = registry.cpu_target.target_context
    library = target.codegen().create_library(function.__name__)
    library.enable_object_caching()
    with _selects_kept():
        result = compiler.compile_extra(
            _typing, target, function, signature, types.int64, flags, {}, library, pipeline_class=_Pipeline
        )
        symbol = result.fndesc.llvm_func_name
        return Compiled(library, symbol, library.get_pointer_to_function(symbol), library._get_compiled_object())


@contextmanager
def _selects_kept() -> Iterator[None]:
    """On x86, LLVM turns a select in a recurrence into a branch, which data such as a minimum's makes unpredictable.

    The option is the whole process's, so it is off only while Numba can be compiling nothing of anyone else's.
    """

    def convert(is_on: bool) -> None:
        if IS_X86:
            binding.set_option("nbcompiler", f"--x86-cmov-converter={int(is_on)}")

    with global_compiler_lock:
        convert(False)
        try:
            yield
        finally:
            convert(True)
