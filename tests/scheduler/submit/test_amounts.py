"""A request that can never be a number would leave its job waiting for ever."""

import pytest

from caraway.errors import CarawayError
from tests.support.fake_pool import SLEEPER

NEVER_NUMBERS = ['"x"', "{1}", "error", "NaN", 'real("NaN")', "1e999", "1 / 0", "[a = 1]", "Label"]
COMMANDS = """request_memory request_disk request_cpus request_gpus +RequestMemory retry_request_memory
    retry_request_memory_max gpus_minimum_memory gpus_minimum_capability allowed_execute_duration"""
HEAD = f'{SLEEPER}+Label = "x"\nrequest_gpus = 1\n'


@pytest.mark.parametrize("command", COMMANDS.split())
def test_an_amount_that_can_never_be_a_number_is_refused_with_its_line(grid, command):
    for value in NEVER_NUMBERS:
        with pytest.raises(CarawayError, match=r"line 5: .*must be a number"):
            grid.submit(f"{HEAD}{command} = {value}\nqueue")


@pytest.mark.parametrize("name", ["RequestMemory", "requestdisk", "RequestCpus", "AllowedJobDuration"])
def test_an_amount_cannot_be_edited_into_what_is_no_number(grid, name):
    grid.submit(f"{HEAD}queue")
    for value in NEVER_NUMBERS:
        with pytest.raises(CarawayError, match="must be a number"):
            grid.act("edit", "1.0", attributes={name: value})


@pytest.mark.parametrize(("edit", "cause"), [
    ({"Need": '"x"'}, "must be a number"),
    ({"RequestMemory": "undefined"}, "must be a number"),
    ({"RequestMemory": "-5"}, "negative"),
])  # fmt: skip
def test_no_other_edit_leaves_a_request_that_nothing_can_meet(grid, edit, cause):
    grid.submit(f"{SLEEPER}+Need = 200\nrequest_memory = Need\nqueue")
    with pytest.raises(CarawayError, match=cause):
        grid.act("edit", "1.0", attributes=edit)


@pytest.mark.parametrize("value", [
    "ifThenElse(isUndefined(MemoryUsage), 200, MemoryUsage * 2)",
    "TARGET.Memory / 2",
    "quantize(Memory / 2, 128)",
    "RequestCpus * 200",
    "Need",
])  # fmt: skip
def test_a_request_that_the_match_makes_a_number_runs(grid, value):
    grid.join()
    grid.submit(f"{SLEEPER}+Need = 200\nrequest_memory = {value}\nqueue")
    grid.negotiate()
    assert grid.job("1.0").run.memory_mb >= 200


@pytest.mark.parametrize(("value", "cause"), [
    ("2GB # enough", "a comment needs a line of its own"),
    ("1,5 GB", "decimal point"),
    ("2\u20134GB", "an en dash"),
    ("2\xa0GB", "a no-break space"),
    ("2 gigs", "unit is K, M, G or T"),
])  # fmt: skip
def test_a_mistyped_size_is_refused_with_its_cause(grid, value, cause):
    with pytest.raises(CarawayError, match=cause):
        grid.submit(f"{SLEEPER}request_memory = {value}\nqueue")
