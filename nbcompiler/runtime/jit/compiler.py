"""Source to machine code, through Numba.

Generated functions hold only scalars and pointers, so Numba is given typed IR (`reader.py`), and only lowers it.
"""

# ruff: noqa: F401  (importing a module defines its intrinsics)

from __future__ import annotations

import ast
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding
from numba.core import bytecode, cgutils, codegen, compiler, cpu_options, ir, lowering, registry, typed_passes, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass

from nbcompiler.abi.routines import dicts, hashes, lists, sets, sorting, strings
from nbcompiler.frontend.unit import renamed
from nbcompiler.ir.literals import DTYPES
from nbcompiler.runtime import vector_math
from nbcompiler.runtime.calling import entry, marking, python_values, recycling
from nbcompiler.runtime.intrinsics import callback, draws, frame, recursion, routines, scalars
from nbcompiler.runtime.intrinsics.kit import INTRINSICS, target_features
from nbcompiler.runtime.jit.loop_metadata import mark_parallel
from nbcompiler.runtime.jit.reader import NOWHERE, TYPING, Reader, definition_of
from nbcompiler.runtime.profiling import sampling
from nbcompiler.runtime.threads import workers

PLUMBING = entry, recycling, sampling, workers
ROUTINES = marking, python_values, dicts, hashes, lists, sets, sorting, strings
HANDWRITTEN = {module.__name__.rpartition(".")[2]: module for module in (*PLUMBING, *ROUTINES)}
IS_X86 = binding.get_process_triple().startswith("x86")
NUMBER_TYPES = {dtype.name: getattr(types, dtype.name) for dtype in DTYPES.values() if dtype.kind != "b"}
NUMBER_TYPES["boolean"] = types.boolean
SPECIAL_FLOATS = {"inf": math.inf, "nan": math.nan}


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        """Separate loads and stores are quicker than x86's gathers and scatters, which LLVM takes to be cheap."""
        super().pre_lower()
        if IS_X86:
            features = ",".join([*target_features(self.context), "+prefer-no-gather", "+prefer-no-scatter"])
            set.add(self.function.attributes, f'"target-features"="{features}"')  # llvmlite's `add` knows no such name

    def init(self) -> None:
        self.values: dict[str, Any] = {}
        self.implementation = cache(self.context.get_function)

    def lower_block(self, block: Any) -> None:
        """Numba's own method prints each instruction, for messages that only a debugger reads."""
        first, count = self.builder.block, len(self.function.blocks)
        for step in block.body:
            self.loc = step.loc
            if isinstance(step, ir.Assign):
                self.storevar(self.lower_assign(self.typeof(step.target.name), step), step.target.name)
            else:
                self.lower_inst(step)
        block.lowered = [first, *self.function.blocks[count:]]
        if hasattr(block, "closes"):  # it is the last block of a parallel loop
            blocks, vectors = block.closes
            mark_parallel((part for each in blocks for part in each.lowered), self.builder.block.terminator, vectors)

    def lower_call(self, result_type: Any, call: Any) -> Any:
        signature = self.fndesc.calltypes[call]
        operands = [self._cast_var(operand, type_) for operand, type_ in zip(call.args, signature.args)]
        return self.implementation(self.typeof(call.func.name), signature)(self.builder, operands)

    def loadvar(self, name: str) -> Any:
        return self.values[name] if name.startswith("$") else self.builder.load(self.values[name], name)

    def storevar(self, value: Any, name: str) -> None:
        if name.startswith("$"):
            self.values[name] = value
            return
        if name not in self.values:
            self.values[name] = cgutils.alloca_once(self.builder, value.type, name=name)
        self.builder.store(value, self.values[name])


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.BaseNativeLowering):  # type: ignore[misc]
    _name, lowering_class = "nbcompiler_lowering", _Lower


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = PassManager("scalar loops")
        manager.add_pass(_Lowering)
        manager.finalize()
        return [manager]


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Numba optimises each function, then the module lightly, and then fully, for the sake of reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = self._codegen._pass_builder()
        passes.getModulePassManager().run(self._final_module, passes)

    def _finalize_final_module(self) -> None:
        """Numba would link the code here, which the loader does instead."""
        self._finalized = True

    def object_file(self) -> bytes:
        self._ensure_finalized()
        return bytes(self._codegen._tm.emit_object(self._final_module))


class _PlumbingLibrary(_Library):
    """For a function that mostly calls others, where full optimisation would only hold up the first call."""

    def _optimize_final_module(self) -> None:
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class Compiled(NamedTuple):
    library: Any
    symbol: str
    object_file: bytes

    def assembly(self) -> str:
        with _selects_kept():
            return str(self.library.get_asm_str())


def signature_of(parameters: Sequence[str]) -> tuple[Any, ...]:
    return tuple(types.CPointer(NUMBER_TYPES[p[:-1]]) if p.endswith("*") else NUMBER_TYPES[p] for p in parameters)


def _function_of(definition: ast.FunctionDef, blocks: dict[int, Any]) -> Any:
    """Numba takes a function's symbol from a Python function of the same name."""
    identity = bytecode.FunctionIdentity.from_function(renamed(lambda: None, definition.name))  # type: ignore[arg-type]
    names = tuple(parameter.arg for parameter in definition.args.args)
    return ir.FunctionIR(blocks, False, identity, NOWHERE, {}, len(names), names)


def _only_launches(definition: ast.FunctionDef) -> bool:
    """Whether all the loops of a region are in its kernels."""
    parts = list(ast.walk(definition))
    launches = any(isinstance(part, ast.Name) and part.id == "launch" for part in parts)
    return launches and not any(isinstance(part, ast.While | ast.For) for part in parts)


def compile_function(source: str, parameters: Sequence[str], is_disjoint: bool) -> Compiled:
    module, _, name = source.partition(".")
    handwritten = getattr(HANDWRITTEN[module], name) if module in HANDWRITTEN else None
    definition = definition_of(handwritten) if handwritten else ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    signature = signature_of(parameters)
    namespace = (
        handwritten.__globals__ if handwritten else {**INTRINSICS, **NUMBER_TYPES, **SPECIAL_FLOATS, **HANDWRITTEN}
    )

    is_plumbing = HANDWRITTEN[module] in PLUMBING if handwritten else _only_launches(definition)

    flags = compiler.Flags()
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = True
    flags.nrt, flags.error_model, flags.noalias = False, "numpy", is_disjoint
    flags.fastmath = cpu_options.FastMathOptions(False)
    target = registry.cpu_target.target_context
    with _selects_kept():
        library = (_PlumbingLibrary if is_plumbing else _Library)(target.codegen(), definition.name)
        pipeline = _Pipeline(TYPING, target, library, signature, types.int64, flags, {})
        reader = Reader(definition, signature, namespace)
        pipeline.state.typemap, pipeline.state.calltypes = reader.typemap, reader.calltypes
        result = pipeline.compile_ir(_function_of(definition, reader.blocks))
        return Compiled(library, result.fndesc.llvm_func_name, library.object_file())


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
