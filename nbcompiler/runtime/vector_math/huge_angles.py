"""A huge angle needs the C library, and a branch to it would stop the loop from being vectorised.

So the branch is in a function that LLVM is told has vector twins. A twin goes lane by lane only if some lane needs it.
"""

from llvmlite import binding

from nbcompiler.runtime.llvm import DOUBLE
from nbcompiler.runtime.vector_math.real import Real

LANES = (2, 4, 8, 16)
SCALAR_MENDER = """
declare {T} @{c_name}({T})
declare {T} @llvm.fabs.{t}({T})
define weak_odr {T} @{name}({T} %x, {T} %near) noinline nounwind willreturn memory(none)
    "vector-function-abi-variant"="{twins}" {{
  %size = call {T} @llvm.fabs.{t}({T} %x)
  %huge = fcmp ogt {T} %size, {limit}
  br i1 %huge, label %slow, label %fast
fast:
  ret {T} %near
slow:
  %exact = call {T} @{c_name}({T} %x)
  ret {T} %exact
}}
"""
VECTOR_MENDER = """
declare {V} @llvm.fabs.v{n}{t}({V})
define weak_odr {V} @{name}_{n}({V} %x, {V} %near) nounwind willreturn memory(none) {{
start:
  %size = call {V} @llvm.fabs.v{n}{t}({V} %x)
  %huge = fcmp ogt {V} %size, splat ({T} {limit})
  %mask = bitcast <{n} x i1> %huge to i{n}
  %any = icmp ne i{n} %mask, 0
  br i1 %any, label %lane, label %done, !prof !{{!"branch_weights", i32 1, i32 1000}}
lane:
  %i = phi i32 [0, %start], [%next, %lane]
  %partly = phi {V} [%near, %start], [%mended, %lane]
  %x_i = extractelement {V} %x, i32 %i
  %near_i = extractelement {V} %near, i32 %i
  %result_i = call {T} @{name}({T} %x_i, {T} %near_i)
  %mended = insertelement {V} %partly, {T} %result_i, i32 %i
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, {n}
  br i1 %more, label %lane, label %done, !llvm.loop !0
done:
  %result = phi {V} [%near, %start], [%mended, %lane]
  ret {V} %result
}}
"""
NOT_UNROLLED = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'


def unless_huge(x: Real, near: Real, function: str) -> Real:
    """`near`, or else what the C library's function gives for `x`."""
    type_ = x.value.type
    c_name = function if type_ == DOUBLE else f"{function}f"
    name = f"nbcompiler_mend_{c_name}"
    if name not in x.b.module.globals:
        twins = ",".join(f"_ZGV_LLVM_N{n}vv_{name}({name}_{n})" for n in LANES)
        fields = {"T": type_, "t": type_.intrinsic_name, "name": name, "limit": f"{x.format.largest_angle:e}"}
        parts = [VECTOR_MENDER.format(n=n, V=f"<{n} x {type_}>", **fields) for n in LANES]
        module = binding.parse_assembly(
            SCALAR_MENDER.format(c_name=c_name, twins=twins, **fields) + "".join(parts) + NOT_UNROLLED
        )
        library = x.site.context.active_code_library
        module.triple, module.data_layout = x.b.module.triple, x.b.module.data_layout
        library.add_llvm_module(module)
    return x.like(x.site.call(name, type_, x.value, near.value, pure=True))
