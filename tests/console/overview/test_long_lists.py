"""A list that is cut short says how many more there are, and leads to them."""

import io

import pytest

from console.overview import attention
from scheduler.execution import faults
from scheduler.models import Machine, Run, User
from scheduler.notifications import summary
from scheduler.submit import uploads
from tests.support.queue import submit

COUNT = attention.SHOWN + 2


def lost(grid, number):
    grid.join(f"lost{number}")
    Machine.objects.filter(name=grid.agents.pop(f"lost{number}").machine.name).update(
        connection="", lost=True
    )


def set_aside(grid, number):
    faults.set_aside(grid.join(f"bad{number}").machine, faults.Fault(reason="Full", self_checked=True), now=1)


def logs(grid, number):
    errors = [{"account": "ada", "path": "/job.log", "error": "Full"}]
    Machine.objects.filter(id=grid.join(f"login{number}").machine.id).update(log_errors=errors)


def transfers(grid, number):
    submit(grid, 1)
    grid.negotiate()
    Run.objects.filter(transfer_error="").update(transfer_error=f"Error {number}")


def hopeless(grid, number):
    submit(grid, 1, "request_cpus = 99")
    grid.negotiate()


def held(grid, number):
    submit(grid, 1)
    grid.act("hold", f"{number + 1}.0", subcode=number)


def failed(grid, number):
    submit(grid, 1)
    grid.negotiate()
    grid.finish(f"{number + 1}.0", exit_code=1)


@pytest.mark.parametrize("make", [lost, set_aside, logs, transfers, hopeless, held, failed])
def test_what_overview_has_no_room_for_is_counted_and_on_a_page_of_its_own(grid, ada, api, make, monkeypatch):
    grid.join(cpus=COUNT)
    for number in range(COUNT):
        make(grid, number)
    *shown, rest = attention.entries(grid.owner)
    assert (len(shown), rest.kind, rest.more) == (attention.SHOWN, make.__name__, 2)
    assert f"{rest.title}</a>" in ada.get("/").text
    assert ada.get(rest.url).text.count('id="entry-') == COUNT

    monkeypatch.setattr("console.overview.pages.attention.PAGE", 4)
    following = ada.get(rest.url).context["next_page"]
    assert ada.get(f"/attention/{following}").text.count('id="entry-') == COUNT - 4

    assert api.ok("GET", "/pool/attention?limit=3")["troubles"][-1]["more"] == COUNT - 3
    first = api.ok("GET", f"/pool/attention?kind={rest.kind}&limit=4")
    last = api.ok("GET", f"/pool/attention?kind={rest.kind}&cursor={first['next']}")
    assert (len({it["url"] for it in first["troubles"] + last["troubles"]}), last["next"]) == (COUNT, None)


def test_an_unknown_kind_is_refused(api):
    assert "must be one of" in api.refused(400, "GET", "/pool/attention?kind=other")


def test_a_search_counts_the_users_and_machines_that_it_leaves_out(ada):
    User.objects.bulk_create(User(username=f"ice{number}") for number in range(12))
    Machine.objects.bulk_create(Machine(name=f"ice{number}") for number in range(13))
    page = ada.get("/search/?q=ice").text
    assert '<a href="?q=ice&amp;all_users=1">And 2 more</a>' in page
    assert '<a href="/machines/?q=ice">And 3 more</a>' in page
    assert ada.get("/search/?q=ice&all_users=1").text.count("?owner=ice") == 12


def test_the_account_page_counts_the_files_that_it_leaves_out(ada, owner):
    for _ in range(12):
        uploads.add(uploads.begin(owner), "data", io.BytesIO(b"x"), 1)
    assert '<a href="?largest=110#spool">And 2 more</a>' in ada.get("/account/").text
    assert ada.get("/account/?largest=110").text.count("Uploaded, and not submitted") == 12


def test_a_notification_counts_the_failures_that_it_leaves_out(grid):
    grid.join(cpus=COUNT)
    submission = submit(grid, COUNT).submission
    grid.negotiate()
    for proc in range(COUNT):
        grid.finish(f"1.{proc}", exit_code=proc + 1)
    submission.refresh_from_db()
    assert summary.summarize(submission).problems[-1] == "And 2 jobs with other causes."


def test_a_jobs_page_counts_the_runs_that_it_leaves_out(grid, ada, monkeypatch):
    monkeypatch.setattr("console.jobs.pages.history.SHOWN", 1)
    grid.join()
    submit(grid, 1, "max_retries = 2")
    for _ in range(3):
        grid.negotiate()
        grid.finish("1.0", exit_code=1)
    assert '<a href="/api/v1/jobs/1.0/runs">And 2 earlier runs' in ada.get("/jobs/1.0/").text
