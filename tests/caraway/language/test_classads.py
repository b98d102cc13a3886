import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import param

from caraway.language import classads
from caraway.language.expression_guards.limits import MAX_TERMS, ExpressionError
from caraway.language.values import ERROR, Expr, constant, literal

JOB = {"crop": '"winter rye"', "plot": "2", "area": "Plot * 2.5", "trees": '{ "ash", "elm" }'}


@pytest.mark.parametrize(("text", "expected"), [
    param("AREA + 1", 6.0, id="references in any letter case"),
    param("Absent > 3", None, id="undefined"),
    param("Crop * 2", ERROR, id="error"),
    param("Trees", Expr('{ "ash","elm" }'), id="list"),
    param("[a = Plot; b = 1].a", 2, id="record"),
    param('regexp("^WINTER", Crop, "i")', True, id="pattern"),
    param('replaceall(strcat("r", "."), Crop, "_")', "winte__e", id="pattern that is computed"),
    param('regexp("(a+)+$", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab")', ERROR, id="hopeless pattern"),
    param(r'"\377"', ERROR, id="bytes that are not text"),
])  # fmt: skip
def test_an_expression_that_is_allowed_evaluates_to_its_value(text, expected):
    classads.check(text, JOB)
    assert classads.evaluate(text, JOB) == expected


def test_bare_names_are_looked_up_in_the_own_ad_and_then_in_the_target():
    assert classads.evaluate("Plot + Cpus + TARGET.Plot", JOB, {"cpus": "10", "plot": "100"}) == 112
    assert classads.evaluate("MY.Cpus", JOB, {"cpus": "10"}) is None
    assert classads.evaluate("TARGET.Start", JOB, {"start": "Plot == 2"}) is True


def test_current_time_is_the_clock_unless_the_ad_sets_it():
    assert classads.evaluate("CurrentTime - time() <= 0 && CurrentTime > 1000000000") is True
    assert classads.evaluate("CurrentTime + 1", {"currenttime": "5"}) == 6


@pytest.mark.parametrize(("text", "cause"), [
    param("1 +", "does not parse", id="unfinished"),
    param("", "does not parse", id="empty"),
    param("(Memory > 1", "never closed", id="bracket"),
    param("Memory = 1", "write ==", id="assignment"),
    param("a; Owner = 2", "out of place", id="second attribute"),
    param("1 ] [ a = 2", "closes nothing", id="second ad"),
    param("Crop == \u201crye\u201d", "curly quote", id="curly quotes"),
    param("+".join(["1"] * 200_000), "terms", id="long sum"),
    param("!" * 3990 + "1", "chains too many", id="long chain of operators"),
    param("(" * 500 + "1" + ")" * 500, "nest", id="deep brackets"),
    param('replaceall("a", ' * 9 + '"aaaaaaaaaa"' + ', "aaaaaaaaaa")' * 9, "too much", id="replacements"),
    param(f'replaceall("a", "{"a" * 2000}", "{"b" * 2000}")', "characters", id="one replacement"),
    param("[a = strcat(b, b); b = strcat(c, c); c = 1].a", "record", id="doubling in a record"),
    param('eval("Secret")', "eval", id="eval"),
    param('MY["Secret"]', "dot", id="computed name"),
    param(" || ".join(['regexp("a", "b")'] * 101), "patterns", id="many patterns"),
])  # fmt: skip
def test_a_faulty_or_costly_expression_is_refused_with_the_cause(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        classads.check(text)


@pytest.mark.parametrize(("ad", "cause"), [
    param({f"A{n + 1}": f"strcat(A{n}, A{n})" for n in range(30)}, "written out", id="doubling"),
    param({"A": "B + 1", "B": "a"}, "itself", id="loop"),
    param({f"A{n}": f"A{n + 1}" for n in range(2000)}, "nest", id="long chain"),
    param({"two words": "1"}, "name", id="name"),
])  # fmt: skip
def test_an_ad_whose_attributes_are_faulty_together_is_refused_with_the_cause(ad, cause):
    with pytest.raises(ExpressionError, match=cause):
        classads.check_ad(ad)


def test_the_longest_sum_that_is_allowed_meets_the_librarys_own_depth_limit_and_does_no_harm():
    text = "1 + " * (MAX_TERMS // 2 - 2) + "1"
    classads.check(text)
    assert classads.evaluate(text) == ERROR
    assert classads.evaluate("1 + " * 299 + "1") == 300


@settings(derandomize=True, max_examples=200, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.integers(-(10**17), 10**17))
def test_a_literal_reads_back_the_same_with_and_without_the_library(value):
    text = literal(value)
    assert classads.Scope({}).evaluate(text) == value
    assert constant(text) in (value, Expr(text))


@pytest.mark.parametrize("target", [None, {"cores": "9"}])
def test_my_means_the_own_ad_with_a_target_or_without(target):
    ad = {"cores": "2", "memory": "my.Cores * 100"}
    assert classads.evaluate("MY.Memory + MY.Cores", ad, target) == 202


def test_the_functions_that_htcondor_adds_to_the_library_are_there_in_a_fresh_process():
    text = 'stringListMember("b", "a,b") && split("a b")[1] == splitUserName("b@c")[0]'
    code = "import os; from caraway.language import classads; "
    code += f"print(classads.evaluate({text!r}), os.environ['CONDOR_CONFIG'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env={"CONDOR_CONFIG": "/absent"}, text=True
    )
    assert printed == "True /absent\n"
