"""Files as word processors, web pages and older editors leave them."""

import os

import pytest

from caraway.errors import BadInput
from caraway.language.config import reader
from caraway.language.dag.local import gather
from caraway.language.dag.workflow import Options
from caraway.language.submit import LocalSide, parse
from caraway.language.text_files import read_text
from scheduler.config.export import all_knobs
from tests.caraway.language.dag.test_reader import nodes, read


@pytest.mark.parametrize(("line", "cause"), [
    ("JOB\xa0b b.sub", 'After "JOB", the line holds a no-break space (U+00A0)'),
    ("JOB b b.sub\xa0", "no-break space"),
    ("JOB b\u200b b.sub", 'After "JOB b", the line holds a zero-width space (U+200B)'),
    ("\ufeffJOB b b.sub", "At its start, the line holds a zero-width no-break space"),
    ('VARS a x="1"\u202fy="2"', "narrow no-break space"),
    ("PRIORITY a \u20135", "an en dash"),
])  # fmt: skip
def test_a_lookalike_in_a_dag_file_is_named_with_its_line(line, cause):
    with pytest.raises(BadInput) as refused:
        read(f"JOB a a.sub\n{line}")
    assert cause in refused.value.cause
    assert refused.value.line == 2


def test_a_dag_may_hold_any_space_in_a_quoted_value_or_a_comment():
    assert nodes('# a\xa0note\nJOB a a.sub\nVARS a x="5\xa0km"')["a"].work.prepended == {"x": "5\xa0km"}


@pytest.mark.parametrize(("line", "cause"), [
    ("NUM_CPUS\u200b = 2", "zero-width space"),
    ("NUM_CPUS = 2\u200b", "zero-width space"),
    ("MEMORY = 1\xa0000", "no-break space"),
    ("START = true &&\xa0true", "no-break space"),
    ("UID_DOMAIN = lab.example\u200b", "zero-width space"),
    ("GROUP_NAMES = physics\u200b", "zero-width space"),
    ("use\u200b FEATURE : StaticSlots", "zero-width space"),
    ("MAX_JOBS_PER_OWNER = \u20131", "en dash"),
    ("UID_DOMAIN = \u201clab.example\u201d", "the value of UID_DOMAIN holds a curly quote"),
    ('Site = "north\u201d', "curly quote"),
    ("Site = \u2018north\u2019", "curly quote"),
    ('JOB_DEFAULT_REQUESTMEMORY = "2GB"', "must come to a number"),
])  # fmt: skip
def test_a_lookalike_in_the_configuration_is_named_with_its_line(grid, line, cause):
    with pytest.raises(BadInput) as refused:
        grid.configure(f"# settings\n{line}")
    assert cause in refused.value.cause
    assert refused.value.line == 2


def test_a_lookalike_in_a_tags_settings_is_named(grid):
    with pytest.raises(BadInput, match="curly quote"):
        grid.configure("TAG_NAMES = big\nTAG_SETTINGS_big = FILESYSTEM_DOMAIN = \u201clab\u201d")


def test_a_setting_may_hold_an_apostrophe_and_quoted_prose(grid):
    grid.configure('Lab = Ada\u2019s lab\nMotto = "\u201cfair\u201d\xa0shares"')
    assert all_knobs()["Lab"] == "Ada\u2019s lab"


@pytest.mark.parametrize(("line", "cause"), [
    ("\u200barguments = a", "zero-width space"),
    ("output = out.txt\u200b", "the value of output holds a zero-width space"),
    ("queue\u200b 2", "zero-width space"),
    ("queue 2 # twice", "A comment needs a line of its own"),
])  # fmt: skip
def test_a_lookalike_in_a_submit_file_is_named(line, cause):
    with pytest.raises(BadInput, match=cause):
        parse(f"executable = a\n{line}\nqueue")


def test_a_latin_1_byte_in_a_comment_harms_no_kind_of_file(tmp_path):
    (tmp_path / "a.sub").write_bytes(b"# Ren\xe9e\r\nexecutable = a\r\n  # \xb5m\r\nqueue 2\r\n")
    (tmp_path / "a.dag").write_bytes(b"# Ren\xe9e\n// \xb5m\nJOB a a.sub\n")
    (tmp_path / "config").write_bytes(b"# Ren\xe9e\nNUM_CPUS = 2\n")
    assert parse(read_text("a.sub", str(tmp_path))).count == 2
    assert [node.name for node in gather(["a.dag"], str(tmp_path), Options())[1].nodes] == ["a"]
    assert reader.parse_file(tmp_path / "config").texts == {"NUM_CPUS": "2"}


@pytest.mark.parametrize(("content", "line"), [
    (b"# Ren\xe9e\narguments = caf\xe9\n", "include : file"),
    (b"a\n#caf\xe9\n", "queue from file"),
])  # fmt: skip
def test_a_latin_1_byte_that_a_job_would_get_is_refused_with_its_line(tmp_path, content, line):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(BadInput, match="line 2 of file: This is not UTF-8"):
        parse(f"executable = a\n{line}", local=LocalSide(str(tmp_path), {}))


def test_a_matching_file_whose_name_is_not_utf_8_is_named(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.csv")).touch()
    with pytest.raises(BadInput) as refused:
        parse("executable = a\nqueue matching *.csv", local=LocalSide(str(tmp_path), {}))
    assert str(refused.value) == r"line 2: The name of the file caf\xe9.csv is not UTF-8. Rename the file."
