"""Editing an attribute that has a unit or a range, in each of the ways."""

import html

import pytest

from tests.support.fake_pool import SLEEPER

EDIT = "/jobs/actions/edit/?id=1.0&id=1.1"
ACCEPTED = [
    ("RequestMemory", "4GB", 4096, "4096 (4 GB)"),
    ("requestmemory", "1.5 g", 1536, "1536 (1.5 GB)"),
    ("RequestMemory", "100 * 3", 300, "300 (300 MB)"),
    ("RequestDisk", "2 MB", 2048, "2048 (2 MB)"),
    ("RequestDisk", "100", 100, "100 (100 KB)"),
    ("MaxTransferOutputMB", "-1", -1, "-1"),
    ("AllowedJobDuration", "7200", 7200, "7200 (2 h)"),
    ("AllowedJobDuration", "undefined", None, "undefined"),
    ("JobPrio", "-5", -5, "-5"),
    ("Offset", "-5", -5, "-5"),
]
AS_IN_HTCONDOR = [
    ("RequestMemory", "0"),
    ("RequestMemory", "1e3"),
    ("AllowedJobDuration", "UNDEFINED"),
    ("RequestMemory", "ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 100)"),
    ("RequestMemory", "TARGET.Memory - 100"),
    ("RequestMemory", "quantize(100, {128})"),
    ("RequestDisk", "DiskUsage"),
    ("RequestCpus", "0"),
    ("RequestGPUs", "0"),
    ("RequestGPUs", "Undefined"),
    ("GPUsMinCapability", "7.5"),
    ("DeferralTime", "time() + 60"),
    ("DeferralTime", "CurrentTime + 60"),
    ("MaxJobRetirementTime", "0"),
    ("JobLeaseDuration", "0"),
    ("JobPrio", "-2147483648"),
]
REFUSED = [
    ("RequestMemory", "-5", "cannot be negative"),
    ("RequestMemory", "-5GB", "cannot be negative"),
    ("RequestMemory", "2 - 7", "cannot be negative"),
    ("RequestMemory", "4 gigs", "unit is K, M, G or T"),
    ("RequestMemory", '"4GB"', "must be a number"),
    ("RequestMemory", "999999999999P", "too large"),
    ("RequestDisk", "-1", "cannot be negative"),
    ("RequestCpus", "-1", "cannot be negative"),
    ("RequestCpus", "4 cores", "with no unit"),
    ("RequestGPUs", "-1", "cannot be negative"),
    ("AllowedJobDuration", "-60", "cannot be negative"),
    ("AllowedJobDuration", "2h", "number of seconds"),
    ("JobLeaseDuration", '"long"', "must be a number"),
    ("JobMaxRetries", "-1", "cannot be negative"),
    ("JobPrio", "3000000000", "whole number from"),
]


@pytest.fixture
def check(grid, ada):
    """What the dialog says as a value is typed."""
    grid.submit(f"{SLEEPER}+Need = 200\nrequest_memory = Need\nhold = true\nqueue 3")

    def typed(name, value, query="?id=1.0"):
        return html.unescape(ada.post(f"/jobs/check-attribute/{query}", {"name": name, "value": value}).text)

    return typed


def test_a_value_is_shown_with_its_unit_and_stored_without(grid, ada, api, check):
    for name, text, stored, shown in ACCEPTED:
        assert f"<code>{shown}</code>" in check(name, text)
        assert "Changed 2 jobs." in ada.post(EDIT, {"name": name, "value": text, "total": 2}).text
        api.ok("POST", "/jobs/1.2/edit", {"attributes": {name: text}})
        assert [grid.value(label, name) for label in ("1.0", "1.1", "1.2")] == [stored] * 3


def test_what_htcondor_could_run_is_taken(api, check):
    for name, text in AS_IN_HTCONDOR:
        assert "error-text" not in check(name, text), text
        api.ok("POST", "/jobs/1.2/edit", {"attributes": {name: text}})


def test_a_value_out_of_range_is_refused_as_it_is_typed_and_as_it_is_sent(grid, ada, api, check):
    for name, text, cause in REFUSED:
        assert cause in check(name, text)
        assert cause in check(name, text, query="")
        assert ada.post(EDIT, {"name": name, "value": text, "total": 2}).status_code == 400
        assert cause in api.refused(400, "POST", "/jobs/1.2/edit", {"attributes": {name: text}})
    assert grid.value("1.0", "RequestMemory") == 200


def test_the_dialog_foresees_what_only_the_whole_job_shows(check):
    assert "cannot be negative" in check("Need", "-5")
    assert "whole number" in check("RequestGPUs", "0.5", query="")


@pytest.mark.parametrize(("largest", "words"), [(300, 'value="300"'), (200, "offers more than 200")])
def test_the_memory_that_is_suggested_keeps_to_the_largest_machine(grid, ada, check, largest, words):
    grid.join(memory_mb=largest)
    assert words in ada.get("/jobs/actions/more-memory/?id=1.0").text


def test_the_memory_that_is_suggested_leaves_out_the_interactive_room(grid, ada, check):
    grid.join(cpus=4, memory_mb=500)
    grid.configure("INTERACTIVE_ROOM = cpus=1, memory=200M")
    assert 'value="300"' in ada.get("/jobs/actions/more-memory/?id=1.0").text


def test_more_memory_takes_a_unit_and_must_be_above_zero(grid, ada, check):
    address = "/jobs/actions/more-memory/?id=1.0"
    for memory in ("-5", "0", "0GB", "lots"):
        assert ada.post(address, {"memory": memory, "total": 1}).status_code == 400
    ada.post(address, {"memory": "2 GB", "total": 1})
    assert grid.value("1.0", "RequestMemory") == 2048


@pytest.mark.parametrize(("field", "value", "cause"), [
    ("memory", "-5", "cannot be negative"),
    ("disk", "-5 GB", "cannot be negative"),
    ("cpus", "-1", "greater than or equal to 1"),
])  # fmt: skip
def test_the_submit_form_refuses_a_negative_amount(ada, field, value, cause):
    assert cause in ada.post("/submit/queue/", {"mode": "form", "command": "/bin/true", field: value}).text
