import inspect

import pytest

from nbcompiler import pipeline


@pytest.mark.parametrize("device", pipeline.FOR_DEVICE)
def test_each_pass_follows_the_one_that_it_needs(device):
    runs = [step.run for step in (*pipeline.FRONT_END, *pipeline.FOR_DEVICE[device])]
    needs = [step.after for step in (*pipeline.FRONT_END, *pipeline.FOR_DEVICE[device])]
    assert any(needs) and all(needed in runs[:place] for place, needed in enumerate(needs) if needed)


def test_each_loop_pass_is_in_a_file_of_its_own_name():
    assert [step.name for step in pipeline.CPU_LOOPS if step.optional and _file_of(step) != step.run.__name__] == []


def _file_of(step):
    return inspect.getmodule(step.run).__name__.rpartition(".")[2]
