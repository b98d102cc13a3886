"""`grid_resource = condor`, and sending jobs to an attached pool from the Submit page and REST."""

import errno
from socketserver import BaseRequestHandler, TCPServer
from threading import Thread

import pytest
from django.test import Client
from django.urls import reverse

from benchmarks.pools import until
from benchmarks.pools.attached_site import CONSOLE, OWNER
from caraway.errors import NotAllowed
from caraway.language.values import quote
from caraway.transfer.bundles import FileError
from scheduler.accounts import keys
from scheduler.config import identity
from scheduler.execution import run_files
from scheduler.models import Job, Launch, State
from scheduler.remote.errors import TransientError
from scheduler.remote.grid import manager
from scheduler.remote.htcondor.bindings_client import client_for
from tests.support.commands import HELD, REMOVED, RUNNING, archived, reaches, read
from tests.support.fake_pool import SLEEPER


def remote_id_in_state(grid, attached, label, state):
    """Wait until our job is in that state, and return its id at the schedd."""
    attached.until(lambda: grid.job(label).state == state)
    return grid.job(label).launches.last().remote_id


def test_a_job_never_runs_as_anyone_but_the_users_own_owner(grid, site, attached, api):
    job = {"description": f"{SLEEPER}queue", "pool": "campus"}
    assert "yet to map you" in api.refused(403, "POST", "/submissions", job)
    attached.map(grid.owner, token=False)
    assert f"as {CONSOLE}@pool.test, and not as" in api.refused(403, "POST", "/submissions", job)
    fields = {"pool": attached.pool.id, "name": "visitor", "token": site.token(CONSOLE)}
    assert "and not of visitor" in attached.admin.post(reverse("admin:scheduler_poolowner_add"), fields).text
    attached.map(grid.admin, "condor")
    with pytest.raises(NotAllowed, match="no job runs as that identity"):
        grid.submit(
            f"universe = grid\ngrid_resource = condor x {site.collector}\n{SLEEPER}queue", by=grid.admin
        )
    with pytest.raises(NotAllowed, match="has not attached that pool"):
        grid.submit(f"universe = grid\ngrid_resource = condor x 127.0.0.1:1\n{SLEEPER}queue")
    assert not Job.objects.all()

    attached.pool.owners.filter(user=grid.owner).delete()
    attached.map(grid.owner, "visitor")
    label = f"{api.ok('POST', '/submissions', job)['cluster']}.0"
    attached.until(lambda: grid.job(label).launches.exclude(remote_id=""))
    assert site.rows("condor_q", "-allusers", "-af", "Owner", "User") == ["visitor visitor@pool.test"]
    assert site.rows("condor_q", "-allusers", "-af", "CarawayPool") == [identity.pool_id()]


def test_the_submit_page_sends_a_command_whose_output_and_exit_code_come_back(grid, site, attached):
    attached.map(grid.owner)
    client = Client()
    client.force_login(grid.owner)
    assert "HTCondor: campus" in client.get("/submit/").text
    fields = {
        "mode": "form",
        "name": "far $(x)",
        "pool": "campus",
        "command": "echo 'a \"b\" \\'; mkdir plots; echo c >plots/made; exit 3",
    }
    assert site.schedd in client.post(reverse("submit-preview"), fields).text
    assert client.post(reverse("submit-queue"), fields).status_code == 200
    remote = remote_id_in_state(grid, attached, "1.0", State.COMPLETED)
    assert grid.job("1.0").exit_code == 3
    assert "Standard output" in client.get("/jobs/1.0/").text
    assert "a &quot;b&quot; \\" in client.get(reverse("job-output", args=["1.0", "stdout"])).text
    assert "plots/made" in client.get(reverse("job-files", args=["1.0"])).text
    attached.until(lambda: grid.job("1.0").left_at)
    assert archived(site, remote, "JobStatus", "ExitCode", "JobBatchName") == ["4", "3", "far $(x)"]
    assert 'value="campus" selected' in client.get("/submit/?from=1.0").text


def test_a_shared_port_whose_daemon_is_down_is_no_reason_to_hold_jobs(site):
    with TCPServer(("127.0.0.1", 0), BaseRequestHandler) as port:  # it accepts, and hangs up
        Thread(target=port.serve_forever).start()
        try:
            with pytest.raises(TransientError, match="Check that the daemon is running"):
                client_for(f"127.0.0.1:{port.server_address[1]}", site.token(CONSOLE)).call("schedds")
        finally:
            port.shutdown()


def test_a_pool_and_a_mapping_stay_until_their_jobs_are_removed_or_forced_out(grid, attached, api):
    attached.map(grid.owner)
    api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue", "pool": "campus"})
    attached.until(lambda: grid.job("1.0").launches.exclude(remote_id=""))
    mapping = reverse("admin:scheduler_poolowner_change", args=[attached.pool.owners.get().id])
    deletion = reverse("admin:scheduler_attachedpool_delete", args=[attached.pool.id])
    for change in ({"user": grid.admin.id}, {"user": grid.owner.id, "drop_token": "on"}):
        assert "ada has grid jobs that run as this owner" in attached.admin.post(mapping, change).text
    assert "condor_rm -forcex" in attached.admin.post(deletion, {"post": "yes"}).text
    grid.act("remove", "1.0")
    grid.act("forget", "1.0")
    assert attached.admin.post(deletion, {"post": "yes"}).status_code == 302
    manager.poll()
    assert not Launch.objects.open()


def test_a_value_that_the_schedd_would_change_holds_its_job_here(grid, site, attached, api):
    attached.map(grid.owner)
    api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue 2", "pool": "campus"})
    kept = '"caf\xe9"\t\\'
    for label, note in (("1.0", kept), ("1.1", "two\nlines")):
        grid.act("edit", label, attributes={"Note": quote(note)})
    attached.until(lambda: grid.job("1.1").state == State.HELD)
    assert "cannot store the line break in Note" in grid.job("1.1").hold_reason
    attached.until(lambda: grid.job("1.0").launches.exclude(remote_id=""))
    assert site.run("condor_q", "-allusers", "-af", "Note").stdout == f"{kept}\n"


def test_holds_releases_and_removals_go_both_ways(grid, site, attached, api):
    attached.map(grid.owner)
    text = f'{SLEEPER}+Project = "tides"\n+GridSize = 64\nqueue 2'
    api.ok("POST", "/submissions", {"description": text, "pool": "campus"})
    remote, other = (remote_id_in_state(grid, attached, label, State.RUNNING) for label in ("1.0", "1.1"))
    assert read(site, remote, "JobStatus", "Project", "GridSize") == [RUNNING, "tides", "64"]

    grid.act("hold", "1.0", reason='Wait for "v2"')
    attached.until(lambda: read(site, remote, "JobStatus") == [HELD])
    assert read(site, remote, "HoldReason")[0].startswith('Wait for "v2" (by user ada)')
    grid.act("release", "1.0")
    assert remote_id_in_state(grid, attached, "1.0", State.RUNNING) == remote

    site.run("condor_hold", "-reason", "Disk full", remote)
    remote_id_in_state(grid, attached, "1.0", State.HELD)
    assert grid.job("1.0").hold_reason.startswith("Disk full")
    site.run("condor_release", remote)
    reaches(site, remote, RUNNING)
    remote_id_in_state(grid, attached, "1.0", State.RUNNING)

    assert grid.act("remove", "1.0").in_queue
    attached.until(lambda: grid.job("1.0").left_at)
    assert archived(site, remote, "JobStatus") == [REMOVED]

    site.run("condor_rm", other)
    remote_id_in_state(grid, attached, "1.1", State.HELD)
    assert "removed at the schedd" in grid.job("1.1").hold_reason
    attached.until(lambda: not grid.job("1.1").away)
    until(lambda: not site.rows("condor_q", "-af", "ClusterId"))


def test_an_expired_token_leaves_jobs_as_they_are_until_it_is_replaced(grid, site, attached, api):
    attached.map(grid.owner)
    job = {"description": f"{SLEEPER}queue", "pool": "campus"}
    api.ok("POST", "/submissions", job)
    remote = remote_id_in_state(grid, attached, "1.0", State.RUNNING)
    api.ok("POST", "/submissions", job)
    expired = site.rows("condor_token_create", "-identity", f"{OWNER}@pool.test", "-lifetime", 1)[0]
    attached.pool.owners.filter(name=OWNER).update(sealed_token=keys.seal(expired))
    attached.until(lambda: "has expired" in (grid.value("1.0", "GridResourceUnavailableReason") or ""))
    attached.poll()
    assert (grid.job("1.0").state, grid.job("1.0").holds, grid.job("2.0").holds) == (State.RUNNING, 0, 0)

    attached.map(grid.owner)
    remote_id_in_state(grid, attached, "2.0", State.RUNNING)
    assert grid.value("1.0", "GridResourceUnavailableReason") is None
    until(lambda: read(site, remote, "NumJobStarts") != ["0"])  # HTCondor counts a start some time later
    assert read(site, remote, "JobStatus", "NumJobStarts") == [RUNNING, "1"]


def test_outputs_that_cannot_be_delivered_are_fetched_on_release_with_no_second_run(
    grid, attached, api, monkeypatch
):
    def fail(*_):
        raise FileError("The disk has failed.", errno.EIO)

    attached.map(grid.owner)
    api.ok("POST", "/submissions", {"description": "executable = /bin/true\nqueue", "pool": "campus"})
    with monkeypatch.context() as patch:
        patch.setattr(run_files, "keep_outputs", fail)
        remote = remote_id_in_state(grid, attached, "1.0", State.HELD)
    attached.poll()
    grid.act("release", "1.0")
    assert remote_id_in_state(grid, attached, "1.0", State.COMPLETED) == remote
    assert (grid.job("1.0").exit_code, grid.job("1.0").starts) == (0, 1)


def test_a_job_waits_while_its_owner_has_as_many_at_the_schedd_as_it_takes(grid, site, attached, api):
    def allow(jobs):
        with (site.home / "condor_config").open("a") as config:
            config.write(f"\nMAX_JOBS_PER_OWNER = {jobs}\n")
        site.run("condor_reconfig", "-schedd")
        until(lambda: site.rows("condor_config_val", "-schedd", "MAX_JOBS_PER_OWNER") == [str(jobs)])

    attached.map(grid.owner)
    allow(1)
    try:
        api.ok("POST", "/submissions", {"description": f"{SLEEPER}queue 2", "pool": "campus"})
        attached.until(lambda: grid.job("1.1").launches.exclude(trouble=""))
        assert "MAX_JOBS_PER_OWNER is reached" in api.ok("GET", "/jobs/1.1/why")["sentence"]
    finally:
        allow(100_000)
    attached.until(lambda: grid.job("1.1").launches.exclude(remote_id=""))
    assert grid.job("1.1").holds == 0


def test_a_sent_job_keeps_its_container_and_its_work_and_not_the_servers_arch(grid, site, attached, api):
    attached.map(grid.owner)
    lines = '+SingularityImage = "a.sif"\nwhen_to_transfer_output = ON_EXIT_OR_EVICT\nrequirements = Nowhere'
    job = {"description": f"{SLEEPER}{lines}\nqueue", "pool": "campus"}
    label = f"{api.ok('POST', '/submissions', job)['cluster']}.0"
    attached.until(lambda: grid.job(label).launches.exclude(remote_id=""))
    sent = grid.job(label).launches.last().remote_id
    until(
        lambda: read(site, sent, "SingularityImage", "WhenToTransferOutput") == ["a.sif", "ON_EXIT_OR_EVICT"]
    )
    assert "Arch ==" not in site.run("condor_q", sent, "-af:r", "Requirements").stdout
