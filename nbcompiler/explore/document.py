"""A compilation as the plain data that the widget shows."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from nbcompiler.compiling import compiling
from nbcompiler.explore.compilation import Compilation, failure_of
from nbcompiler.explore.drawing import Drawings
from nbcompiler.explore.generated import numba_lines
from nbcompiler.explore.listing import Listing
from nbcompiler.explore.loops.view import LoopView
from nbcompiler.explore.misfits import Misfit, first_misfit
from nbcompiler.explore.nests import ONE_THREAD
from nbcompiler.explore.plan import plan
from nbcompiler.explore.remarks import fusion_remarks, thread_remarks
from nbcompiler.explore.shapes import Shapes
from nbcompiler.explore.stages_as_python import python_by_stage
from nbcompiler.ir.diff import reordered
from nbcompiler.ir.graph import Node
from nbcompiler.ir.types import ANY, Type
from nbcompiler.passes.gradients.differentiate import Derivation
from nbcompiler.pipeline import OPTIONAL


def document(compilation: Compilation) -> dict[str, Any]:
    shapes, listing = Shapes(compilation), Listing(compilation)
    with compiling(compilation.stages[-1].graph):
        notice = _misfit(compilation, shapes)
    drawings, last, subject = Drawings(shapes, listing), compilation.stages[-1].graph, compilation.subject
    stages = [_stage(compilation, number, drawings) for number in range(len(compilation.stages))]
    code, failure = python_by_stage(compilation), compilation.failure
    if compilation.is_complete:
        explained = {
            each.node for stage in compilation.stages for each in stage.remarks if each.text.startswith(ONE_THREAD)
        }
        stages[-1]["remarks"] += thread_remarks(last, explained)
        try:
            code["numba"] = numba_lines(last)
        except Exception as error:
            failure = failure_of("code generation", error)

    if failure:
        line = f" on line {failure.source.line}" if failure.source else ""
        text = f"“{failure.name}” failed{line}: {failure.message.rstrip('.')}. These are the stages before it."
        notice = {"tone": "bad", "text": text, "stage": len(stages) - 1}
    elif subject and subject.arguments is None:
        example = f"{subject.title}({', '.join(subject.unit.parameters)})"
        text = f"These are the front-end passes. The rest need the types of a call: run %explore {example} to see them."
        notice = {"tone": "info", "text": text}

    with compiling(last):  # these recurse along chains of values, as passes do
        loops = LoopView(compilation, shapes, listing)
        planned = plan(compilation, shapes, listing) if compilation.is_complete and not failure else None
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
        "files": listing.files,
        "code": code,
        "loops": {"stages": loops.stages, "rows": loops.rows.rows, "nests": loops.nests.rows},
        "plan": planned,
        "adjoints": _adjoints(compilation),
    }


def _stage(compilation: Compilation, number: int, drawings: Drawings) -> dict[str, Any]:
    stage, parts = compilation.stages[number], compilation.parts[number]
    before = compilation.parts[max(number - 1, 0)]
    remarks = [(str(remark.node), remark.text) for remark in stage.remarks if remark.text]
    return {
        "name": stage.name,
        "phase": stage.phase,
        "summary": re.split(r"(?<=\.)\s", " ".join(stage.doc.partition("\n\n")[0].split()))[0],
        "doc": stage.doc,
        "seconds": stage.seconds,
        "base": compilation.bases[number],
        "counts": Counter(compilation.marks[number].values()),
        "isOptional": compilation.subject is not None and stage.name in OPTIONAL,
        "isOff": stage.name in compilation.disabled,
        "remarks": [*remarks, *fusion_remarks(stage.name, before, parts)],
        "reordered": sorted(reordered(before, parts)),
        "parts": drawings.draw(parts),
        "lines": drawings.write(stage.graph, parts),
    }


def _adjoints(compilation: Compilation) -> dict[str, Any]:
    """For each node that has been differentiated: the nodes of its adjoint, and the values that those are given."""
    found = {}
    for number, (stage, parts) in enumerate(zip(compilation.stages, compilation.parts)):
        for each in (remark for remark in stage.remarks if isinstance(remark, Derivation)):
            own = [part for part in parts.values() if part.node.id in each.adjoint and each.node in part.node.origins]
            keys = {part.key for part in own if part.node.kind not in ("prim::Param", "prim::Return", "tape::pop")}
            nodes = [part.key for part in own if part.key in keys and part.parent not in keys]
            kept = [[str(node), name, how] for node, name, how in each.kept]
            found[str(each.node)] = {"stage": number, "nodes": nodes, "kept": kept}
    return found


def _misfit(compilation: Compilation, shapes: Shapes) -> dict[str, Any] | None:
    """A notice that opens on the first stage at which the node's operands have their shapes."""
    found = first_misfit(compilation, shapes) if compilation.subject else _misfit_in_text(compilation, shapes)
    if found is None:
        return None
    key, source = str(found.node.id), found.node.source
    shapes.misfits[found.node.id] = found.problem
    typed = (
        k
        for k, parts in enumerate(compilation.parts)
        if key in parts and _types_at(parts[key].node) == _types_at(found.node)
    )
    where = (f" on line {source.line}" if source else "") + ("" if found.is_certain else ", if the call gets there")
    return {"tone": "bad", "text": f"Shapes do not fit{where}. {found.problem}.", "stage": next(typed), "key": key}


def _types_at(node: Node) -> list[Type]:
    return [value.type for value in node.inputs]


def _misfit_in_text(compilation: Compilation, shapes: Shapes) -> Misfit | None:
    """With no call to follow, one in a branch is only marked, since the branch may test for that."""
    for node in (node for stage in compilation.stages for node in stage.graph.walk()):
        if (problem := shapes.misfit(node)) and all(outer.kind == "prim::Loop" for outer in node.ancestors()):
            return Misfit(node, problem, True)
    return None
