import inspect

import pytest

from nbcompiler import pipeline
from tests.pass_cases import PASSES

SHARING_A_FILE = {
    "lift_closures": "inline_calls",
    "give_up_on_methods": "infer_types",
    "pin_arguments": "infer_types",
    "host_containers": "infer_types",
    "unmark_cold_arms": "mark_cold_arms",
    "erase_shapes": "name_sizes",
    "make_broadcasts_explicit": "broadcasts",
    "fold_broadcasts": "broadcasts",
    "fuse_for_threads": "fuse_arrays",
    "build_arguments": "open_arguments",
    "place_regions": "pipeline",
}
"""Passes that are another side of the one that their file is named after."""


@pytest.mark.parametrize("device", pipeline.FOR_DEVICE)
def test_each_pass_follows_the_one_that_it_needs(device):
    steps = [each for step in (*pipeline.FRONT_END, *pipeline.FOR_DEVICE[device]) for each in (step, *step.rewrites)]
    runs, needs = [step.run for step in steps], [step.after for step in steps]
    assert any(needs) and all(needed in runs[:place] for place, needed in enumerate(needs) if needed)


def test_each_pass_is_in_a_file_of_its_own_name():
    files = {name: inspect.getmodule(step.run).__name__.rpartition(".")[2] for name, step in PASSES.items()}
    assert {name: file for name, file in files.items() if file != name} == SHARING_A_FILE
