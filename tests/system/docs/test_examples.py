"""Every script in examples/, run as its reader would run it."""

import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.once("it checks the examples; the calls have tests of their own")

EXAMPLES = ROOT / "examples"
both_ways = pytest.mark.parametrize("way", ["sh", "py"])


def run(pool, work, name):
    """Without site-packages, since a reader's Python may have nothing installed."""
    program = [sys.executable, "-B", "-S"] if name.endswith(".py") else []
    return pool.run(*program, EXAMPLES / name, cwd=work).stdout.splitlines()


def test_submit_py_prints_what_each_job_wrote(pool, work):
    assert sorted(run(pool, work, "submit.py")) == [f"hello from job {number}" for number in range(3)]


def test_the_curl_calls_take_a_job_from_upload_to_output(pool, work):
    uploaded, project, rows, released, totals, first_line, *events = run(pool, work, "calls.sh")
    assert (uploaded, project, first_line) == ('{"name":"herbs.txt","size":20}', '"garden"', "caraway")
    assert "submitted on hold" in rows
    assert '"changed":1' in released
    assert '"completed":1' in totals
    assert (events[0], events[-1]) == ("submitted", "completed")


@both_ways
def test_a_sweep_whose_failures_are_fixed(pool, work, way):
    printed = run(pool, work, f"sweep.{way}")
    assert "10 failed, such as sample-050.txt: line 2 is not a number: 1,5" in printed
    assert printed[-1] == f"500 sums come to {sum(range(501)) + 750}"


@both_ways
def test_a_dag_of_three_stages(pool, work, way):
    assert run(pool, work, f"pipeline.{way}")[-1] == "There are 1229 primes below 10000."


@both_ways
@pytest.mark.config("NUM_CPUS = 1")
def test_groups_a_licence_and_a_second_machine(pool, work, way):
    printed = run(pool, work, f"sharing.{way}")
    assert [line for line in printed if " runs " in line] == ["physics runs 6", "chemistry runs 1"]
    assert "solver" in "".join(printed[printed.index("chemistry runs 1") :])
