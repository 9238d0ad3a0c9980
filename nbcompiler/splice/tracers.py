"""Whether a debugger, a tracer or a coverage tool is watching. It must see every line, so Python then runs them all."""

import sys
from collections.abc import Callable

is_traced: Callable[[], object] = sys.gettrace

if sys.version_info >= (3, 12):

    def _is_traced_or_monitored() -> object:
        tool = sys.monitoring.get_tool
        return sys.gettrace() or tool(sys.monitoring.DEBUGGER_ID) or tool(sys.monitoring.COVERAGE_ID)

    is_traced = _is_traced_or_monitored
