"""What only a real GPU can show: other libraries' arrays and streams, interrupts, and memory."""

import _thread
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nbcompiler

pytestmark = pytest.mark.gpu


def on_gpu(text):
    return nbcompiler.define("import numpy as np\n" + text, device="cuda").f


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_cupy_arrays_are_used_in_place(cupy):
    x = cupy.arange(12.0).reshape(3, 4)
    same, flipped, new, total = on_gpu("def f(x, y): y += 1; return x, x[::-1].T, x @ x.T, x.sum()")(x, x[:, ::2])
    wanted = np.arange(12.0).reshape(3, 4) + [1, 0, 1, 0]  # noqa: RUF005
    assert same is x and cupy.shares_memory(flipped, x) and type(total) is np.float64 and total == wanted.sum()
    assert np.array_equal(flipped.get(), wanted[::-1].T) and np.array_equal(new.get(), wanted @ wanted.T)


def test_work_joins_the_arguments_stream(cupy):
    function = on_gpu("def f(x): return x + 1")
    function(cupy.zeros(2))
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(50_000_000)
        for _ in range(50):
            x += 1
        assert (function(x) == 51).all()


def test_tensors_give_tensors_on_their_stream():
    torch = pytest.importorskip("torch")
    function = on_gpu("def f(x): x *= 2; return x + 1, x[::-1]")
    function(torch.zeros(2, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(50_000_000, device="cuda")
        for _ in range(50):
            x += 1
        new, flipped = function(x)
        assert isinstance(new, torch.Tensor) and (new == 101).all() and (x == 100).all() and (flipped == 100).all()


ENDLESS_KERNEL = """
def f(x, limit):
    for i in range(len(x)):
        y = 0.0
        while y < limit:
            y = 0.5 * y + 1.0
        x[i] = y
"""
ENDLESS_LAUNCHES = """
def f(x, limit):
    while limit > 2:
        x += 1
    x[:] = 1
"""


@pytest.mark.parametrize("text", [ENDLESS_KERNEL, ENDLESS_LAUNCHES])
def test_an_interrupt_ends_the_call_and_the_next_one_works(text):
    function, x = on_gpu(text), np.zeros(100_000)
    function(x, 1.0)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        function(x, 3.0)
    function(x, 1.0)
    assert (x == 1).all()


def test_an_absurd_allocation_is_a_memory_error():
    function = on_gpu("def f(n): x = np.ones(n); x[0] = 2; return x.sum()")
    with pytest.raises(MemoryError):
        function(2**50)  # past the address space, since some systems promise NumPy any smaller size
    assert function(10) == 11


def test_memory_is_flat_over_many_calls(cupy):
    function, x, pool = on_gpu("def f(x): return x / x.sum()"), cupy.ones(1_000_000), cupy.get_default_memory_pool()
    function(x)
    before = pool.used_bytes()
    for _ in range(200):
        function(x)
    assert pool.used_bytes() <= before


def test_threads_call_at_once():
    function = on_gpu("def f(x):\n    for _ in range(20): x = x + x.max()\n    return x[0]")
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda k: function(np.full(100_000, float(k))), range(16))) == [
            k * 2.0**20 for k in range(16)
        ]


def test_a_cells_cupy_arrays_stay_on_the_device(cupy):
    text = "u = cupy.arange(5.0)\nfor _ in range(3):\n    v = u * 2\n    u += v\nw = v.get()"
    cell = nbcompiler.define("import cupy\n" + text, device="cuda")
    assert isinstance(cell.v, cupy.ndarray) and (cell.u[1].item(), cell.w[1]) == (27, 18)


def test_a_graph_runs_on_the_stream_of_each_call(cupy):
    function = on_gpu("def f(x):\n    for _ in range(999): x += x[::-1].copy() * 0 + 1")
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream.null):
        with stream:
            function(x := cupy.zeros(1000))
            assert (x == 999).all()


def test_profile_times_kernels():
    profile = on_gpu("def f(x): return np.exp(x)").profile(np.ones(1_000_000))
    assert [kernel.runs for kernel in profile.kernels] == [1] and 0 < profile.kernels[0].seconds < profile.seconds
