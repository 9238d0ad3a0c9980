"""The op table agrees with NumPy's signatures, with the test rows and with the manual."""

import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy

from nbcompiler.library.scipy.fft import USES_POCKETFFT
from tests.library import scipy_table, table

ROOT = Path(__file__).parents[2]
MANUAL = runpy.run_path(str(ROOT / "scripts" / "numpy_doc.py"))
TABLE = MANUAL["TABLE"]
ROWS = "\n".join([*table.NATIVE, *table.MANY_ORDERINGS, *table.MATRIX_PRODUCTS, *table.LIBRARY])
ROWS += "\n".join([*scipy_table.SPECIAL, *scipy_table.NATIVE, *scipy_table.IN_LOOPS, *scipy_table.LIBRARY])


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the manual lists functions that this NumPy lacks")
@pytest.mark.skipif(not USES_POCKETFFT, reason="the manual lists transforms that this SciPy does itself")
def test_the_manual_is_current():
    assert (ROOT / "docs" / "numpy.md").read_text() == MANUAL["page"](), "run scripts/numpy_doc.py"


@pytest.mark.skipif(scipy.__version__ == "1.13.0", reason="rows that crash this SciPy are left out")
def test_every_op_has_a_row():
    def pattern(name):
        owner, _, last = name.rpartition(".")
        owners = {"ndarray": r"\b[a-z]\.", "ufunc": r"np\.\w+\.", "Generator": r"rng\."}
        owner = owner.rpartition(".")[2] if owner.startswith("scipy.") else owner
        return owners.get(owner, "" if "stride" in owner else re.escape(owner + ".")) + last + r"\("

    assert len(TABLE) >= 250
    assert [name for name in map(MANUAL["name_of"], TABLE) if not re.search(pattern(name), ROWS)] == []


def numpys_signature(rule):
    try:
        signature = inspect.signature(getattr(rule.receiver, rule.subject) if rule.receiver else rule.subject)
    except ValueError:  # older versions do not describe their C functions
        return None
    return None if isinstance(rule.subject, np.ufunc) and str(signature) == "(*args, **kwargs)" else signature


@pytest.mark.parametrize("rule", list(filter(MANUAL["is_ever_native"], TABLE)), ids=MANUAL["name_of"])
def test_a_keyword_means_what_it_means_to_numpy(rule):
    """Else a call that NumPy refuses, or reads another way, would compile."""
    signature = numpys_signature(rule)
    if signature is None:
        pytest.skip("NumPy gives no signature")
    theirs = list(signature.parameters.values())
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in theirs)
    for place, ours in enumerate(MANUAL["native_parameters"](rule), 1 if rule.receiver else 0):
        same = signature.parameters.get(ours.name)
        if ours.kind is ours.POSITIONAL_OR_KEYWORD:
            assert same and same.kind is ours.kind and theirs.index(same) == place, f"{ours.name} in {signature}"
        elif ours.kind is ours.KEYWORD_ONLY:
            assert same.kind is not same.POSITIONAL_ONLY if same else is_open, f"{ours.name} in {signature}"
