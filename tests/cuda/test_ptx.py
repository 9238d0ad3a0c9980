"""Every family of kernels compiles for sm_90, with no GPU."""

import json
import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.cuda.programs import PROGRAMS, SCHEDULED
from tests.processes import output_of
from tests.sampling import IS_WHOLE, sampled

FLOAT64_ARITHMETIC = re.compile(r"\b(add|sub|mul|div|fma|mad|sqrt|rcp|min|max|abs|neg)(\.\w+)*\.f64\b")
PARTS = 4


@pytest.fixture(scope="module")
def ptxas():
    wheels = find_spec("nvidia")
    folders = [str(Path(root, "cu13", "bin")) for root in wheels.submodule_search_locations] if wheels else []
    found = shutil.which("ptxas", path=os.pathsep.join([*folders, os.environ["PATH"]]))
    if not (found and find_spec("numba_cuda")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs numba-cuda and ptxas")
    return found


@pytest.mark.parametrize("part", sampled(range(PARTS), 1))
def test_kernels_assemble_with_no_spills_and_keep_float32(part, ptxas, tmp_path):
    names = [*list(PROGRAMS)[part::PARTS], *(list(SCHEDULED)[part::PARTS] if IS_WHOLE else ["steps on a plate"])]
    script = f"""
        import json
        from nbcompiler.backends.text import source_of
        from nbcompiler.runtime.cuda.ptx import ptx_of
        from tests.cuda.programs import PROGRAMS, SCHEDULED, kernels_of

        def ptx(name):
            program = (PROGRAMS | SCHEDULED)[name]
            kernels = kernels_of(program.compiled(), program.arguments(5), only_usual=name != "few long rows")
            return [ptx_of(source_of(kernel.lines), kernel.parameters) for kernel in kernels]

        print(json.dumps({{name: ptx(name) for name in {names}}}))
    """
    for name, kernels in json.loads(output_of(script)).items():
        assert kernels, name
        for ptx in kernels:
            (tmp_path / "kernel.ptx").write_text(ptx)
            command = [ptxas, "-arch=sm_90", "-v", "kernel.ptx", "-o", "kernel.cubin"]
            report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
            assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, (name, report)
            assert name != "steps on a plate" or "bar.sync" not in ptx or "ld.shared.f64" in ptx
            assert not ((PROGRAMS | SCHEDULED)[name].is_single and FLOAT64_ARITHMETIC.search(ptx)), name
        if name == "scalars in a time loop":
            assert any(map(FLOAT64_ARITHMETIC.search, kernels))
