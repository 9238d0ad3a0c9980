"""`%%script` in a real kernel."""

import os
import re
import shutil
import sys

import pytest
from jupyter_client import KernelManager

from tests.processes import PATIENCE, environment


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.displayed = []
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def run(self, cell, on_output=lambda text: None):
        """The cell's outputs, by kind."""
        outputs = {}

        def collect(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                outputs[content["name"]] = outputs.get(content["name"], "") + content["text"]
                on_output(content["text"])
            elif kind in ("execute_result", "error"):
                outputs[kind] = content.get("data", content)
            elif kind.endswith("display_data"):
                self.displayed.append(content["data"]["text/plain"])

        self.client.execute_interactive(cell, output_hook=collect, timeout=PATIENCE, stop_on_error=False)
        return outputs

    def shown(self, cell):
        outputs = self.run(cell)
        assert "error" not in outputs, "\n".join(outputs["error"]["traceback"])
        return outputs["execute_result"]["text/plain"]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(ip="127.0.0.1", connection_file=str(folder / "connection.json"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder, env=environment(IPYTHONDIR=str(folder)))
    try:
        kernel = Kernel(manager)
        assert kernel.run("%load_ext nbcompiler\nimport numpy as np") == {}
        yield kernel
        kernel.client.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)


def test_a_cell_runs_and_its_function_displays_its_ir(kernel):
    assert kernel.shown("%%script --strict\ndef f(x):\n    return (x * x).sum()\nint(f(np.arange(4)))") == "14"
    assert "py::mul" in kernel.shown("f.graph")
    assert "compiled function" in kernel.run("f")["execute_result"]["text/html"]


def test_a_slow_compilation_says_what_it_is_doing_until_it_is_done(kernel):
    kernel.run("%%script\ndef slow(x):\n    return x * 7")
    kernel.displayed.clear()
    cell = """if True:
        import time, unittest.mock, nbcompiler.dispatch.runner as runner
        with unittest.mock.patch.object(runner, "kind_of", lambda region: time.sleep(2) or runner.NativeRegion):
            slow(np.ones(3))
    """
    assert kernel.run(cell) == {}
    assert kernel.displayed[-2:] == ["%%script is generating machine code for slow…", ""]


def test_printing_comes_in_order(kernel):
    assert kernel.run("%%script\nfor i in range(3):\n    print(i * i)\nprint('end')")["stdout"] == "0\n1\n4\nend\n"


def test_an_error_is_short_and_leaves_the_variables_as_python_would(kernel):
    error = kernel.run("%%script --strict\nx = np.ones(3)\nfor i in range(9):\n    x[i] = i")["error"]
    assert error["ename"] == "IndexError"
    assert not any(word in "".join(error["traceback"]) for word in ("nbcompiler", "numba", "interactiveshell"))
    assert kernel.shown("i, x.tolist()") == "(3, [0.0, 1.0, 2.0])"


def test_a_traceback_names_each_function_and_shows_its_line(kernel):
    kernel.run("%%script\ndef inner(u, v):\n    return u * v\n\ndef outer(u, v):\n    return inner(u, v) + 1")
    frames = kernel.run("outer(np.ones(3), np.ones(4))")["error"]["traceback"]
    shown = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(frames))
    assert re.search(r"in outer.*> 6 +return inner\(u, v\) \+ 1.*in inner.*> 3 +return u \* v", shown, re.DOTALL)


def test_a_syntax_error_is_a_few_lines(kernel):
    error = kernel.run("%%script\ndef broken(:\n    pass")["error"]
    assert error["ename"] == "CompileError"
    assert len("\n".join(error["traceback"]).splitlines()) <= 6


@pytest.mark.skipif(os.name != "posix", reason="an interrupt is a signal only on POSIX systems")
def test_an_interrupt_stops_a_loop_and_the_kernel_carries_on(kernel):
    watch = """
import threading, time
progress = np.zeros(1)
def announce():
    while not progress[0]:
        time.sleep(0.01)
    print("running", flush=True)
watcher = threading.Thread(target=announce, daemon=True)
"""
    cell = "%%script\nwatcher.start()\nturns = 0\nwhile True:\n    turns += 1\n    progress[0] = turns"
    kernel.run(watch)
    outputs = kernel.run(cell, on_output=lambda text: "running\n" in text and kernel.manager.interrupt_kernel())
    assert outputs["error"]["ename"] == "KeyboardInterrupt"
    assert "stderr" not in outputs, "the loop should be native"
    assert kernel.shown("%%script --strict\nturns > 0") == "True"


@pytest.mark.skipif(not shutil.which("bash"), reason="this system has no bash")
def test_ipythons_own_uses_survive_a_reload(kernel):
    assert kernel.run("%reload_ext nbcompiler") == {}
    assert kernel.run("%%script bash\necho $((6 * 7))") == {"stdout": "42\n"}
    assert kernel.run("%%script false --no-raise-error\n1 / 0") == {}


def test_the_switch_compiles_plain_cells_in_silence(kernel):
    kernel.run("import asyncio, nbcompiler\n%script on")
    try:
        cell = (
            "def triple(x):\n    return x * 3\nn = await asyncio.sleep(0, 2)\nfor _ in range(2):\n    n = triple(n)\nn"
        )
        assert kernel.run(cell) == {"execute_result": {"text/plain": "18"}}
        assert kernel.shown("triple.explain(1).lines[0].placement") == "'native'"
    finally:
        kernel.run("%script off")
