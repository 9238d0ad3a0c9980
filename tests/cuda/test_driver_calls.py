"""`Card`'s launches and graphs against a stand-in for NVIDIA's driver, which keeps the driver's documented rules.

The structures are those of `cuda.bindings` itself, and are read back as the C library would read them.
"""

import ctypes
import gc
import importlib.util
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from nbcompiler.runtime.cuda.device import KernelCode, Launch

CODE = KernelCode("a kernel", ("int64", "float64*"))
FUNCTION, STREAM = 0x1000, 7


class NodeParameters(ctypes.Structure):
    """The start of `CUDA_KERNEL_NODE_PARAMS`, as `cuda.h` has it."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("dimensions", ctypes.c_uint * 6),
        ("shared_bytes", ctypes.c_uint),
        ("arguments", ctypes.c_void_p),
        ("extra", ctypes.c_void_p),
    )


def copied(table):
    """The driver copies the arguments before it returns."""
    return [ctypes.c_int64.from_address(address).value for address in (ctypes.c_int64 * 2).from_address(table)]


class Driver:
    def __init__(self, real):
        self.real, self.CUDA_KERNEL_NODE_PARAMS, self.success = real, real.CUDA_KERNEL_NODE_PARAMS, real.CUresult(0)
        self.graphs, self.executables, self.ran = {}, {}, []

    def cuLaunchKernel(self, function, *rest):
        *dimensions, shared_bytes, stream, table, extra = rest
        assert (shared_bytes, stream, extra) == (0, STREAM, 0)
        self.ran.append((int(function), dimensions, copied(table)))
        return (self.success,)

    def cuGraphCreate(self, flags):
        assert flags == 0
        self.graphs[1] = []
        return self.success, self.real.CUgraph(1)

    def cuGraphAddKernelNode(self, graph, dependencies, count, parameters):
        nodes, given = self.graphs[int(graph)], NodeParameters.from_address(parameters.getPtr())
        assert all(isinstance(node, self.real.CUgraphNode) for node in dependencies) and count == len(dependencies)
        assert [*map(int, dependencies)] == [len(nodes)][: len(nodes)], "nodes that are not chained run at once"
        assert not given.shared_bytes and not given.extra
        if 0 in given.dimensions:
            return self.real.CUresult.CUDA_ERROR_INVALID_VALUE, None
        nodes.append((given.function, list(given.dimensions), copied(given.arguments)))
        return self.success, self.real.CUgraphNode(len(nodes))

    def cuGraphInstantiate(self, graph, flags):
        self.executables[2] = list(self.graphs[int(graph)])
        return self.success, self.real.CUgraphExec(2)

    def cuGraphLaunch(self, executable, stream):
        assert stream == STREAM
        self.ran += self.executables[int(executable)]
        return (self.success,)

    def cuGraphDestroy(self, graph):
        del self.graphs[int(graph)]

    def cuGraphExecDestroy(self, executable):
        del self.executables[int(executable)]


@pytest.fixture
def card():
    real = pytest.importorskip("cuda.bindings.driver")
    spec = importlib.util.find_spec("nbcompiler.runtime.cuda.card")
    module, absent = importlib.util.module_from_spec(spec), ("cupy", "cupy.cuda", "cupyx", "cuda.core")
    with mock.patch.dict(sys.modules, {name: mock.MagicMock() for name in absent}):
        spec.loader.exec_module(module)
    module.driver, module._function = Driver(real), lambda *_: real.CUfunction(FUNCTION)
    card = module.Card()
    card.stream, card.driver = SimpleNamespace(ptr=STREAM), module.driver
    return card


def launch(blocks, *words):
    return Launch(CODE, blocks, bytes((ctypes.c_int64 * 2)(*words)))


def test_a_graph_does_what_its_launches_do_and_is_destroyed(card):
    launches = [launch(3, -1, 2**40), launch(2**31 - 1, 5, 6), launch(1, 7, 8)]
    for each in launches:
        card.launch(each)
    singly, card.driver.ran = card.driver.ran, []
    replay = card.graph(launches)
    replay()
    replay()
    assert singly[0] == (FUNCTION, [3, 1, 1, 256, 1, 1], [-1, 2**40]) and card.driver.ran == singly * 2
    del replay
    gc.collect(0)
    assert not card.driver.graphs and not card.driver.executables


def test_a_refused_graph_raises_and_leaves_nothing(card):
    with pytest.raises(RuntimeError, match="CUDA_ERROR_INVALID_VALUE"):
        card.graph([launch(1, 0, 0), launch(0, 0, 0)])
    assert not card.driver.graphs
