"""`rpc_async` on a real cluster: a scheduler here, and two named worker processes, all on 127.0.0.1."""

import os
import signal
import sys
import time
import traceback

import distributed
import joblib
import numpy as np
import pytest

import nbcompiler
from nbcompiler import ClusterError, CompileError, rpc_async, wait
from nbcompiler.cell import Cell, source_file
from nbcompiler.dispatch.context import Context
from tests.graphs import assert_sound, dispatcher_of, worst_placement
from tests.oracle import plain
from tests.processes import PATIENCE, output_of
from tests.test_docs import examples

LOCAL = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
X = np.arange(6.0)

CELL = """
    import numpy as np
    from nbcompiler import rpc_async, wait

    SCALE = 2.0

    class TooLarge(ValueError):
        pass

    class Box:
        def __init__(self, size):
            self.size = size

        def grown(self):
            return Box(self.size * SCALE)

    def total(x):
        s = 0.0
        for v in x:
            s += v
        return s

    def score(x, shift=0.0):
        return Box(total(x)).grown().size + offset(shift)

    def grow(box):
        return box.grown()

    def clear(x, y):
        x[:] = 0
        return y

    def picky(x):
        for v in x:
            if v > 3:
                raise TooLarge("over three")

    def on_both(x):
        futures = [rpc_async(name, score, (x[i::2],), {"shift": 1.0}) for i, name in enumerate(("a", "b"))]
        return sum(wait(future) for future in futures) + wait(rpc_async(None, total, [x]))

    def relay(x, hops):
        return 1 + wait(rpc_async("a", relay, (x, hops - 1))) + wait(rpc_async("a", total, (x,))) if hops else 0

    def too_many(x):
        return rpc_async("a", total, (x, x))

    def misnamed(x):
        return rpc_async("a", score, (x,), {"shfit": 1.0})

    def count(n: int):
        return n

    def mistyped(x):
        return rpc_async("a", count, (x,))
"""


@pytest.fixture
def cell():
    module = nbcompiler.define(CELL, strict=True)
    module.offset = plain("def offset(shift):\n    return shift * 100")["offset"]  # a helper from an ordinary cell
    return module


@pytest.fixture(scope="module")
def cluster():
    """The one that the manual makes."""
    (source,) = (source for source in examples("docs/tasks.md") if "SpecCluster" in source)
    exec(source, made := {})
    made["client"].close()
    with made["cluster"] as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=PATIENCE)
        yield client


def soon(future):
    deadline = time.monotonic() + PATIENCE
    while not future.done():
        assert time.monotonic() < deadline, "the call hangs"
        time.sleep(0.02)
    return wait(future)


def test_a_call_goes_to_the_worker_that_it_names(client):
    by_address = client.run(os.getpid)
    addresses = {facts["name"]: address for address, facts in client.scheduler_info(n_workers=-1)["workers"].items()}
    for name, address in addresses.items():
        assert soon(rpc_async(name, os.getpid)) == soon(rpc_async(address, os.getpid)) == by_address[address]
    assert soon(rpc_async(None, os.getpid)) in by_address.values()


def test_compiled_code_calls_both_workers_under_strict_and_knows_what_comes_back(client, cell):
    assert worst_placement(cell.on_both, X) == "library"
    assert cell.on_both(X) == cell.on_both.py_func(X) == 245.0
    typed = [stage for stage in cell.on_both.stages(X) if stage.phase == "types"][-1]
    assert_sound(typed.graph)
    assert str(typed.graph.find("prim::RpcAsync")[0].output.type) == "Future[f64 | float]"
    assert typed.run(X) == 245.0


def test_a_function_travels_with_its_helpers_and_is_compiled_once_on_each_worker(client, cell):
    def run_and_report(function, x):
        return (
            float(function(x, 1.0)),
            id(function),
            dispatcher_of(function).compilations,
            function.explain(x, 1.0).lines,
        )

    for name in "ab":
        reports = [soon(rpc_async(name, run_and_report, (cell.score, X * k))) for k in (1, 2, 3)]
        assert [report[:3] for report in reports] == [(100 + 30 * k, reports[0][1], 1) for k in (1, 2, 3)]
        lines = {(line.function, line.placement) for line in reports[0][3]}
        assert lines == {(function, "native") for function in ("score", "total", "__init__", "grown", "offset")}
    cell.SCALE = 3.0
    assert soon(rpc_async("a", cell.score, (X,))) == 45.0


def test_a_function_sends_itself_to_the_worker_whose_only_thread_it_is_on(client, cell):
    assert soon(rpc_async("a", cell.relay, (X, 2))) == 32


def test_arguments_are_copied_at_the_call_and_keep_their_aliases(client, cell):
    x = X.copy()
    aliased, apart = rpc_async("a", cell.clear, (x, x)), rpc_async("a", cell.clear, (X,), {"y": x})
    x += 1
    assert (soon(aliased).tolist(), soon(apart).tolist(), x.tolist()) == ([0] * 6, X.tolist(), (X + 1).tolist())


def test_an_instance_comes_back_as_one_of_the_cells_class_and_leaves_the_class_alone(client, cell):
    method = cell.Box.grown
    for future in (rpc_async("a", cell.grow, (cell.Box(2.0),)), rpc_async("a", cell.Box(2.0).grown)):
        assert (type(soon(future)), soon(future).size) == (cell.Box, 4.0)
    assert cell.Box.grown is method


def test_an_exception_keeps_its_class_and_its_line(client, cell):
    with pytest.raises(cell.TooLarge, match="over three") as caught:
        soon(rpc_async("a", cell.picky, (X,)))
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise TooLarge("over three")'


def test_what_cannot_be_pickled_is_an_error_in_either_direction(client):
    def fail():
        raise ValueError("with a generator", (item for item in ()))

    with pytest.raises(TypeError, match="pickle"):
        rpc_async("a", list, ((item for item in ()),))
    with pytest.raises(TypeError, match="pickle"):
        soon(rpc_async("a", lambda: (item for item in ())))
    with pytest.raises(RuntimeError, match=r"ValueError: .*with a generator"):
        soon(rpc_async("a", fail))


@pytest.mark.parametrize(
    ("name", "problem"),
    [("too_many", "too many positional"), ("misnamed", "'shfit'"), ("mistyped", "n is annotated as int")],
)
def test_arguments_are_matched_at_compile_time(cell, name, problem):
    with pytest.raises(CompileError, match=problem) as caught:
        getattr(cell, name).stages(X)
    assert "return rpc_async(" in str(caught.value)


def test_plain_python_matches_them_at_the_call(cell):
    with pytest.raises(TypeError, match=r"do not match total\(x\)"):
        cell.too_many.py_func(X)
    with pytest.raises(TypeError, match="args must be a tuple"):
        rpc_async("a", cell.total, X)


def test_a_compiled_function_takes_its_helpers_to_dask_and_joblib(client, cell):
    assert client.submit(cell.score, X, shift=1.0).result(PATIENCE) == 130.0
    with joblib.parallel_config("loky", n_jobs=2, idle_worker_timeout=1):
        assert joblib.Parallel()([joblib.delayed(cell.score)(X)]) == [30.0]


def test_the_manuals_examples_agree_with_each_other(client):
    made = {"__name__": "__main__", "client": client}
    for number, source in enumerate(examples("docs/tasks.md")):
        if source.startswith("%%script --strict"):
            Cell(source_file(f"<example {number}>", "#" + source), Context(made, strict=True)).run()
        elif "SpecCluster" not in source:
            exec(source, made)
    assert made["on_threads"].tolist() == made["on_workers"].tolist() == made["jobs"]
    assert made["first"] == made["submitted"] == made["jobs"][0] == made["mean_of_orbit"].py_func(3.5, 100_000)
    assert made["doubled"].tolist() == (2 * made["rates"]).tolist()


def test_no_client(monkeypatch):
    with pytest.raises(ClusterError, match="there is no Dask client"):
        rpc_async("a", os.getpid)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ClusterError, match="`cluster` extra"):
        rpc_async("a", os.getpid)


def test_an_unknown_worker(client):
    with pytest.raises(ClusterError, match="there is no worker 'c'; there are 'a', 'b'"):
        rpc_async("c", os.getpid)


def test_a_client_that_is_closed_in_mid_call(client):
    future = rpc_async("a", time.sleep, (1,))
    client.close()
    with pytest.raises(ClusterError, match="closed"):
        soon(future)


def test_a_worker_that_is_killed_in_mid_call_and_comes_back_without_nbcompiler(client, tmp_path):
    def long_call():
        (tmp_path / "started").touch()
        time.sleep(PATIENCE)

    process = soon(rpc_async("b", os.getpid))
    running, queued = rpc_async("b", long_call), rpc_async("b", os.getpid)
    while not (tmp_path / "started").exists():
        time.sleep(0.02)
    os.kill(process, signal.SIGKILL)
    for future in (running, queued):
        with pytest.raises(ClusterError, match="worker 'b' died"):
            soon(future)

    client.wait_for_workers(2, timeout=PATIENCE)  # its nanny starts another under the same name
    hide = "import sys; assert 'nbcompiler' not in sys.modules; sys.modules['nbcompiler'] = None"
    client.submit(exec, hide, {}, workers=["b"]).result(PATIENCE)
    try:
        with pytest.raises(ClusterError, match="worker 'b' cannot import nbcompiler"):
            soon(rpc_async("b", os.getpid))
    finally:
        client.submit(exec, "import sys; del sys.modules['nbcompiler']", {}, workers=["b"]).result(PATIENCE)
    assert soon(rpc_async("b", os.getpid)) != process


def test_a_cluster_that_loses_all_its_workers_and_then_its_scheduler():
    output = output_of(f"""
        import os, time
        from distributed import Client, Scheduler, SpecCluster, Worker
        from nbcompiler import ClusterError, rpc_async, wait

        def lose(what):
            try:
                future = rpc_async(None, time.sleep, (100,))
                what()
                wait(future)
            except ClusterError as error:
                print(error, flush=True)

        cluster = SpecCluster(scheduler={{"cls": Scheduler, "options": {LOCAL}}})
        client = Client(cluster.scheduler_address)
        lose(None)
        for part in ("worker", "scheduler"):
            async def start():
                return await Worker(cluster.scheduler_address, **{LOCAL})
            worker = cluster.sync(start)
            owner, options = (worker, {{"executor_wait": False}}) if part == "worker" else (cluster.scheduler, {{}})
            lose(lambda: cluster.sync(owner.close, **options))
        os._exit(0)
    """)
    none, all_gone, no_scheduler = output.splitlines()
    assert none.startswith("the cluster has no workers")
    assert all_gone.startswith("every worker died")
    assert "lost its scheduler" in no_scheduler or no_scheduler == all_gone  # it dismisses its workers as it closes
