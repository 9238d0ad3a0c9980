"""The explorer's widget. It shows a document of plain data, and passes requests to whatever subclass made that."""

from __future__ import annotations

import builtins
import os
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from nbcompiler_widgets.bundle import pack, script, stylesheet
from nbcompiler_widgets.lifetime import tie_to_running_cell
from nbcompiler_widgets.page import page
from nbcompiler_widgets.summary import signature, summary_html, summary_text

VIEWS = ("graph", "ir", "loops", "plan", "time", "numba", "llvm", "assembly", "mlir", "python")


class ExplorerWidget(anywidget.AnyWidget):
    # Text, not paths: anywidget watches a path, and the watcher would keep every instance alive.
    _esm = script("widget")
    _css = stylesheet()

    stage = traitlets.Int(0, help="The number of the stage on show.").tag(sync=True)
    baseline = traitlets.Int(None, allow_none=True, help="The stage to compare with, if not the one before.").tag(
        sync=True
    )
    selection = traitlets.Unicode("", help="The id of the selected node, as text.").tag(sync=True)
    line = traitlets.Int(0, help="The number of the selected line of source, or 0.").tag(sync=True)
    view = traitlets.Enum(VIEWS, "graph").tag(sync=True)
    disabled = traitlets.List(traitlets.Unicode(), help="The names of the passes that are off.").tag(sync=True)
    subjects = traitlets.List(traitlets.Unicode(), help="What a cell offers to explore.").tag(sync=True)
    subject = traitlets.Int(0).tag(sync=True)
    reports = traitlets.Dict(help="The results of Check and Profile.").tag(sync=True)
    _document = traitlets.Unicode("").tag(sync=True)
    _attachment = traitlets.Unicode("", help="Code that is made only when it is asked for.").tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        self.stage_names: list[str] = []
        self._attached: dict[str, Any] = {}
        self._shown: dict[str, Any] = {}
        self._title = ""
        self._summaries: list[Any] = []
        super().__init__(**traits)
        self.on_msg(self._on_request)
        tie_to_running_cell(self)

    def present(
        self, document: dict[str, Any], reports: dict[str, Any] | None = None, keep_place: bool = False
    ) -> None:
        """Show another document. Ids mean nothing across documents, so the selection is dropped."""
        self.stage_names = [stage["name"] for stage in document["stages"]]
        self._shown, self._title, self._attached = document, signature(document), {}
        notice = document["notice"] or {}
        with self.hold_sync():
            self._document, self._attachment, self.reports = pack(document), "", reports or {}
            self.stage = notice.get("stage", min(self.stage, len(self.stage_names) - 1) if keep_place else 0)
            self.baseline, self.selection = None, notice.get("key", "")

    @property
    def _summary(self) -> dict[str, str]:
        return {
            "text/plain": summary_text(self._shown),
            "text/html": summary_html(self._shown, self.stage, self.view, self.reports.get("profile")),
        }

    def report(self, name: str, result: Any) -> None:
        self.reports = self.reports | {name: result}
        for output in self._summaries if name == "profile" else ():
            output.update(self._summary, raw=True)

    def attach(self, attachment: dict[str, Any]) -> None:
        self._attached |= attachment
        self._attachment = pack(self._attached)

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """Do what a button asks. The reply may hold an `error`, or a `warning` for the user to confirm."""
        return {"error": "This explorer has no compiler behind it."}

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained page, with everything that needs no kernel."""
        shared = vars(ExplorerWidget).keys() - {"_esm", "_css"}
        state = {name: getattr(self, name) for name in self.keys if name in shared}
        Path(path).write_text(page(self._title, state, self._summary["text/html"]), encoding="utf-8")
        return Path(path)

    def close(self) -> None:
        if self.comm is not None:
            self.layout.close()
        super().close()

    @traitlets.validate("stage", "baseline", "subject")
    def _in_range(self, proposal: Any) -> Any:
        count = len(self.subjects if proposal.trait.name == "subject" else self.stage_names)
        if proposal.value and not 0 <= proposal.value < count:
            raise traitlets.TraitError(f"{proposal.trait.name} must be from 0 to {count - 1}, not {proposal.value}")
        return proposal.value

    def _on_request(self, widget: object, request: dict[str, Any], buffers: object) -> None:
        self.send(
            {"action": request.get("action"), "isStarted": True}
        )  # silence tells the page that there is no kernel
        try:
            reply = self.answer(request)
        except (Exception, KeyboardInterrupt) as error:  # there is no cell to show it in, and a button is waiting
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"action": request.get("action"), **reply})

    def _ipython_display_(self) -> None:
        """The summary is an output of its own: a reopened notebook ignores HTML in a widget's bundle."""
        display = vars(builtins)["display"]  # IPython puts it there, and only IPython calls this
        data, metadata = self._repr_mimebundle_() or ({}, {})
        display(data, metadata=metadata, raw=True)
        self._summaries.append(display(self._summary, raw=True, display_id=True))

    def __repr__(self) -> str:
        return f"<explorer of {self._title}>"
