"""Folding, CSE, hoisting and DCE, which must respect writes and exceptions: IR text in, structure out."""

import pytest

from nbcompiler.passes.common.eliminate_common_subexpressions import eliminate_common_subexpressions
from nbcompiler.passes.common.fold_constants import fold_constants
from nbcompiler.passes.common.hoist_invariants import hoist_invariants
from nbcompiler.passes.common.remove_dead_code import remove_dead_code
from tests.graphs import after, kinds


def on_constants(op, left, right):
    return f"""
        graph():
          %a = prim::Constant[value={left}]()
          %b = prim::Constant[value={right}]()
          %c = py::{op}(%a, %b)
          return (%c)
    """


@pytest.mark.parametrize(
    ("op", "left", "right", "result"),
    [("mul", 2, 3, 6), ("truediv", 6, 3, 2.0), ("pow", 2, 70, 2**70), ("mul", 0.0, -1, -0.0), ("lt", 1, 1.5, True)],
)
def test_constants_are_folded(op, left, right, result):
    assert repr(after(fold_constants, on_constants(op, left, right)).outputs[0].constant) == repr(result)


@pytest.mark.parametrize("operation", [("floordiv", 1, 0), ("lshift", 1, -1), ("pow", 9, 10**9), ("add", None, 1)])
def test_what_would_raise_or_take_long_is_left_for_run_time(operation):
    assert not after(fold_constants, on_constants(*operation)).outputs[0].is_constant


def test_equal_constants_are_pooled():
    values = [1, 1, 1.0, True, 1.0]
    nodes = " ".join(f"%{k} = prim::Constant[value={value}]()" for k, value in enumerate(values))
    outputs = after(fold_constants, f"graph(): {nodes} return (%0, %1, %2, %3, %4)").outputs
    assert [outputs.index(value) for value in outputs] == [0, 0, 2, 3, 2]


def test_a_branch_on_a_constant_is_replaced_by_its_arm():
    text = """
        graph(%x):
          %no : bool = prim::Constant[value=False]()
          %y = prim::If(%no) block0(): %a = py::neg(%x) -> (%a) block1(): %b = py::pos(%x) -> (%b)
          return (%y)
    """
    assert kinds(after(fold_constants, text).walk()) == ["py::pos"]


def native(body, results="", sharing=""):
    return f"""
        graph(%x : f64[n]{sharing}, %y : f64[n]{sharing}, %v : f64, %i : i64, %j : i64, %c : b8):
          %span : Span = prim::Span(%i, %j)
          {body}
          return ({results})
    """


STORE_X, STORE_Y = "array::store(%x, %v, %j)", "array::store(%y, %v, %j)"
THROUGH_A_VIEW = "%w : f64[?] = array::view[axes=((0,),)](%x, %i, %j, %j) array::store(%w, %v, %j)"


@pytest.mark.parametrize(
    ("between", "sharing", "loads"),
    [
        ("", "", 1),
        (STORE_Y, "", 1),
        (STORE_Y, "{shared}", 2),
        (STORE_X, "", 2),
        (THROUGH_A_VIEW, "", 2),
        (f"prim::If(%c) block0(): {STORE_X} -> () block1(): -> ()", "", 2),
        (f"prim::Loop(%span, %c) block0(%k : i64): {STORE_X} -> (%c)", "", 2),
    ],
)
def test_two_loads_are_one_unless_a_write_may_reach_them(between, sharing, loads):
    body = f"%a : f64 = array::load(%x, %i) {between} %b : f64 = array::load(%x, %i)"
    graph = after(eliminate_common_subexpressions, native(body, "%a, %b", sharing))
    assert len(graph.find("array::load")) == loads


def test_a_load_after_a_store_is_the_stored_value():
    graph = after(eliminate_common_subexpressions, native(f"{STORE_X} %a : f64 = array::load(%x, %j)", "%a"))
    assert graph.outputs[0].name == "v"


def test_a_load_in_a_loop_sees_the_write_of_the_iteration_before():
    loop = "prim::Loop(%span, %c) block0(%k : i64): %b : f64 = array::load(%x, %i) array::store(%x, %b, %k) -> (%c)"
    graph = after(eliminate_common_subexpressions, native(f"%a : f64 = array::load(%x, %i) {loop}", "%a"))
    assert len(graph.find("array::load")) == 2


def test_two_allocations_stay_two():
    body = "%a : f64[?] = array::empty(%i) %b : f64[?] = array::empty(%i)"
    assert len(set(after(eliminate_common_subexpressions, native(body, "%a, %b")).outputs)) == 2


@pytest.mark.parametrize(
    ("role", "work", "target", "is_hoisted"),
    [
        ("", "scalar::mul(%v, %v)", "%x", True),
        ("", "scalar::cast(%k)", "%x", False),
        ("", "array::load(%y, %i)", "%x", False),  # the user's loop may not run, and the index may be out of range
        ('[role="map"]', "array::load(%y, %i)", "%x", True),
        ('[role="map"]', "array::load(%y, %i)", "%y", False),
    ],
)
def test_hoisting(role, work, target, is_hoisted):
    body = f"prim::Loop{role}(%span, %c) block0(%k : i64): %a : f64 = {work} array::store({target}, %a, %k) -> (%c)"
    (store,) = after(hoist_invariants, native(body)).find("array::store")
    assert (store.inputs[1].node.parent is None) == is_hoisted


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("%a : f64 = scalar::exp(%v) %b : f64 = scalar::neg(%a)", []),
        ("%a : f64 = array::load(%x, %i)", []),
        ("prim::If(%c) block0(): %a : f64 = scalar::exp(%v) -> () block1(): -> ()", []),
        (STORE_X, ["array::store"]),
        ("%a = py::truediv(%v, %v)", ["py::truediv"]),
        ("prim::Loop(%span, %c) block0(%k : i64): -> (%c)", ["prim::Span", "prim::Loop"]),
    ],
)
def test_only_what_writes_raises_or_may_not_end_outlives_its_uses(body, kept):
    assert kinds(after(remove_dead_code, native(body)).walk()) == kept


def test_a_loop_variable_that_feeds_only_itself_goes():
    body = "%z : f64 = prim::Loop(%span, %c, %v) block0(%k : i64, %a : f64): %b : f64 = scalar::exp(%a) -> (%c, %b)"
    graph = after(remove_dead_code, native(body))
    assert not graph.find("scalar::exp")
    assert not graph.find("prim::Loop")[0].outputs
