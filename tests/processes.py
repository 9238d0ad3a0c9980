"""Runs Python in a process of its own, for what would disturb the process that runs the tests."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATIENCE = 120
"""Seconds after which a process is taken to hang."""
MANY_CORES = "import nbcompiler.tasks.cores; nbcompiler.tasks.cores.usable_cores = lambda: 64\n"
"""A program's first line, after which the pool has as many threads as are asked for, on any machine."""


def environment(**variables):
    """In which `nbcompiler` is this checkout's."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "widgets")]), **variables}


def output_of(source, **variables):
    """What a program prints. It must end, and end well."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _is_listening(record):
    """A server writes down its port a moment before it listens there."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", json.loads(record.read_text())["port"])) == 0


@contextlib.contextmanager
def jupyter_server(folder, cwd, *options):
    """A JupyterLab on loopback that keeps its settings in `folder`. Gives its address and its token."""
    home, token = folder / ".jupyter", secrets.token_hex()
    places = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"), str(home))
    arguments = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--port=0"),
        *("--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        *dict.fromkeys(("--ip=127.0.0.1", *options)),
    ]
    with open(folder / "server.log", "w") as log:
        server = subprocess.Popen(arguments, cwd=cwd, env=environment(JUPYTER_TOKEN=token, **places), stderr=log)
    try:
        deadline, record = time.monotonic() + PATIENCE, home / f"jpserver-{server.pid}.json"
        while not (record.exists() and record.read_text().endswith("}") and _is_listening(record)):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()
            time.sleep(0.1)
        yield json.loads(record.read_text())["url"], token
    finally:
        server.terminate()
        server.wait(PATIENCE)
