"""`python -m nbcompiler` does what `python` does."""

import subprocess
import sys

import pytest

from tests.processes import PATIENCE, environment

PROGRAM = '''"""The docstring."""
import atexit, pickle, sys
from beside import LIMIT

def triangle(n):
    total = 0
    for i in range(n):
        total += i
    return total

def is_one(n):
    return n is 1

"not a docstring"
count: int = 1e3
atexit.register(print, "at exit")
if __name__ == "__main__":
    main = sys.modules[__name__]
    print(sys.argv, __doc__, __file__, __spec__, sys.path[0], sorted(vars(main)), main.__annotations__)
    print(pickle.loads(pickle.dumps(triangle))(LIMIT))
    if runner := sys.modules.get("nbcompiler.dispatch.runner"):
        assert any(region.entries for region in runner.RUNNERS)
    sys.exit(3) if "--exit" in sys.argv else triangle(None)
'''


def outcome(folder, *words):
    command = [sys.executable, *words]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=PATIENCE)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("text", "arguments", "status"),
    [(PROGRAM, ["--exit", "--", "-h", "a b"], 3), (PROGRAM, [], 1), ("print(1)\nx = (", [], 1)],
    ids=["an exit", "an exception", "a syntax error"],
)
def test_it_does_what_python_does(tmp_path, text, arguments, status):
    (folder := tmp_path / "folder").mkdir()
    (folder / "program.py").write_text(text)
    (folder / "beside.py").write_text("LIMIT = 10")
    want = outcome(tmp_path, "folder/program.py", *arguments)
    assert want[0] == status
    assert outcome(tmp_path, "-m", "nbcompiler", "folder/program.py", *arguments) == want
