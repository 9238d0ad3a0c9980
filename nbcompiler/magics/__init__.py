"""`%script`, `%%script` and `%explore`: the only part of nbcompiler that knows IPython."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from nbcompiler.compiling import WATCHERS
from nbcompiler.dispatch.backoff import end_pauses
from nbcompiler.magics.cells import RecentCells
from nbcompiler.magics.exploring import ExploreMagic, release_widgets
from nbcompiler.magics.notices import Notices
from nbcompiler.magics.progress import show_if_slow
from nbcompiler.magics.script import ScriptMagic
from nbcompiler.magics.switch import Switch
from nbcompiler.runtime.jit.warm_up import warm_up


def load(shell: Any) -> None:
    """Importing the package loads it too, so it may be loaded already."""
    if isinstance(shell.magics_manager.magics["cell"].get("script"), ScriptMagic):
        return
    unload(shell)
    cells, notices = RecentCells(shell), Notices()
    shell.register_magic_function(ScriptMagic(shell, cells, notices), "cell", "script")
    shell.register_magic_function(switch := Switch(shell, cells), "line", "script")
    shell.register_magic_function(ExploreMagic(shell), "line_cell", "explore")
    for callback in release_widgets, end_pauses, notices.before_cell:
        shell.events.register("pre_run_cell", callback)
    shell.events.register("post_run_cell", notices.after_cell)
    WATCHERS[shell, "sampler"] = notices.sampler.paused
    if hasattr(shell, "kernel"):  # a terminal cannot take a line back
        WATCHERS[shell, "progress"] = lambda work: nullcontext() if switch.device else show_if_slow(work)
    warm_up()


def unload(shell: Any) -> None:
    """Put IPython's magic back, unless another extension has replaced ours."""
    for watcher in "sampler", "progress":
        WATCHERS.pop((shell, watcher), None)
    lines, cells = (shell.magics_manager.magics[kind] for kind in ("line", "cell"))
    if _is_ours(cells.get("script")):
        cells["script"].notices.sampler.stop()
        cells["script"] = cells["script"].original
    if _is_ours(lines.get("script")):
        lines.pop("script").turn_off()
    for magics in lines, cells:
        if _is_ours(magics.get("explore")):
            del magics["explore"]
    for event in "pre_run_cell", "post_run_cell":
        for callback in list(filter(_is_ours, shell.events.callbacks[event])):
            shell.events.unregister(event, callback)


def _is_ours(hook: Any) -> bool:
    """By its module's name, since a reload makes new classes."""
    return str(getattr(hook, "__module__", "")).startswith("nbcompiler.")
