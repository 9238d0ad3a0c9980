"""LLVM's tools, and a way to run what they make on NumPy arrays."""

import ctypes
import faulthandler
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from nbcompiler.abi.marshal import Marshal, flatten_all, rebuild
from nbcompiler.abi.memory import ListMemory
from nbcompiler.abi.slots import slot_types
from nbcompiler.backends.mlir.program import entry_name
from nbcompiler.ir import parse
from nbcompiler.ir.literals import DTYPES

OPT, TRANSLATE = "mlir-opt-22", "mlir-translate-22"
DEALLOCATION = ["--buffer-deallocation-pipeline", "--convert-bufferization-to-memref"]
LOWERING = [
    *("--convert-linalg-to-loops", "--expand-strided-metadata", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-math-to-libm", "--convert-to-llvm", "--reconcile-unrealized-casts"),
]


def require_tools():
    if not (shutil.which(OPT) and shutil.which(TRANSLATE)):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{OPT} and {TRANSLATE} are not installed: apt-get install mlir-22-tools")


def tool(name, text, *flags):
    require_tools()
    done = subprocess.run([name, *flags], input=text, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, f"{done.stderr[:3000]}\n{text}"
    return done.stdout


def lower(module, deallocate=True):
    """LLVM IR for a module, which is verified on the way."""
    return tool(TRANSLATE, tool(OPT, module, *DEALLOCATION * deallocate, *LOWERING), "--mlir-to-llvmir")


def _ctype(mlir_type):
    """A scalar's C type, or a memref's descriptor."""
    shape = re.match(r"(?:memref<)?((?:\?x)*)(\w+)", mlir_type)
    if not mlir_type.startswith("memref"):
        return np.ctypeslib.as_ctypes_type(DTYPES.get(shape[2], np.bool_))
    words = ctypes.c_int64 * shape[1].count("?")
    fields = [("buffer", ctypes.c_void_p), ("data", ctypes.c_void_p), ("offset", ctypes.c_int64)]
    return type("Descriptor", (ctypes.Structure,), {"_fields_": [*fields, ("sizes", words), ("strides", words)]})


def _types(text):
    return [_ctype(type_) for type_ in re.findall(r"memref<[^<>]*(?:<[^<>]*>)?>|\b[if]\d+\b", text)]


class _Window:
    def __init__(self, descriptor, dtype):
        self.__array_interface__ = {
            "version": 3,
            "typestr": dtype.str,
            "data": (descriptor.data + descriptor.offset * dtype.itemsize, False),
            "shape": tuple(descriptor.sizes),
            "strides": tuple(stride * dtype.itemsize for stride in descriptor.strides),
        }


class Program:
    """A module's function, as machine code in this process. A failed check ends the process."""

    def __init__(self, module, name="f", deallocate=True):
        parsed = llvm.parse_assembly(lower(module, deallocate))
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        (support,) = (Path(shutil.which(OPT)).resolve().parents[1] / "lib").glob("libmlir_c_runner_utils.so.*")
        llvm.load_library_permanently(str(support))
        self.engine = llvm.create_mcjit_compiler(parsed, llvm.Target.from_default_triple().create_target_machine(opt=0))
        self.engine.finalize_object()
        self.address = self.engine.get_function_address(f"_mlir_ciface_{entry_name(name)}")
        params, results = re.search(r"func\.func @\S+?\((.*)\) -> \((.*)\) attributes", module).groups()
        self.params, self.results = _types(re.sub(r"%\w+", "", params)), _types(results)

    def __call__(self, slots, dtypes):
        """The results for some scalars and arrays. MLIR's types have no sign, so `dtypes` says what the results are."""
        arguments = [self._passed(slot, type_) for slot, type_ in zip(slots, self.params, strict=True)]
        results = type(
            "Results", (ctypes.Structure,), {"_fields_": [(f"r{k}", t) for k, t in enumerate(self.results)]}
        )()
        is_direct = len(self.results) == 1 and not issubclass(self.results[0], ctypes.Structure)
        arguments = [ctypes.pointer(results)] * (bool(self.results) and not is_direct) + arguments
        returned = ctypes.CFUNCTYPE(self.results[0] if is_direct else None, *map(type, arguments))(self.address)(
            *arguments
        )
        values = [returned] if is_direct else [getattr(results, name) for name, _ in results._fields_]
        return [
            np.asarray(_Window(value, dtype))
            if isinstance(value, ctypes.Structure)
            else np.array(value).astype(dtype)[()]
            for value, dtype in zip(values, dtypes, strict=True)
        ]

    @staticmethod
    def _passed(slot, type_):
        if not isinstance(slot, np.ndarray):
            return type_(slot.item())
        strides = tuple(stride // slot.itemsize for stride in slot.strides)
        return ctypes.pointer(type_(slot.ctypes.data, slot.ctypes.data, 0, slot.shape, strides))


def as_python(module, name="f", deallocate=True):
    """A module as a function of Python values, by the types that its opening comments give."""
    notes = re.findall(r"^// \S+ : (.*)$", module, re.MULTILINE)
    text = ", ".join(f"%v{k} : {type_}" for k, type_ in enumerate(notes))
    *params, result = (value.type for value in parse(f"graph({text}):\n  return ()\n").inputs)
    program = Program(module, name, deallocate)

    def call(*arguments):
        heap = Marshal(ListMemory())
        slots = program(flatten_all(params, arguments, heap), [slot.dtype for slot in slot_types(result)])
        return rebuild(result, iter(slots), heap)

    return call


def last_words(call):
    """What a call prints before it aborts, in a child process. None if it returns."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            faulthandler.disable()
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(writing, 1)
            libc, unbuffered = ctypes.CDLL(None), 2
            libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, unbuffered, 0)
            call()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, encoding="utf-8") as pipe:
        printed = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGABRT), f"the child ended with {status}"
    return printed if status else None
