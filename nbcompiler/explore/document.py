"""A compilation as the plain data that the widget shows."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from nbcompiler.explore.compilation import Compilation, failure_of
from nbcompiler.explore.drawing import Drawings
from nbcompiler.explore.generated import numba_lines
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.remarks import fusion_remarks, thread_remarks
from nbcompiler.explore.shapes import Shapes
from nbcompiler.explore.stages_as_python import python_by_stage
from nbcompiler.ir.diff import reordered
from nbcompiler.ir.types import ANY
from nbcompiler.pipeline import OPTIONAL


def document(compilation: Compilation) -> dict[str, Any]:
    shapes, listing = Shapes(compilation), Listing(compilation)
    drawings, last, subject = Drawings(shapes, listing), compilation.stages[-1].graph, compilation.subject
    stages = [_stage(compilation, number, drawings) for number in range(len(compilation.stages))]
    code, failure = python_by_stage(compilation), compilation.failure
    if compilation.is_complete:
        stages[-1]["remarks"] += thread_remarks(last)
        try:
            code["numba"] = numba_lines(last)
        except Exception as error:
            failure = failure_of("code generation", error)

    notice: dict[str, Any] | None = _misfit(compilation, shapes)
    if failure:
        line = f" on line {failure.source.line}" if failure.source else ""
        text = f"“{failure.name}” failed{line}: {failure.message.rstrip('.')}. These are the stages before it."
        notice = {"tone": "bad", "text": text, "stage": len(stages) - 1}
    elif subject and subject.arguments is None:
        example = f"{subject.title}({', '.join(subject.unit.parameters)})"
        text = f"These are the front-end passes. The rest need the types of a call: run %explore {example} to see them."
        notice = {"tone": "info", "text": text}

    is_function = subject is not None and not subject.unit.is_top_level
    parameters = [[v.name, "" if v.type == ANY else shapes.spell(v.type)] for v in last.inputs] if is_function else None
    return {
        "title": compilation.title,
        "parameters": parameters,
        "canRun": subject is not None and subject.arguments is not None,
        "canExport": is_function and compilation.is_complete,
        "notice": notice,
        "stages": stages,
        "parts": drawings.parts.rows,
        "lines": drawings.lines.rows,
        "types": drawings.types.rows,
        "source": listing.rows,
        "code": code,
    }


def _stage(compilation: Compilation, number: int, drawings: Drawings) -> dict[str, Any]:
    stage, parts = compilation.stages[number], compilation.parts[number]
    before = compilation.parts[max(number - 1, 0)]
    remarks = [(str(remark.node), remark.text) for remark in stage.remarks]
    return {
        "name": stage.name,
        "phase": stage.phase,
        "summary": re.split(r"(?<=\.)\s", " ".join(stage.doc.partition("\n\n")[0].split()))[0],
        "doc": stage.doc,
        "seconds": stage.seconds,
        "counts": Counter(compilation.marks[number].values()),
        "isOptional": compilation.subject is not None and stage.name in OPTIONAL,
        "isOff": stage.name in compilation.disabled,
        "remarks": [*remarks, *fusion_remarks(stage.name, before, parts)],
        "reordered": sorted(reordered(before, parts)),
        "parts": drawings.draw(parts),
        "lines": drawings.write(stage.graph, parts),
    }


def _misfit(compilation: Compilation, shapes: Shapes) -> dict[str, Any] | None:
    """The first node whose shapes do not fit. One in a branch is only marked, since the branch may test for that."""
    for number, stage in enumerate(compilation.stages):
        for node in stage.graph.walk():
            if (problem := shapes.misfit(node)) and all(outer.kind == "prim::Loop" for outer in node.ancestors()):
                line = f" on line {node.source.line}" if node.source else ""
                return {
                    "tone": "bad",
                    "text": f"Shapes do not fit{line}. {problem}.",
                    "stage": number,
                    "key": str(node.id),
                }
    return None
