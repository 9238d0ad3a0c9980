"""Runs Python in a process of its own, for what would disturb the process that runs the tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATIENCE = 120
"""Seconds after which a process is taken to hang."""


def environment(**variables):
    """In which `nbcompiler` is this checkout's."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "widgets")]), **variables}


def output_of(source, **variables):
    """What a program prints. It must end, and end well."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout
