"""Checks the bounds of `function_bounds` against the real library."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import param

from caraway.language import classads
from caraway.language.expression_guards.costs import Budget
from caraway.language.expression_guards.function_bounds import BOUNDS
from caraway.language.expression_guards.limits import ExpressionError
from caraway.language.values import ERROR, quote

# Long enough that a value's growth is not hidden by the fixed allowance for each token
AD = {
    "quotes": quote('"\\' * 400),
    "controls": quote("\1\n" * 20),
    "accents": quote("\xe9" * 800),
    "commas": quote("," * 800),
    "ticks": quote("' " * 400),
    "letters": quote("a" * 300),
    "variables": quote("a=" + "' " * 400),
    "items": "{ quotes, accents, ticks, 0.1, { commas } }",
    "records": "{ [], [], [], [], [], [], [], [], { [], [] } }",
    "deep": "{" * 30 + ",".join(["{}"] * 30) + "}" * 30,
}
LITERALS = ["0", "-1", "1e-300", "2", "9223372036854775807", "true", "undefined", "error", "{}", "[]"]
STRINGS = [
    "",
    ",",
    "|",
    "a",
    ".",
    "(.)",
    "(?=(.*)).",
    "a\\K",
    "\\0\\0\\1",
    "g",
    "<",
    "%c" * 40,
    "%999Y",
    "\xe9",
]
OPERATORS = ["+", "-", "*", "/", "%", "<", "==", "=?=", "&&", "||", "?:", "&", "|", "^", "<<", ">>>"]
LEAVES = [*AD, *LITERALS, *map(quote, STRINGS)]


def formed(form, *parts):
    return st.builds(form.format, *parts)


def listed(inner):
    return st.lists(inner, max_size=4).map(", ".join)


def larger(inner):
    return st.one_of(
        formed("{}({})", st.sampled_from(sorted(BOUNDS)), listed(inner)),
        formed(
            "{}({})", st.sampled_from(["string", "split", "join", "replaceall", "listToArgs"]), listed(inner)
        ),
        formed("({} {} {})", inner, st.sampled_from(OPERATORS), inner),
        formed("({} ? {} : {})", inner, inner, inner),
        formed("{{ {} }}", listed(inner)),
        formed("[ field = {} ]", inner),
        formed("({})[{}]", inner, inner),
        formed("({}).{}", inner, st.sampled_from(["field", *AD])),
    )


def is_within_its_bound(text):
    """None if it is refused, and so never evaluated."""
    try:
        classads.check(text, AD)
    except ExpressionError:
        return None
    length = classads.evaluate(f"size(string({text}))", AD)
    return type(length) is not int or length <= Budget(AD).check(text).size.as_text


@settings(
    derandomize=True, max_examples=400, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
@given(st.recursive(st.sampled_from(LEAVES), larger, max_leaves=8))
def test_no_generated_expression_is_larger_than_its_bound(text):
    assert is_within_its_bound(text) is not False


def test_no_function_of_one_argument_gives_more_than_its_bound():
    verdicts = {(call := f"{name}({leaf})"): is_within_its_bound(call) for name in BOUNDS for leaf in AD}
    assert [call for call, verdict in verdicts.items() if not verdict] == []


@pytest.mark.parametrize("text", [
    'string(split(string(split(quotes, "|")), "|"))',
    'split(commas, ",")',
    'join(letters, split(substr(commas, 0, 100), ","))',
    'join(letters, 1, 2, 3, 4, 5, 6, 7, 8)',
    'join("-", { split(accents), split(quotes) })',
    'listToArgs(split(ticks, "|"))',
    'listToArgs(split(commas, ","))',
    'replaceall(".", letters, "0123456789")',
    r'replaceall("(?=(.*)).", letters, "\\1\\1\\1")',
    r'replace("(?=(.*)).", letters, "\\1\\1\\1", "G")',
    r'regexps("(.*)", letters, "\\1\\1\\1\\1\\1\\1\\1\\1")',
    'formatTime(0, "%999Y")',
    "{ [], [] }[0].accents",
])  # fmt: skip
def test_the_worst_case_of_each_growing_function_is_within_its_bound(text):
    assert classads.evaluate(text, AD) != ERROR
    assert is_within_its_bound(text)


@pytest.mark.parametrize("step", [
    'string(split({0}, "|"))',
    'strcat(splitUserName({0}))',
    'toUpper(splitSlotName({0}))',
    'string(argsToList({0}))',
    'listToArgs({{ {0} }})',
    'mergeEnvironment({0})',
    'envV1ToV2({0})',
    "string({{ [] }}.{0})",
    "join({{ [], [], [] }}.{0})",
    r"strcat(MY.'\101{1}', MY.'\101{1}', size({0}))",
    "strcat(TARGET.TARGET.{0}, TARGET.TARGET.{0})",
])  # fmt: skip
def test_a_value_cannot_grow_from_attribute_to_attribute(step):
    ad = {"A0": quote('"x')} | {f"A{n + 1}": step.format(f"A{n}", n) for n in range(34)}
    with pytest.raises(ExpressionError):
        classads.check_ad(ad)


@pytest.mark.parametrize(("text", "cause"), [
    param('split("a b").field', "selects a field", id="a field of a split string"),
    param('toplevel.LEFT["Secret"]', "only from MY or TARGET", id="the whole ad of a match"),
    param('[rows = { 1 }]["rows"][0]', "Record.Field", id="a list under a subscript"),
    param("strcta(1)", r"strcta\(\) is not supported; the nearest function is strcat\(\)", id="unknown"),
    param(r"'ev\141l'(1)", "is not supported", id="a function's name in escapes"),
    param('string(split(' * 20 + '"x"' + ', "|"))' * 20, "could build a value", id="escaping"),
    param(r'replaceall("(?<=\\Ka)", "aaa", "-")', r"may not use \\K", id="a match that ends too soon"),
    param('regexp("(*LIMIT_MATCH=999999999)a", "a")', "limits of its own", id="a pattern's own limit"),
    param(f'split("{"a" * 50_000}", "{"b" * 50_000}")', "searches", id="a long search"),
])  # fmt: skip
def test_an_expression_with_no_known_bound_is_refused_with_the_cause(text, cause):
    with pytest.raises(ExpressionError, match=cause):
        classads.check(text)


def test_references_and_brackets_cannot_together_exhaust_the_stack():
    with pytest.raises(ExpressionError, match="nest"):
        classads.check_ad({f"A{n}": "(" * 45 + f"A{n + 1}" + ")" * 45 for n in range(45)})


@pytest.mark.parametrize("text", [
    r'replaceall(strcat("(?<=\\", "Ka)"), "aaa", "-")',
    'regexp(strcat("(*LIMIT", "_MATCH=999999999)a"), "a")',
])  # fmt: skip
def test_a_computed_pattern_cannot_do_what_a_written_one_may_not(text):
    classads.check(text)
    assert classads.evaluate(text) == ERROR


@pytest.mark.parametrize("name", ["LEFT", "MY.LEFT", "MY.ad", "TARGET.other", "[].LEFT", "MY.lCtx.ad"])
def test_a_match_offers_no_way_to_read_an_attribute_by_a_computed_name(name):
    assert classads.evaluate(f'{name}["Secret"]', {"secret": "1"}, {}) is None


def test_an_attribute_may_have_a_name_that_the_library_uses_in_a_match():
    assert classads.evaluate("Left + Other", {"left": "1"}, {"other": "2"}) == 3


def test_two_ads_that_are_past_the_limits_only_together_are_not_evaluated():
    job = {"long": quote("a" * 900_000)}
    slot = {"twice": "strcat(TARGET.Long, TARGET.Long)"}
    value = classads.evaluate(f"size(strcat({', '.join(['TARGET.Twice'] * 100)}))", job, slot)
    assert "could build a value" in value.cause


@pytest.mark.parametrize(("text", "expected"), [
    ('split(split(splitUserName(User)[1], ".")[0], "-")[1]', "lab"),
    ('replaceall(" ", replaceall("/", replaceall("@", User, " "), "_"), "_")', "ada_bio-lab.example"),
    ('join(",", split(toUpper(strcat(User, " ", Sites))))', "ADA@BIO-LAB.EXAMPLE,NORTH,SOUTH"),
    (r'regexps("^(.*)@(.*)$", User, "\\2/\\1")', "bio-lab.example/ada"),
    ("{ [ site = [ rows = { 4, 5 } ] ] }[0].site.rows[1]", 5),
    ('[north = 1; south = 2][split(Sites)[1]]', 2),
    ('regexp("(*UTF)^.$", "\xe9")', True),
])  # fmt: skip
def test_everyday_uses_of_growing_functions_are_allowed(text, expected):
    ad = {"user": '"ada@bio-lab.example"', "sites": '"north, south"'}
    classads.check(text, ad)
    assert classads.evaluate(text, ad) == expected
