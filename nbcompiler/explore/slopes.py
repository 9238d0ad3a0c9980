"""Check a gradient against plain Python, by a central difference along one direction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from nbcompiler.explore.compilation import Subject
from nbcompiler.explore.outcome import observe
from nbcompiler.ops.values.trees import take_apart

SLACK = 30
"""The two may differ by so many times the step, which covers the error of the difference."""


def slope_differs(subject: Subject, derivatives: Sequence[Any]) -> str | None:
    positions = list(subject.dispatcher.describe(subject.arguments or ()).differentiated)
    rng = np.random.default_rng(0)
    direction = [rng.normal(size=np.shape(derivative)) for derivative in derivatives]
    step = max((float(np.finfo(np.asarray(x).dtype).eps) for x in derivatives), default=1.0) ** (1 / 3)

    def value_at(distance: float) -> float:
        def run(*arguments: Any) -> Any:
            moved, leaves, moves = list(arguments), list[Any](), iter(direction)
            tree = take_apart(tuple(arguments[position] for position in positions), leaves)
            shifted = (x if x is None else _shifted(x, distance * next(moves)) for x in leaves)
            for position, argument in zip(positions, tree.build(shifted)):
                moved[position] = argument
            return subject.run_plain(*moved)

        result = observe(subject, run).seen["the result"]
        return np.nan if result is None else float(result)

    ahead, behind = value_at(step), value_at(-step)
    terms = [derivative * move for derivative, move in zip(derivatives, direction)]
    got, want = sum(map(np.sum, terms)), (ahead - behind) / (2 * step)
    scale = sum(np.abs(term).sum() for term in terms) + step * abs(ahead)
    is_off = abs(got - want) > SLACK * step * scale
    return f"along one direction the slope is {got:.6g}, and central differences give {want:.6g}" if is_off else None


def _shifted(x: Any, move: Any) -> Any:
    return np.add(x, move, out=np.empty_like(x)) if isinstance(x, np.ndarray) else type(x)(x + move)
