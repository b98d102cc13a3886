"""An attached pool with two real schedds, one of which stops answering."""

from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from benchmarks.pools.attached_site import attach, running_site
from scheduler.remote.attached.schedd_poll import LONG_CALL_SECONDS
from tests.browser.steps import click, row, visit
from tests.support.commands import HELD, HELD_JOB, IDLE, NEVER_MATCHES, needs_root, read

pytestmark = pytest.mark.once("it is about time-outs; tests/system/attached repeats the queries")

WAITING = f"{HELD_JOB}{NEVER_MATCHES}\n"


@pytest.fixture
def sites():
    """A pool whose schedd is `steady`, and another access point of it, whose schedd is `shaky`."""
    needs_root()
    with running_site("NUM_CPUS = 1\nSCHEDD_NAME = steady@pool.test") as steady:
        joining = f"""DAEMON_LIST = MASTER SCHEDD
            MASTER_NAME = shaky@pool.test
            SCHEDD_NAME = shaky@pool.test
            COLLECTOR_HOST = {steady.collector}
            SEC_TOKEN_POOL_SIGNING_KEY_FILE = {steady.home}/spool/POOL"""
        with running_site(joining) as shaky:
            yield steady, shaky


@contextmanager
def schedd_stopped(site):
    (schedd,) = (child for child in psutil.Process(site.pid).children() if child.name() == "condor_schedd")
    schedd.suspend()
    try:
        yield
    finally:
        schedd.resume()


def mirrored_ids(pool):
    """The id here of each schedd's one job, by the schedd's name."""
    rows = pool.api("POST", "/jobs/query", {"pool": "campus", "columns": ["ScheddName"]})[1]["rows"]
    return {schedd.partition("@")[0]: label for label, schedd in rows}


def stale_schedds(pool):
    (campus,) = pool.api("GET", "/pools")[1]["pools"]
    return [schedd["name"] for schedd in campus["schedds"] if schedd["is_stale"]]


def refusal_to_remove(pool, label):
    status, refusal = pool.api("POST", f"/jobs/{label}/remove", {})
    assert status == 409, refusal
    return str(refusal)


@pytest.mark.config("NUM_CPUS = 1")
def test_a_hung_schedds_jobs_are_kept_and_marked_while_the_others_go_on(pool, sites, open_as, accessible):
    steady, shaky = sites
    for site in sites:
        site.submit(f"{WAITING}queue", site.scratch())
    attach(pool, steady)
    until(lambda: len(mirrored_ids(pool)) == 2, 90)
    jobs = mirrored_ids(pool)
    table, page = open_as(""), open_as("")
    visit(table, "/jobs/?pool=campus")
    visit(page, f"/jobs/{jobs['steady']}/")
    marks = {name: row(table, label).get_by_title("may be out of date") for name, label in jobs.items()}

    with schedd_stopped(shaky):
        # On a busy machine the schedd may have been slow, and then the worker waits for it the full time
        not_tried = "This was not tried. The schedd shaky@pool.test did not"
        until(lambda: not_tried in refusal_to_remove(pool, jobs["shaky"]), 2 * LONG_CALL_SECONDS)
        expect(table.locator(".outdated")).to_contain_text("The schedd shaky@pool.test of campus")
        expect(marks["shaky"]).to_be_visible()
        accessible(table)

        until(lambda: stale_schedds(pool) == ["shaky@pool.test"], 90)
        click(page.locator("#heading"), "Release")
        expect(page.locator("#state")).to_have_text("Idle")
        assert read(steady, "1.0", "JobStatus") == [IDLE]
        steady.run("condor_rm", "1.0")
        expect(page.locator("#state")).to_have_text("Removed")
        expect(page.locator(".outdated")).to_have_count(0)
        expect(row(table, jobs["shaky"])).to_contain_text("Held")

    expect(table.locator(".outdated")).to_have_count(0, timeout=90_000)
    expect(marks["shaky"]).to_have_count(0)
    assert read(shaky, "1.0", "JobStatus") == [HELD]
    assert pool.api("POST", f"/jobs/{jobs['shaky']}/release", {})[0] == 200
    expect(row(table, jobs["shaky"])).to_contain_text("Idle")
