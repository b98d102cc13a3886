import pytest

from caraway.errors import BadInput
from caraway.language.config.macros import Macros
from caraway.language.config.reader import format_knob, parse_file, parse_text


def value(text, name="A", earlier=None):
    return Macros(parse_text(text, earlier).texts).value(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("a=1\nA = 2", "2", id="the last value wins in any letter case"),
        pytest.param("A = $(B)\nB = late", "late", id="macros wait until they are read"),
        pytest.param("A = x\nA = $(A) y\nA = $(a) z", "x y z", id="a knob that names itself appends"),
        pytest.param("A = $(A:first) y", "first y", id="a knob that names itself may give a default"),
        pytest.param("A = $(B:$(C:f(1)))", "f(1)", id="defaults nest"),
        pytest.param("A = [$(B)]", "[]", id="an unknown macro is empty"),
        pytest.param("N = B\nB = 3\nA = $($(N))", "3", id="a macro may name a macro"),
        pytest.param("A = $$(Memory) $(DOLLAR)5", "$$(Memory) $5", id="dollars can stay"),
        pytest.param("B = 7 / 2.0\nA = $INT(B) $REAL(B) $INT(B,%03d)", "3 3.5 003", id="arithmetic"),
        pytest.param("A = x \\\n  # note\n  y", "x y", id="continued lines skip comments"),
        pytest.param("A = x # kept", "x # kept", id="a hash inside a value is part of it"),
        pytest.param("A @=end\n one\n two\n@end\n", "one\n two", id="block"),
        pytest.param("\ufeff[site]\r\nA = x \\ \r\n y\r\n", "x y", id="saved on Windows"),
        pytest.param("if defined B\nA = 1\nelif 2 > 1\nA = 2\nelse\nA = 3\nendif", "2", id="elif"),
        pytest.param("if no\nA = 1\nelse if version = 25\nA = 2\nendif", "2", id="else if"),
        pytest.param("if.b = 1\nelse = 2\nA = $(if.b)$(else)", "12", id="a name may begin as a keyword"),
        pytest.param("IF ! defined B\nA = 1\nENDIF", "1", id="not defined"),
        pytest.param("if version >= 8.9\nA = 1\nendif", "1", id="version"),
        pytest.param("if $(B)\nA = 1\nelse\nA = 2\nendif", "2", id="an empty condition is false"),
        pytest.param(
            "A = 0\nif no\nif yes\nA = 1\nelse\nA = 2\nendif\nendif", "0", id="nested in a false arm"
        ),
        pytest.param("A = 0\nif false\nB @=x\nendif\n@x\nA = 1\nendif", "0", id="block in a false arm"),
        pytest.param("use = 1\nif = 2\nA = $(use)$(if)", "12", id="keywords may name knobs"),
    ],
)
def test_a_knob_has_the_value_that_its_lines_give_it(text, expected):
    assert value(text) == expected


def test_a_knob_appends_to_its_earlier_value():
    assert value("A = $(A) new", earlier={"A": "old"}) == "old new"


def test_templates_expand_and_unknown_ones_are_listed():
    parsed = parse_text("use feature : StaticSlots(2, 3, cpus=1, memory=10%), Ganglia\nuse ROLE:Execute")
    assert parsed.texts == {
        "NUM_SLOTS_TYPE_2": "3",
        "SLOT_TYPE_2": "cpus=1, memory=10%",
        "SLOT_TYPE_2_PARTITIONABLE": "false",
    }
    assert parsed.skipped == ["use feature : Ganglia", "use ROLE : Execute"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A = 1\nNUM_CPUS 4", "line 2: Expected NAME = value"),
        ("\nA @=end\nx", "line 2: This value never ends"),
        ("if true\nA = 1", "line 1: This `if` has no `endif`"),
        ("if no\nelse if\nA = 1\nendif", "line 2: This `else if` has no condition"),
        ("else", "line 1: This `else` has no `if`"),
        ("if true\nelse\nelif true\nendif", "line 3: This `elif` comes after an `else`"),
        ("if Memory > 3\nendif", "neither true nor false"),
        ("include : /etc/passwd", "line 1: `include` works only in a file"),
        ("include command : date", "`include command` is not supported"),
        ("A = $ENV(HOME)", r"line 1: \$ENV\(HOME\) works only in a file"),
        ("A = $(B", "no closing bracket"),
        ("A = $(B)\nB = $(A)", "A -> B -> A"),
        ("A = $INT(B)\nB = blue", "needs a number"),
        ("error : set SITE first", "line 1: set SITE first"),
        ("A = x\n" + "A = $(A)$(A)\n" * 40, "longer than 100,000"),
        ("A = $(M0)\n" + "".join(f"M{n} = $(M{n + 1})$(M{n + 1})x\n" for n in range(30)), "longer than"),
        ("A = " + "$(" * 500 + ")" * 500, "nests more than"),
        ("#" * 1_000_001, "longer than 1,000,000"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(BadInput, match=message):
        value(text)


def test_a_local_file_may_include_others_and_read_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SITE", "north")
    (tmp_path / "main").write_text("A = 1\ninclude : $ENV(SITE).conf\ninclude ifexist : absent\nA = $(A) 3")
    (tmp_path / "north.conf").write_text("A = $(A) $ENV(SITE)")
    assert parse_file(tmp_path / "main").texts == {"A": "1 north 3"}


@pytest.mark.parametrize(
    ("inner", "message"),
    [("\nnonsense", "line 2 of .*inner: Expected"), ("include : main", "includes itself")],
)
def test_a_fault_in_an_included_file_names_that_file(tmp_path, inner, message):
    (tmp_path / "main").write_text("include : inner")
    (tmp_path / "inner").write_text(inner)
    with pytest.raises(BadInput, match=message):
        parse_file(tmp_path / "main")


@pytest.mark.parametrize("text", ["", "plain", "two\nlines", "ends in \\", "one\n@end\ntwo"])
def test_a_written_knob_reads_back(text):
    assert parse_text(format_knob("A", text) + "\nB = 1").texts == {"A": text, "B": "1"}
