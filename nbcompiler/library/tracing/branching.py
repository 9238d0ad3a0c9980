"""Operands that may be one of several unlike arrays, as after `y = x if flag else x.astype(int)`.

Work on arrays touches memory, so it cannot be done for every option and then selected, as work on scalars is. It is
traced once for each option, in an arm of its own. This is *tail duplication*, one op at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nbcompiler.abi.slots import is_native, slot_types
from nbcompiler.ir.graph import Block, Node
from nbcompiler.ir.lattice import join_all
from nbcompiler.library.tracing.conversions import from_slots, to_slots
from nbcompiler.library.tracing.queries import is_array, items_in, type_of_traced
from nbcompiler.library.tracing.tracer import UNDEFINED, Choice, NeedsConstant, Traced, Tracer, Unsupported


def unlike_arrays(operands: Sequence[Traced]) -> Choice | None:
    """The first operand, or item of one, that has several arrays among its options."""
    choices = (x for x in items_in(list(operands)) if isinstance(x, Choice))
    return next((x for x in choices if sum(is_array(option) for _, option in x.options) > 1), None)


def decided(x: Traced, choice: Choice, option: Traced) -> Traced:
    if type(x) in (tuple, list):
        return type(x)(decided(item, choice, option) for item in x)
    return option if x is choice else x


def for_each_option(
    b: Tracer,
    choice: Choice,
    trace: Callable[[Traced], Traced],
    may_refuse: Callable[[Traced], bool] = lambda option: True,
) -> Traced:
    """What `trace` gives for the option that holds. One with no native form is left to Python, if `may_refuse` it."""
    branches, arms, refusals = list[Node](), list[tuple[Block, Traced]](), list[Unsupported]()

    def write_arm(arm: Block, option: Traced) -> None:
        is_library_call = b.is_library_call
        with b.before(arm.end):
            try:
                arms.append((arm, trace(option)))
            except NeedsConstant:
                raise
            except Unsupported as refusal:
                if not may_refuse(option):
                    raise
                b.is_library_call = is_library_call  # a library call that was tried in vain does not count
                refusals.append(refusal)
                arms.append((arm, UNDEFINED))
                b.guard(b.flag(False))
        b.forget_masks()

    anchor = b.anchor
    for test, option in choice.options[:-1]:
        with b.before(anchor):
            branches.append(b.branch(test))
        write_arm(branches[-1].blocks[0], option)
        anchor = branches[-1].blocks[1].end
    write_arm(anchor.block, choice.options[-1][1])

    type_ = join_all([type_of_traced(result) for _, result in arms])
    if len(refusals) == len(arms) or not is_native(type_):
        raise refusals[0] if refusals else Unsupported("the result may have too many types")
    slots = []
    for arm, result in arms:
        with b.before(arm.end):
            slots.append(to_slots(b, result, type_))
    for (arm, _), own in zip(arms, slots):  # only now that nothing can fail, since a refusal must leave a sound graph
        arm.end.set_inputs(own)
    for branch in reversed(branches):
        outputs = [branch.add_output(slot) for slot in slot_types(type_)]
        if branch is not branches[0]:
            branch.block.end.set_inputs(outputs)
    return from_slots(b, type_, iter(outputs))
