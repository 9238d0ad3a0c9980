"""Each pass of the front end: IR text in, structure out."""

import pytest

from nbcompiler.frontend.canonicalise_loops import canonicalise_loops
from nbcompiler.frontend.convert_to_ssa import convert_to_ssa
from nbcompiler.frontend.lower_tuples import lower_tuples
from nbcompiler.frontend.merge_branches import merge_branches
from nbcompiler.frontend.remove_exits import remove_exits
from nbcompiler.interpreter import interpret
from tests.graphs import after, depth, kinds

JUMPS = {"prim::BreakStmt", "prim::ContinueStmt", "prim::ReturnStmt"}


def run(graph, *arguments):
    return interpret(graph, arguments)[0]


def assigning_in(first_arm, second_arm):
    return f"""
        graph(%c, %a, %b):
          prim::If(%c)
            block0(): {first_arm} -> ()
            block1(): {second_arm} -> ()
          %y = prim::Load[name="y"]()
          return (%y)
    """


STORE_A, STORE_B = 'prim::Store[name="y"](%a)', 'prim::Store[name="y"](%b)'


def test_ssa_makes_a_variable_an_output_of_the_branch():
    graph = after(convert_to_ssa, assigning_in(STORE_A, STORE_B))
    assert kinds(graph.walk()) == ["prim::If"]
    assert [run(graph, c, 1, 2) for c in (True, False)] == [1, 2]


def test_ssa_checks_a_variable_that_one_arm_leaves_unbound():
    graph = after(convert_to_ssa, assigning_in(STORE_A, ""))
    assert run(graph, True, 1, 2) == 1
    with pytest.raises(UnboundLocalError, match="'y'"):
        run(graph, False, 1, 2)


def test_ssa_needs_no_check_if_the_other_arm_raises():
    assert not after(convert_to_ssa, assigning_in(STORE_A, "prim::Raise(%b)")).find("py::bound")


def test_ssa_carries_only_what_a_loop_assigns():
    graph = after(
        convert_to_ssa,
        """
        graph(%items, %go, %start, %step):
          prim::Store[name="s"](%start)
          prim::Store[name="k"](%step)
          prim::Loop(%items, %go)
            block0(%item):
              %s = prim::Load[name="s"]()
              %k = prim::Load[name="k"]()
              %s.1 = py::add(%s, %k)
              prim::Store[name="s"](%s.1)
              -> (%go)
          %s.2 = prim::Load[name="s"]()
          return (%s.2)
        """,
    )
    assert [value.hint for value in graph.find("prim::Loop")[0].outputs] == ["s"]
    assert run(graph, range(3), True, 1, 10) == 31


def branching(first_arm, second_arm):
    return f"""
        graph(%c, %x, %error):
          prim::If(%c)
            block0(): {first_arm} -> ()
            block1(): {second_arm} -> ()
          %y = py::neg(%x)
          return (%y)
    """


RETURN, RAISE = "prim::ReturnStmt(%x)", "prim::Raise(%error)"


@pytest.mark.parametrize(
    ("arms", "fate"),
    [
        (("", ""), "kept"),
        ((RAISE, ""), "kept"),
        ((RETURN, ""), "guarded"),
        (("", RETURN), "guarded"),
        ((RETURN, RETURN), "dropped"),
        ((RETURN, RAISE), "dropped"),
        ((RAISE, RAISE), "dropped"),
    ],
)
def test_what_follows_a_branch_depends_on_whether_it_exits(arms, fate):
    graph = after(remove_exits, branching(*arms))
    assert not JUMPS & set(kinds(graph.walk()))
    assert ["guarded" if node.parent else "kept" for node in graph.find("py::neg")] == [fate][: fate != "dropped"]
    for arm, c in zip(arms, (True, False)):
        if arm == RAISE:
            with pytest.raises(KeyError):
                run(graph, c, 3, KeyError)
        else:
            assert run(graph, c, 3, KeyError) == (3 if arm else -3)


def test_a_return_is_carried_out_of_two_loops():
    graph = after(
        remove_exits,
        """
        graph(%rows, %go, %otherwise):
          prim::Loop(%rows, %go)
            block0(%row):
              prim::Loop(%row, %go)
                block0(%item):
                  %found = py::truth(%item)
                  prim::If(%found)
                    block0(): prim::ReturnStmt(%item) -> ()
                    block1(): -> ()
                  -> (%go)
              -> (%go)
          return (%otherwise)
        """,
    )
    assert not JUMPS & set(kinds(graph.walk()))
    assert [run(graph, rows, True, -1) for rows in ([[0], [0, 4, 5], [6]], [[0], []])] == [4, -1]


def test_guards_after_many_exits_are_siblings():
    exit_ = "prim::If(%c) block0(): prim::ReturnStmt(%x) -> () block1(): -> ()\n"
    assert depth(after(remove_exits, f"graph(%c, %x):\n{exit_ * 200} return (%c)"), "prim::If") <= 2


def two_branches(flags):
    return f"""
        graph(%c, %x):
          %yes : bool = prim::Constant[value=True]()
          %no : bool = prim::Constant[value=False]()
          %flag = prim::If(%c) block0(): -> ({flags[0]}) block1(): -> ({flags[1]})
          %y = prim::If(%flag)
            block0(): %a = py::neg(%x) -> (%a)
            block1(): -> (%x)
          return (%y)
    """


@pytest.mark.parametrize(
    ("flags", "branches", "answers"),
    [(("%yes", "%no"), 1, [-2, 2]), (("%no", "%yes"), 1, [2, -2]), (("%yes", "%c"), 2, [-2, 2])],
)
def test_branches_merge_when_the_first_decides_the_second(flags, branches, answers):
    graph = after(merge_branches, two_branches(flags))
    assert len(graph.find("prim::If")) == branches
    assert [run(graph, c, 2) for c in (True, False)] == answers


def test_a_while_loop_gets_its_test_as_its_condition():
    graph = after(
        canonicalise_loops,
        """
        graph(%x, %limit):
          %none = prim::Constant[value=None]()
          %yes : bool = prim::Constant[value=True]()
          %no : bool = prim::Constant[value=False]()
          %last = prim::Loop(%none, %yes, %x)
            block0(%_, %x.1):
              %test = py::lt(%x.1, %limit)
              %again, %x.3 = prim::If(%test)
                block0(): %x.2 = py::add(%x.1, %x.1) -> (%yes, %x.2)
                block1(): -> (%no, %x.1)
              -> (%again, %x.3)
          return (%last)
        """,
    )
    assert kinds(graph.walk()) == ["py::lt", "prim::Loop", "py::add", "py::lt"]
    assert [run(graph, x, 20) for x in (3, 50)] == [24, 50]


def test_a_tuple_that_is_taken_apart_is_bypassed():
    graph = after(
        lower_tuples,
        "graph(%a, %b): %t = prim::TupleConstruct(%b, %a) %c, %d = prim::TupleUnpack(%t) return (%c, %d)",
    )
    assert graph.outputs == graph.inputs[::-1]


def test_unpacking_the_wrong_number_of_items_is_left_to_raise():
    graph = after(lower_tuples, "graph(%a): %t = prim::TupleConstruct(%a) %c, %d = prim::TupleUnpack(%t) return (%c)")
    assert graph.find("prim::TupleUnpack")


def test_a_tuple_that_both_arms_build_is_bypassed():
    graph = after(
        lower_tuples,
        """
        graph(%c, %a, %b):
          %t = prim::If(%c)
            block0(): %u = prim::TupleConstruct(%a, %b) -> (%u)
            block1(): %v = prim::TupleConstruct(%b, %a) -> (%v)
          %first, %second = prim::TupleUnpack(%t)
          return (%second)
        """,
    )
    assert not graph.find("prim::TupleUnpack")
    assert [run(graph, c, 1, 2) for c in (True, False)] == [2, 1]
