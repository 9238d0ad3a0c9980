"""The passes of a gradient, in order. Most are those of any function."""

from dataclasses import replace

from nbcompiler.passes.arrays.split_complex import split_complex
from nbcompiler.passes.common.eliminate_common_subexpressions import eliminate_common_subexpressions
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.hoist_order_checks import hoist_order_checks
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from nbcompiler.passes.gradients.block_sums import block_sums
from nbcompiler.passes.gradients.decompose_plainly import decompose_plainly
from nbcompiler.passes.gradients.differentiate import differentiate
from nbcompiler.passes.gradients.form_one_region import form_one_region
from nbcompiler.passes.gradients.fuse_arrays import fuse_arrays
from nbcompiler.passes.gradients.lower_tapes import lower_tapes
from nbcompiler.passes.gradients.open_arguments import build_arguments, open_arguments
from nbcompiler.passes.gradients.prefer_plain_forms import prefer_plain_forms
from nbcompiler.passes.gradients.promote_fields import promote_fields
from nbcompiler.passes.gradients.silence import silence
from nbcompiler.passes.gradients.spread_vectors import spread_vectors
from nbcompiler.passes.guards.hoist_sizes import hoist_sizes
from nbcompiler.passes.guards.remove_checks import remove_checks
from nbcompiler.passes.types.infer_types import host_containers
from nbcompiler.pipeline import CLEAN_UP, CPU_ARRAYS, CPU_LOOPS, FINISHING, REWRITES_BY_TYPE, TYPES, Pass, regions

REWRITES = (
    # This is first, since no other rewrite may take a dict for the tuple that stands for it.
    Pass("types", open_arguments, needs_call=True, then=CLEAN_UP),
    Pass("types", silence, then=CLEAN_UP),
    Pass("types", spread_vectors, needs_call=True, then=CLEAN_UP),
    Pass("types", prefer_plain_forms, then=CLEAN_UP),
    *(rewrite for rewrite in REWRITES_BY_TYPE if rewrite.run is not host_containers),  # there is only one region
)

FUSE = Pass("arrays", fuse_arrays, regions, optional=True)

GRADIENT = (
    Pass("types", build_arguments, needs_call=True),
    *(replace(step, rewrites=REWRITES) if step.rewrites else step for step in TYPES),
    Pass("gradient", form_one_region, needs_call=True),
    Pass("gradient", decompose_plainly),
    Pass("gradient", hoist_order_checks, regions),
    Pass("gradient", split_complex, regions),  # a complex number is differentiated as two real ones
    Pass("gradient", fold_constants, regions),
    Pass("gradient", promote_fields, regions),
    Pass("gradient", remove_dead_code, regions),
    Pass("gradient", eliminate_common_subexpressions, regions, optional=True),
    Pass("gradient", remove_checks, regions, optional=True),  # an index with no check on it is plainly affine
    Pass("gradient", remove_dead_code, regions),
    Pass("gradient", differentiate, needs_call=True),
    Pass("gradient", lower_tapes, regions),
    Pass("gradient", block_sums, regions),
    # Hoisting sizes is a guess, and a gradient has no Python to turn to if a guess is wrong.
    *(FUSE if step.name == FUSE.name else step for step in CPU_ARRAYS if step.run is not hoist_sizes),
    *CPU_LOOPS,
    *FINISHING,
)
