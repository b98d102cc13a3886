"""A mirrored job that left its schedd while nobody looked, and whose history has since been rotated away."""

from benchmarks.pools import until
from scheduler.models import State
from tests.support.fake_pool import SLEEPER


def test_a_job_that_history_has_lost_ends_unknown_until_history_has_it_again(grid, site, attached, api_as):
    cluster = site.submit(f"{SLEEPER}arguments = 0\nhold = true\nqueue", site.scratch())
    label = attached.label(cluster)
    site.run("condor_release", cluster)
    until(lambda: site.rows("condor_history", cluster, "-af", "ExitCode") == ["0"])
    until(lambda: not site.rows("condor_q", "-af", "ClusterId"))
    history = site.home / "spool" / "history"
    rotated = history.read_bytes()
    history.write_bytes(b"")
    attached.until(lambda: grid.job(label).left_at)

    api, submission = api_as(grid.admin), grid.job(label).submission_id
    assert api.ok("GET", f"/jobs/{label}")["state"] == "unknown"
    counts = [
        api.ok("GET", f"/submissions/{submission}")["totals"],
        api.ok("POST", "/jobs/totals", {"pool": "campus", "scope": "history"}),
    ]
    assert [{state: count for state, count in it.items() if count} for it in counts] == [{"unknown": 1}] * 2
    assert "Its ending is unknown" in attached.admin.get(f"/jobs/{label}/").text
    assert "1 unknown" in attached.admin.get(f"/submissions/{submission}/").text
    assert label in attached.admin.get("/jobs/?pool=campus&state=unknown").text
    assert 'value="unknown"' in attached.admin.get("/jobs/?pool=campus").text

    history.write_bytes(rotated)
    attached.until(lambda: grid.job(label).state == State.COMPLETED)
    job = grid.job(label)
    assert (job.exit_code, job.submission.completed, job.submission.unknown) == (0, 1, 0)
