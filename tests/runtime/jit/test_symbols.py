"""Machine code finds the functions that it calls, on any system and any processor."""

import ctypes

import pytest
from llvmlite import binding

import nbcompiler
from nbcompiler.runtime.intrinsics.scalars import C_FUNCTIONS
from nbcompiler.runtime.jit import symbols
from tests.oracle import compiled
from tests.processes import output_of

MODULE = """
@shared = common global i64 0
declare double @exp(double)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define double @f(double %x, ptr %to, i64 %size) {
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr @shared, i64 %size, i1 false)
  %y = call double @exp(double %x)
  ret double %y
}
"""

IN_A_LOOP = """
import sys, numpy as np, nbcompiler
f = nbcompiler.define('''
import math, numpy as np
def f(xs, narrow):
    out = np.empty((len(xs), 5))
    for i in range(len(xs)):
        x = xs[i]
        out[i] = math.exp(x), math.sin(x), math.tanh(x), math.pow(x, 1.7), np.hypot(narrow[i], narrow[i])
    return out
''', strict=True).f
xs = np.linspace(0.1, 3, 2000)
print(np.array_equal(f(xs, xs.astype("f4")), f.py_func(xs, xs.astype("f4"))), "numba" in sys.modules)
"""


@pytest.mark.parametrize("system", ["unknown-linux-gnu", "apple-darwin", "pc-windows-msvc-elf"])
def test_an_object_file_tells_what_it_calls(system):
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor = binding.get_process_triple().partition("-")[0]
    if processor != "x86_64" and "windows" in system:
        pytest.skip("Numba is made for Windows on x86 alone")
    machine = binding.Target.from_triple(f"{processor}-{system}").create_target_machine(codemodel="small")
    assert sorted(symbols.needed_by(machine.emit_object(binding.parse_assembly(MODULE)))) == ["exp", "memcpy"]


def test_each_maths_function_is_there_in_both_precisions():
    names = {name for name, _ in C_FUNCTIONS.values()}
    assert all(symbols.address_of(name + suffix) for name in names for suffix in ("", "f"))
    assert ctypes.CFUNCTYPE(*[ctypes.c_float] * 3)(symbols.address_of("hypotf"))(3, 4) == 5


def test_a_missing_function_is_an_error_and_is_not_stored(tmp_path, monkeypatch):
    assert compiled("def f(x): return x + 1", strict=True)(1.0) == 2  # the runtime's own code is there from now on
    monkeypatch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(symbols, "address_of", symbols.address_of.__wrapped__)
    monkeypatch.setitem(symbols.OTHER_NAMES, "exp", "no_such_function")
    with pytest.raises(nbcompiler.CompileError, match="C library has no exp"):
        compiled("def f(x): return math.exp(x) + 0.8125", strict=True)(1.0)
    assert not list(tmp_path.iterdir())


def test_fresh_and_cached_code_call_pythons_own_maths_library():
    (fresh, _), cached = output_of(IN_A_LOOP).split(), output_of(IN_A_LOOP).split()
    assert (fresh, cached) == ("True", ["True", "False"])
