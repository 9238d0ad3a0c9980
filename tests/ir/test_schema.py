"""Matching arguments to an op's signature, and its effects as data."""

import inspect

import pytest

from nbcompiler.ir.schema import KEPT, SCHEMAS, Effect, Level, Schema, declare

SUM = Schema("test::sum", inspect.signature(lambda a, /, axis=None, *, keepdims=False: 0), Level.ALL)


@pytest.mark.parametrize(
    ("arguments", "keywords", "bound"),
    [
        (["x"], (), ("x", None, False)),
        (["x", 1], (), ("x", 1, False)),
        (["x", True], ("keepdims",), ("x", None, True)),
        (["x", True, 0], ("keepdims", "axis"), ("x", 0, True)),
    ],
)
def test_positional_keyword_and_default_arguments(arguments, keywords, bound):
    assert tuple(SUM.match(arguments, keywords).arguments.values()) == bound


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [([], ()), (["x", 1, True], ()), (["x"], ("a",)), (["x", 1, 2], ("axis",)), (["x", 1], ("out",))],
)
def test_a_misfit_is_refused(arguments, keywords):
    with pytest.raises(TypeError):
        SUM.match(arguments, keywords)


@pytest.mark.parametrize(
    ("kind", "effect"),
    [
        ("array::load", Effect.READS),
        ("array::store", Effect.WRITES),
        ("array::empty", Effect.ALLOCATES),
        ("prim::Guard", Effect.RAISES),
        ("prim::PythonOp", Effect.RANDOM),
    ],
)
def test_effects(kind, effect):
    assert effect in SCHEMAS[kind].effects


def test_no_scalar_op_is_kept_for_its_effects():
    effects = [schema.effects for kind, schema in SCHEMAS.items() if kind.startswith("scalar::")]
    assert effects
    assert not any(effect & KEPT for effect in effects)


def test_an_op_is_declared_once():
    with pytest.raises(AssertionError, match="twice"):
        declare("prim::If", "condition", Level.ALL)
