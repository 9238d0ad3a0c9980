"""`fork`, `wait` and `rpc_async`, as plain Python. Compiled code calls the same functions, through the ops below."""

from dataclasses import replace

from nbcompiler.ir.graph import Node
from nbcompiler.ir.schema import SCHEMAS, Effect, Level, declare
from nbcompiler.tasks.cluster import ClusterError, rpc_async
from nbcompiler.tasks.future import Future
from nbcompiler.tasks.threads import fork, wait

__all__ = ["TASK_OPS", "ClusterError", "Future", "fork", "rpc_async", "wait"]

TASK_OPS = ("prim::Fork", "prim::Wait", "prim::RpcAsync")
"""Each may read or write anything, so no pass moves work across one. All run on the host, between regions."""


def _check_fork(node: Node) -> str | None:
    (task,) = node.blocks
    is_whole = (len(task.params), len(task.results), len(node.outputs)) == (0, 1, 1)
    return None if is_whole else "its block must take nothing and give one value, and it must give one future"


# The block is the task. It runs on another thread, with the values that it uses as they were at the fork.
declare("prim::Fork", "", Level.PYTHON, effects=Effect.UNKNOWN, blocks=1, evaluate=fork, check=_check_fork)
declare("prim::Wait", "future", Level.PYTHON, effects=Effect.UNKNOWN, evaluate=wait)
declare("prim::RpcAsync", "worker, fn, args, kwargs", Level.PYTHON, effects=Effect.UNKNOWN, evaluate=rpc_async)
# A call to a compiled function that is not inlined, since it both forks and calls itself.
SCHEMAS["prim::CallFunction"] = replace(SCHEMAS["py::call"], kind="prim::CallFunction", level=Level.PYTHON)
