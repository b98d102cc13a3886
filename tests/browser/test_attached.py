"""The console in front of a real HTCondor pool, checked with that pool's own commands."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from benchmarks.pools.attached_site import CONSOLE, OWNER, running_site
from tests.browser.steps import SUBMISSION, click, confirm, visit, without_reloading
from tests.support.commands import (
    HELD,
    REMOVED,
    RUNNING,
    archived,
    leaves_its_machine,
    needs_root,
    populate,
    reaches,
    read,
    script,
)

pytestmark = pytest.mark.once("it is about the pages; tests/system/attached repeats the queries")

SLEEPER = "executable = /bin/sleep\narguments = 3600\nbatch_name = aaa\nqueue"
NODES = 4
QUOTING_REASON = 'Wait for the "v2" input'


@pytest.fixture
def site():
    needs_root()
    with running_site("NUM_CPUS = 2") as started:
        yield started


def attach_and_map(page, site, user):
    page.goto("/admin/scheduler/attachedpool/add/")
    for label, text in {
        "Name": "campus",
        "Collector": site.collector,
        "IDTOKEN": site.token(CONSOLE),
    }.items():
        page.get_by_label(label).fill(text)
    click(page, "Save and test the connection")
    expect(page.get_by_text("lets it read and write")).to_be_visible(timeout=90_000)
    page.goto("/admin/scheduler/poolowner/add/")
    page.get_by_label("Pool").select_option(label="campus")
    page.get_by_label("Name").fill(OWNER)
    page.get_by_label("User").select_option(label=user)
    click(page, "Save")
    expect(page.get_by_text("was added successfully")).to_be_visible()


def hold_release_and_remove(page, site, accessible):
    job = site.submit(SLEEPER, site.scratch())
    visit(page, "/jobs/")
    page.get_by_role("navigation", name="Pool").get_by_role("link", name="campus").click()
    expect(page.locator("#jobs .badge")).to_have_text("Running")
    accessible(page)
    click(page, "Hold")
    page.get_by_role("dialog").get_by_label("Reason").fill(QUOTING_REASON)
    confirm(page, "Hold")
    expect(page.locator("#jobs .badge")).to_have_text("Held")
    assert read(site, job, "HoldReason")[0].startswith(QUOTING_REASON)
    page.locator("#jobs tbody th a").click()
    expect(page.get_by_text(QUOTING_REASON).first).to_be_visible()
    expect(page.locator("#elsewhere")).to_contain_text(f"{job}.0")
    state, heading = page.locator("#state"), page.locator("#heading")
    with without_reloading(page):
        leaves_its_machine(site, job)
        click(heading, "Release")
        expect(state).to_have_text("Running")
        click(heading, "Hold")
        expect(state).to_have_text("Held")
        assert read(site, job, "JobStatus") == [HELD]
        leaves_its_machine(site, job)
        click(heading, "Release")
        expect(state).to_have_text("Running")
        assert read(site, job, "JobStatus") == [RUNNING]
        site.run("condor_hold", job)
        expect(state).to_have_text("Held")
        leaves_its_machine(site, job)
        site.run("condor_release", job)
        reaches(site, job, RUNNING)
        expect(state).to_have_text("Running")
        click(heading, "Remove")
        confirm(page, "Remove")
        expect(state).to_have_text("Removed")
    assert archived(site, job, "JobStatus", "JobBatchName") == [REMOVED, "aaa"]
    assert read(site, job, "JobStatus") == []


def follow_a_dag(page, pool, site):
    work = site.scratch()
    nodes = "".join(f"JOB n{at} node.sub\n" for at in range(NODES))
    chain = "".join(f"PARENT n{at} CHILD n{at + 1}\n" for at in range(NODES - 1))
    waiting = f"until test -e {work}/$(JOB).gate; do sleep 0.1; done"
    gated = f"executable = /bin/sh\narguments = \"-c '{waiting}'\"\nqueue\n"
    populate(work, {"node.sub": gated, "chain.dag": nodes + chain})
    site.run("condor_submit_dag", "-batch-name", "chain", "chain.dag", cwd=work)
    seen = []

    def has_finished():
        found = pool.api("GET", "/submissions?pool=campus&name=chain")[1]["submissions"]
        seen.extend((it["id"], sum(it["totals"].values()), it["totals"]["completed"]) for it in found)
        if seen:  # a node may end only once we have seen those before it end
            (work / f"n{seen[-1][2]}.gate").touch()
        return found and found[0]["finished_at"]

    until(has_finished, 120)
    ids, sizes, completed = map(list, zip(*seen, strict=True))
    assert len(set(ids)) == 1
    assert sizes == sorted(sizes) and completed == sorted(completed)
    assert (sizes[-1], completed[-1]) == (NODES, NODES) and set(completed) == {*range(NODES + 1)}
    visit(page, f"/submissions/{ids[0]}/")
    expect(page.locator("#total-completed")).to_have_text(re.compile(f"{NODES} completed"))


def give_a_token_of_her_own(admin, ada, site):
    ada.goto("/submit/")
    expect(ada.get_by_label("Command")).to_be_visible()
    expect(ada.get_by_label("Run on")).to_have_count(0)
    admin.goto("/admin/scheduler/poolowner/")
    admin.locator("#result_list a", has_text=OWNER).first.click()
    admin.locator("[name=token]").fill(site.token(OWNER))
    click(admin, "Save")
    expect(admin.get_by_text("was changed successfully")).to_be_visible()


def run_an_uploaded_script_there(page, site, work):
    page.goto("/submit/")
    page.get_by_label("Add files").set_input_files(script(work / "far.sh", 'echo "$1" > made.txt'))
    page.get_by_label("Name", exact=True).fill("far")
    page.get_by_label("Command").fill("./far.sh 'from afar'")
    page.get_by_label("Run on").select_option(label="HTCondor: campus")
    expect(page.locator("#preview")).to_contain_text(f"will run at condor {site.schedd}")
    click(page, "Submit")
    page.wait_for_url(SUBMISSION)
    expect(page.locator("#total-completed")).to_have_text("1 completed", timeout=120_000)
    page.locator("#jobs tbody th a").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="made.txt").click()
    assert download.value.path().read_text() == "from afar\n"
    assert until(
        lambda: site.rows("condor_history", "-constraint", 'JobBatchName == "far"', "-af", "Owner")
    ) == [OWNER]
    page.get_by_role("link", name="Submit again").click()
    expect(page.get_by_label("Run on")).to_have_value("campus")


@pytest.mark.config("NUM_CPUS = 1")
def test_a_mapped_user_controls_a_job_and_a_dags_totals_only_accumulate(
    pool, site, work, open_as, accessible
):
    """One test, since two pools and a browser take long to start."""
    ada = open_as("ada")
    admin = open_as("")
    attach_and_map(admin, site, "ada")
    hold_release_and_remove(ada, site, accessible)
    follow_a_dag(ada, pool, site)
    give_a_token_of_her_own(admin, ada, site)
    run_an_uploaded_script_there(ada, site, work)
