"""A huge angle or quotient needs the C library, and a branch to it would stop the loop from being vectorised.

So the branch is in a function that LLVM is told has vector variants. One goes lane by lane only if some lane needs it.
"""

from llvmlite import binding

from nbcompiler.runtime.intrinsics.kit import DOUBLE
from nbcompiler.runtime.vector_math.real import Real

LANES = (2, 4, 8, 16)
SCALAR_MENDER = """
declare {T} @{c_name}({operands})
define weak_odr {T} @{name}({T} %size, {T} %near, {operands}) noinline nounwind willreturn memory(none)
    "vector-function-abi-variant"="{variants}" {{
  %huge = fcmp ogt {T} %size, {limit}
  br i1 %huge, label %slow, label %fast
fast:
  ret {T} %near
slow:
  %exact = call {T} @{c_name}({operands})
  ret {T} %exact
}}
"""
VECTOR_MENDER = """
define weak_odr {V} @{name}_{n}({V} %size, {V} %near, {vectors}) nounwind willreturn memory(none) {{
start:
  %huge = fcmp ogt {V} %size, splat ({T} {limit})
  %mask = bitcast <{n} x i1> %huge to i{n}
  %any = icmp ne i{n} %mask, 0
  br i1 %any, label %lane, label %done, !prof !{{!"branch_weights", i32 1, i32 1000}}
lane:
  %i = phi i32 [0, %start], [%next, %lane]
  %partly = phi {V} [%near, %start], [%mended, %lane]
  {extractions}
  %result_i = call {T} @{name}({lanes})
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


def unless_huge(size: Real, limit: float, near: Real, function: str, *operands: Real) -> Real:
    """`near` if a size is within a limit, and otherwise what the C library's function gives for some operands."""
    type_, outer = size.value.type, size.b.module
    c_name = function if type_ == DOUBLE else f"{function}f"
    name = f"nbcompiler_mend_{c_name}"
    if name not in outer.globals:
        module = binding.parse_assembly(_menders(str(type_), name, c_name, limit, len(operands)))
        module.triple, module.data_layout = outer.triple, outer.data_layout
        size.site.context.active_code_library.add_llvm_module(module)
    return size.like(size.site.call(name, type_, *(x.value for x in (size, near, *operands)), pure=True))


def _menders(scalar: str, name: str, c_name: str, limit: float, arity: int) -> str:
    every = ["%size", "%near", *(f"%x{k}" for k in range(arity))]
    fields = {"T": scalar, "name": name, "limit": f"{limit:.1f}"}

    def typed(type_: str, names: list[str], suffix: str = "") -> str:
        return ", ".join(f"{type_} {each}{suffix}" for each in names)

    variants = ",".join(f"_ZGV_LLVM_N{n}{'v' * len(every)}_{name}({name}_{n})" for n in LANES)
    text = SCALAR_MENDER.format(c_name=c_name, variants=variants, operands=typed(scalar, every[2:]), **fields)
    for n in LANES:
        vector = f"<{n} x {scalar}>"
        extractions = "\n".join(f"{each}_i = extractelement {vector} {each}, i32 %i" for each in every)
        lists = {"vectors": typed(vector, every[2:]), "lanes": typed(scalar, every, "_i"), "extractions": extractions}
        text += VECTOR_MENDER.format(n=n, V=vector, **lists, **fields)
    return text + NOT_UNROLLED
