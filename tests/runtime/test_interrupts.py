"""An interrupt stops any native loop, and the process carries on."""

import json
import signal

import pytest

from tests.processes import output_of

ENDLESS = {
    "a while loop": "while n > 0:\n        x[0] += 1.0",
    "a loop that does nothing": "while n:\n        pass",
    "a counted loop": "for i in range(n):\n        x[0] += 1.0",
    "a stride of zero": "for i in range(n):\n        x[i * (n - 2**60)] += 1.0",
    "inner loops that walk": "for i in range(n):\n        j = 9**6\n        while j:\n            x[j] += 1; j -= 1",
    "empty inner loops": "for i in range(n):\n        for j in range(len(x), 5):\n            x[j] += 1.0",
    "an inner loop": "for i in range(2):\n        for j in range(n):\n            x[0] += 1.0",
    "short inner loops": "for i in range(n):\n        for j in range(len(x)):\n            x[j] += 1.0",
    "threaded kernels in a loop": "for i in range(n):\n        x[:] = np.sin(x) + 1",
    "products in a loop": "m = np.zeros((700, 700))\n    for i in range(n):\n        m = m @ m\n    return m",
    "one threaded kernel": "y = x[:n]\n    return np.sin(y[:, None] * y).sum(axis=1)",
    "one whole reduction": "y = x[:n]\n    return np.sin(y[:, None] * y).sum()",
    "a kernel's long iteration": "y = x[:n]\n    return np.sin(x[:2, None, None] + y[:, None] * y).sum(axis=(1, 2))",
    "a loop that Python has taken over": "s = n * n * n\n    for i in range(n):\n        s += 1\n    return s",
}

INTERRUPT_ONE = """
import faulthandler, json, signal, threading, traceback
import numpy as np
import nbcompiler

signal.signal(signal.SIGINT, signal.default_int_handler)
for name, body in {cases!r}.items():
    f = nbcompiler.define("import numpy as np\\ndef f(x, n):\\n    " + body, strict=True).f
    x = np.ones(1_000_000)
    f(x, 0)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    faulthandler.dump_traceback_later(10, exit=True)
    try:
        f(x, 2**60)
    except KeyboardInterrupt as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        f(x, 0)
        print(json.dumps([name, frame.name]), flush=True)
"""

TOO_LONG_FOR_THE_OTHERS = "a kernel's long iteration"


@pytest.mark.parametrize(
    "names",
    [[name for name in ENDLESS if name != TOO_LONG_FOR_THE_OTHERS], [TOO_LONG_FOR_THE_OTHERS]],
    ids=["between iterations", "within an iteration"],
)
def test_an_interrupt_is_raised_in_the_users_function(names):
    output = output_of(INTERRUPT_ONE.format(cases={name: ENDLESS[name] for name in names}), NUMBA_NUM_THREADS="2")
    assert [json.loads(line) for line in output.splitlines()] == [[name, "f"] for name in names]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="this system has no timer that sends a signal")
def test_an_interrupt_at_any_moment_of_a_compilation_harms_nothing(tmp_path):
    """The first ones land in the import of Numba, and later ones in the passes and in LLVM."""
    script = """
        import signal, numpy as np, nbcompiler
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        f = nbcompiler.define("import numpy as np\\ndef f(x): return np.sin(x * 2).sum()", strict=True).f
        x, interrupts = np.linspace(0, 1, 100_000), 0
        while True:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.002 * 1.3**interrupts)
                total = f(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
                break
            except KeyboardInterrupt:
                interrupts += 1
        print(interrupts > 3, np.isclose(total, f.py_func(x)))
    """
    assert output_of(script, NBCOMPILER_CACHE_DIR=str(tmp_path)) == "True True\n"
