"""`$(name:default)`, with the values that HTCondor's condor_submit gives."""

import pytest


@pytest.mark.parametrize(("text", "seen"), [
    ("queue a, opts from (\nx\ny -v\nz,\n)", ["none", "-v", "none"]),
    ("opts = early\nqueue a, opts from (x)", ["none"]),
    ("queue from table (\na,opts\nx,\ny,-v\n)", ["none", "-v"]),
    ("opts =\nqueue", ["none"]),
    ("opts =\nopts = $(opts:first)!\nqueue", ["first!"]),
    ("opts = $(unset)\nqueue", [""]),
])  # fmt: skip
def test_a_macro_that_is_given_no_text_takes_its_default(submitter, text, seen):
    assert submitter.seen(f'+Seen = "$(opts:none)"\n{text}') == seen
