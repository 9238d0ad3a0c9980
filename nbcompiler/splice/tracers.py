"""Whether a debugger, a tracer or a coverage tool is watching. It must see every line, so Python then runs them all."""

import sys
from functools import partial


class Watchers:
    """Compiled functions call these, which have no frames for a debugger to step into. A class pickles by its name."""

    tracer = staticmethod(sys.gettrace)
    if sys.version_info >= (3, 12):
        debugger = staticmethod(partial(sys.monitoring.get_tool, sys.monitoring.DEBUGGER_ID))
        coverage = staticmethod(partial(sys.monitoring.get_tool, sys.monitoring.COVERAGE_ID))


WATCHERS = [name for name, member in vars(Watchers).items() if isinstance(member, staticmethod)]


def is_traced() -> bool:
    return any(getattr(Watchers, name)() for name in WATCHERS)
