import pytest
from pytest import param

from benchmarks.differential.fuzz import damaged, is_accepted
from caraway.errors import BadInput
from caraway.language.submit import Context, Description, expand, parse

DOUBLING = "a0 = xx\n" + "".join(f"a{n + 1} = $(a{n})$(a{n})\n" for n in range(35))


@pytest.mark.parametrize(("text", "line", "cause"), [
    ("nonsense", 2, "Expected name = value"),
    ("a b = 1", 2, "Expected name = value"),
    ("x = 1\narguments = a \"b c\"", 3, "double quote"),
    ("arguments = \u201ca b\u201d", 2, "curly quote"),
    ("transfer_executable = true\nshould_transfer_files = no", 2, "contradicts"),
    ("requirements = OpSys == \u201cLINUX\u201d", 2, "curly quote"),
    ("+Site = \u201cnorth\u201d", 2, "curly quote"),
    ("requirements = Memory = 1", 2, "write =="),
    ("request_memory = 1,5G", 2, "request_memory = 1,5G"),
    ("request_cpus = -1", 2, "negative"),
    ("hold = perhaps", 2, "true or false"),
    ("kill_sig = SIGNOPE", 2, "no such signal"),
    ("cron_month = 13", 2, "from 1 to 12"),
    ("concurrency_limits = a..b", 2, "name or set.name"),
    ("concurrency_limits = a-b\nuniverse = grid\ngrid_resource = condor ap cm", 2, "HTCondor's limits"),
    (f"concurrency_limits = {'a' * 201}", 2, "at most 200 characters"),
    (f"concurrency_limits = a:{'9' * 16}", 2, "followed by :weight"),
    ("universe = java", 2, "java universe is not supported"),
    ("noop_job = true", 2, "jobs that complete without running are not supported"),
    ("transfer_output_files = https://example.org/a", 2, "URL"),
    ("should_transfer_files = NO\ntransfer_output_files = \"\"", 3, "should_transfer_files = NO"),
    ('+Owner = "eve"', 2, "belongs to the user who submits"),
    ("executable = absent.sh", 2, "absent.sh does not exist"),
    ("executable = data", 2, "is a folder"),
    ("initialdir = absent", 2, "no such directory"),
    ("log = absent/log", 2, "no such directory"),
    ("include : absent", 2, "Cannot read absent"),
    ("error : stop here", 2, "stop here"),
    ("if true", 2, "has no `endif`"),
    ("else", 2, "no `if` before it"),
    ("if true\nelse: note\nendif", 3, "else"),
    ("x @=end", 2, "never closed"),
    ("queue in (a", 2, "never closed"),
    ("queue from false |", 2, "failed with status 1"),
    ("queue -1", 2, "negative"),
    ("queue in [::0] (a)", 2, "step"),
    ("arguments = $CHOICE(Process, a, b)\nqueue 3", 2, "no item 2"),
    ("arguments = $INT(1,%\u0663d)", 2, "printf format"),
    ("a = $(b)\nb = $(a)\narguments = $(a)", 4, "loop: a -> b -> a"),
    ("queue 2000001", 2, "limit for one cluster is 2,000,000"),
    ("queue 1500000 in (a b)", 2, "limit for one cluster"),
    ("x = a\0b", 2, "NUL"),
    param(f"{DOUBLING}arguments = $(a35)", 38, "more than 1,000,000 characters", id="doubling macros"),
    param("x = xx\n" + "x = $(x)$(x)\n" * 40, 21, "longer than 1,000,000", id="a macro that doubles itself"),
    param("arguments = " + "$(" * 1000, 2, "nest more than 40", id="deep macros"),
    param("if true\n" * 1000, 42, "nests more than 40", id="deep conditions"),
    param("rank = " + "1+" * 200_000 + "1", 2, "terms", id="a long sum"),
    param("queue " + "(" * 100_000, 2, "expected a count", id="a deep count"),
    param("x = " + "a" * 9_000_000, 2, "line is longer", id="a long line"),
    param("\n" * 6_000_000, None, "more than 5,000,000 lines", id="many lines"),
    param(f"queue\narguments = {'a' * 10_000}\nqueue 1000000", None, "differs between", id="large jobs"),
    param(f"arguments = {'a' * 500_000}" + "\nqueue" * 1000, None, "too many queue", id="large statements"),
])  # fmt: skip
def test_a_fault_is_refused_with_its_line_and_cause(submitter, text, line, cause):
    refusal = submitter.refusal(f"{text}\nqueue")
    assert cause in refusal.cause
    assert refusal.line == line


@pytest.mark.parametrize(("content", "text", "cause"), [
    (b"#!/bin/sh\r\n", "executable = file", "CRLF"),
    (b"\xef\xbb\xbf#!/bin/sh\n", "executable = file", "byte-order mark"),
    (b"include : ./file\n", "include : file", "loop"),
    ("a\nb\n".encode("utf-16"), "queue from file", "UTF-8"),
    (b"a;b\n1;2\n", "queue from table file", "with commas between them. It is: a;b"),
    (b"Trees,\na,b\n1,2\n", "queue from table file", "must name each of its columns"),
    (b"Trees\na,b\n1,2\n", "queue from table file", "must name each of its columns"),
    (b"a\ncaf\xe9\n", "queue from file", "line 2 of file"),
])  # fmt: skip
def test_a_faulty_file_is_refused_with_its_cause(submitter, content, text, cause):
    (submitter.folder / "file").write_bytes(content)
    assert cause in str(submitter.refusal(f"{text}\nqueue"))


@pytest.mark.parametrize(("text", "warning"), [
    ("reqest_memory = 1G\nqueue", "Did you mean request_memory?"),
    ("request_cpu = 2\nqueue", "Did you mean request_cpus?"),
    ("next_job_start_delay = 5\nqueue", "next_job_start_delay is not supported"),
    ("email_attributes = RemoteHost\nqueue", "email_attributes is not supported"),
    ("colour = red\nqueue", "'colour = red' was unused"),
    ("manifest = true\nqueue", "manifest is not supported"),
    ("machine_count = 1\nqueue", "machine_count is not supported"),
    ("arguments = it\u2019s\nqueue", "curly quote"),
    ("queue\noutput = o", "after the last queue statement"),
])  # fmt: skip
def test_a_doubtful_line_is_queued_with_one_warning(submitter, text, warning):
    (only,) = submitter.expand(text).warnings
    assert warning in only


@pytest.mark.parametrize(("text", "name"), [
    ("include : /etc/passwd\nqueue", "include"),
    ("arguments = $ENV(HOME)\nqueue", r"\$ENV"),
    ("arguments = $(Item)\nqueue in ($ENV(HOME))", r"\$ENV"),
    ("getenv = true\nqueue", "getenv"),
    ("queue from /etc/passwd", "queue from a file"),
    ("queue from id |", "queue from a command"),
    ("queue matching /*", "queue matching"),
    ("", "no queue statement"),
])  # fmt: skip
def test_the_server_refuses_by_name_what_needs_the_submitter(text, name):
    with pytest.raises(BadInput, match=name):
        list(expand(parse(f"executable = /bin/true\n{text}"), Context(1, "ada", 0)).jobs)


@pytest.mark.parametrize("change", [
    {"statements": 1}, {"statements": [[[], -1, [], None, 0, 1]]}, {"directory": "here"}, {"file": "\0"},
    {"statements": [[[], 10**9, [], None, 0, 1]]}, {"sizes": {"a": -1}}, {"seed": None},
])  # fmt: skip
def test_a_malformed_parsed_description_is_refused(submitter, change):
    with pytest.raises(BadInput):
        Description.from_json(submitter.parse("queue").to_json() | change)


def test_damaged_text_gives_valid_ads_or_a_refusal(submitter):
    accepted = sum(is_accepted(damaged(seed), submitter.folder) for seed in range(600))
    assert 60 < accepted < 540
