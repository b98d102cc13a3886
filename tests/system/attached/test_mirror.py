"""What is shown of an attached pool, and what is done to its jobs, checked with its own commands."""

import pytest
from django.urls import reverse

from benchmarks.pools import until
from benchmarks.pools.attached_site import CONSOLE, OWNER, running_site
from caraway.errors import BadInput, Conflict, NotAllowed
from caraway.language.values import quote
from console.launch.ports import reserved_port
from scheduler.maintenance import samples
from scheduler.models import AttachedPool, Job, RemoteCluster, State, Submission, User
from scheduler.negotiation.planner.plan import Cause
from scheduler.remote import sources
from scheduler.remote.attached import mirror
from tests.support.commands import (
    HELD,
    HELD_JOB,
    NEVER_MATCHES,
    REMOVED,
    RUNNING,
    SUSPENDED,
    archived,
    leaves_its_machine,
    needs_root,
    reaches,
    read,
)
from tests.support.fake_pool import SLEEPER
from tests.support.sql_statements import statements
from tests.system.attached.conftest import Attached

PAGES = ("/", "/jobs/", "/submissions/", "/machines/", "/slots/", "/sharing/", "/sharing/users/",
         "/sharing/limits/", "/sharing/usage/")  # fmt: skip


def submit(site, text):
    return site.submit(text, site.scratch())


def running(grid, attached, *lines):
    cluster = submit(attached.site, "\n".join([SLEEPER, *lines, "queue"]))
    label = attached.label(cluster)
    attached.until(lambda: grid.job(label).state == State.RUNNING)
    return cluster, label


def test_the_connection_test_names_each_cause_and_never_shows_a_saved_token(site, as_admin):
    def tested(collector, token):
        AttachedPool.objects.all().delete()
        fields = {"name": "campus", "collector": collector, "token": token, "_test": ""}
        page = as_admin.post(reverse("admin:scheduler_attachedpool_add"), fields, follow=True).text
        assert (token.split(".")[-1].strip() in page) != AttachedPool.objects.exists()
        return page

    token = site.token(CONSOLE)
    good = tested(site.collector, f"\ufeff# from the admin\r\n{token}\r\n")
    assert f"as {CONSOLE}@pool.test" in good and f"{site.schedd} lets it read and write" in good
    assert token not in AttachedPool.objects.get().sealed_token
    with reserved_port() as port:
        assert "Connection refused" in tested(f"127.0.0.1:{port}", token)
    assert "does not take the token for READ" in tested(site.collector, f"{token[:-8]}AAAAAAAA")
    assert "condor_qusers -add" not in good
    assert "condor_qusers -add newcomer@pool.test" in tested(site.collector, site.token("newcomer"))
    assert "ALLOW_WRITE" in tested(site.collector, site.token("stranger"))
    assert "This is not an IDTOKEN" in tested(site.collector, "sesame")
    assert "a host and perhaps a port" in tested("https://cm/", token)


def test_batches_keep_their_totals_even_for_jobs_that_no_poll_saw(grid, site, attached):
    submit(site, f"{HELD_JOB}batch_name = survey\nqueue 2")
    attached.until(lambda: Submission.objects.filter(name="survey", held=2))
    quick = submit(
        site, "executable = /bin/sh\narguments = \"-c 'exit $(Process)'\"\nbatch_name = survey\nqueue 2"
    )
    until(lambda: len(site.rows("condor_history", quick, "-af", "ProcId")) == 2)
    attached.until(lambda: Submission.objects.filter(name="survey", held=2, completed=2, failed=1))
    assert grid.value(attached.label(quick, 1), "ExitCode") == 1
    site.run("condor_rm", "-all")
    attached.until(lambda: not Job.objects.queue())
    (survey,) = Submission.objects.all()
    assert (survey.completed, survey.removed, survey.size, bool(survey.finished_at)) == (2, 2, 4, True)


def test_a_quiet_poll_writes_no_job_and_an_edit_there_is_found(grid, site, attached):
    cluster = submit(site, f"{HELD_JOB}queue 3")
    label = attached.label(cluster, 2)
    with statements() as queries:
        attached.poll()
    assert any("scheduler_job" in sql for sql in queries), "no poll was made"
    writes = [sql for sql in queries if sql.startswith(("INSERT", "UPDATE", "DELETE"))]
    assert not [sql for sql in writes if "scheduler_job" in sql or "scheduler_submission" in sql]
    site.run("condor_qedit", f"{cluster}.2", "RequestMemory", "777")
    attached.until(lambda: grid.value(label, "RequestMemory") == 777)
    assert grid.job(label).events.get().data["changes"]["RequestMemory"][1] == "777"


def test_the_mapped_user_and_operators_act_on_its_jobs(grid, site, attached, operator, outsider):
    cluster, label = running(grid, attached)
    with pytest.raises(NotAllowed):
        grid.act("hold", label)
    attached.map(grid.owner, token=False)
    with pytest.raises(NotAllowed):
        grid.act("hold", label, by=outsider)
    for action, status in (("suspend", SUSPENDED), ("continue", RUNNING)):
        grid.act(action, label)
        reaches(site, cluster, status)
        attached.until(lambda: str(grid.job(label).state) == status)  # noqa: B023
    assert grid.act("hold", label, reason="Wrong input").state == State.HELD
    assert read(site, cluster, "JobStatus", "HoldReason") == [
        HELD,
        f"Wrong input (by user ada) (by user {CONSOLE})",
    ]
    with pytest.raises(Conflict, match="Cannot hold a job that is held"):
        grid.act("hold", label)
    with pytest.raises(BadInput, match="Owner"):
        grid.act("edit", label, attributes={"Owner": '"root"'})
    grid.act("edit", label, attributes={"Project": '"tides"'})
    grid.act("priority", label, add=7)
    assert read(site, cluster, "Project", "JobPrio") == ["tides", "7"]
    assert (grid.value(label, "Project"), grid.job(label).priority) == ("tides", 7)
    leaves_its_machine(site, cluster)
    grid.act("release", label, by=operator)
    reaches(site, cluster, RUNNING)
    grid.act("remove", label)
    assert archived(site, cluster, "JobStatus") == [REMOVED]
    attached.until(lambda: grid.job(label).left_at)
    story = grid.job(label).events.filter(kind__in=["held", "released", "removed"]).order_by("id")
    assert [event.actor for event in story] == ["ada", "olga", "ada"]


def test_a_release_under_needs_attention_spares_the_holds_of_others(grid, site, attached, operator, client):
    attached.map(grid.owner, token=False)
    cluster = submit(site, f"{SLEEPER}requirements = false\nqueue 3")
    own, operators, from_htcondor = (attached.label(cluster, proc) for proc in range(3))
    grid.act("hold", own)
    grid.act("hold", operators, by=operator)
    site.run("condor_hold", f"{cluster}.2")
    attached.until(lambda: grid.job(from_htcondor).state == State.HELD)

    client.force_login(operator)
    page = client.get(f"/attention/?kind=held&pool={AttachedPool.objects.get().name}")
    held = Job.objects.filter(state=State.HELD)
    newest_first = (from_htcondor, operators, own)
    for entry, label in zip(page.context["attention"], newest_first, strict=True):
        before = set(held.all())
        client.post(entry.action_url)
        assert before - set(held.all()) == {grid.job(label)}


def test_a_users_text_reaches_the_schedd_and_comes_back_as_it_was_written(grid, site, attached):
    attached.map(grid.owner, token=False)
    cluster, label = running(grid, attached)
    text = '"Bad" input (by user bob)\tin C:\\new, \\"caf\xe9\\" \u2603 $(x) \\'
    reason = f"{text} or so (by user ada) (by user {CONSOLE})"
    assert grid.act("hold", label, reason=f"{text}\r\nor so").hold_reason == reason
    assert site.run("condor_q", cluster, "-af", "HoldReason").stdout == f"{reason}\n"
    assert grid.job(label).events.get(kind="held").actor == "ada"

    grid.act("edit", label, attributes={"Note": quote(text)})
    assert grid.value(label, "Note") == text
    for unstorable, cause in ((quote("a\nb"), "line break"), (f"size({quote(text)})", "with a backslash")):
        with pytest.raises(Conflict, match=cause):
            grid.act("edit", label, attributes={"Note": unstorable})

    leaves_its_machine(site, cluster)
    released = grid.act("release", label, reason=f"{text}\nor so")
    assert (released.release_reason, released.last_hold_reason) == (reason, reason)
    assert grid.act("remove", label, reason=f"{text}\nor so").remove_reason == reason


def test_an_action_never_reaches_a_later_job_with_the_same_number(grid, site, attached):
    cluster = submit(site, f"{HELD_JOB}queue")
    label = attached.label(cluster)
    RemoteCluster.objects.update(queued_at=1)  # as if mirrored before the schedd was made anew
    with pytest.raises(Conflict, match="no longer has it"):
        grid.act("remove", label, by=grid.admin)
    assert read(site, cluster, "JobStatus") == [HELD]


def test_routes_and_policy_keep_to_this_pool_unless_asked(grid, site, attached, api_as):
    cluster = submit(site, f"{SLEEPER}{NEVER_MATCHES}\nqueue 2")
    theirs, api = [attached.label(cluster, proc) for proc in (0, 1)], api_as(grid.admin)
    grid.join(cpus=8)
    grid.submit(f"{HELD_JOB}queue")

    def listed(**query):
        return [row[0] for row in api.ok("POST", "/jobs/query", {"columns": [], **query})["rows"]]

    assert (listed(), listed(pool="campus"), listed(pool="all")) == (["1.0"], theirs, ["1.0", *theirs])
    assert listed(ids=theirs[:1]) == theirs[:1]
    assert "No HTCondor pool named" in api.refused(404, "POST", "/jobs/query", {"pool": "other"})
    for query, pools in (("", [None]), ("?pool=campus", ["campus"]), ("?pool=all", [None, "campus"])):
        assert [it["pool"] for it in api.ok("GET", f"/submissions{query}")["submissions"]] == pools
    assert api.ok("POST", "/jobs/actions/remove", {"all": True})["matched"] == 1
    grid.configure("SYSTEM_PERIODIC_HOLD = true")
    grid.sweep()
    grid.negotiate()
    assert {(job.state, job.auto_cluster) for job in map(grid.job, theirs)} == {(State.IDLE, None)}
    assert "Nothing is selected" in api.refused(400, "POST", "/jobs/actions/hold", {"pool": "campus"})
    assert api.ok("POST", "/jobs/actions/hold", {"all": True, "pool": "campus"})["changed"] == 2
    assert site.rows("condor_q", "-af", "JobStatus") == [HELD, HELD]


def test_machines_shares_and_why_a_job_waits_come_from_its_ads(grid, site, attached, api_as):
    theory = ("accounting_group = physics.theory", "request_memory = 100")
    _, label = running(grid, attached, "concurrency_limits = solver", *theory)
    api, machine = api_as(grid.admin), site.rows("condor_status", "-af", "Machine")[0]
    attached.until(lambda: api.ok("GET", "/machines?pool=campus")["machines"][0]["used_cpus"] == 1)
    slots = api.ok("POST", "/slots/query", {"pool": "campus", "columns": ["Machine", "Cpus"]})["rows"]
    assert slots == [[f"slot1@{machine}", machine, 3]]

    def groups():
        return {
            it["name"]: (it["quota"], it["used"]) for it in api.ok("GET", "/groups?pool=campus")["groups"]
        }

    attached.until(lambda: groups() == {"<none>": (4, 1), "physics": (3, 1), "physics.theory": (1, 1)})
    (limit,) = api.ok("GET", "/limits?pool=campus")["limits"]
    assert (limit["name"], limit["size"], limit["used"]) == ("solver", 1, 1)
    users = {it["name"]: it["in_use"] for it in api.ok("GET", "/priorities?pool=campus")["users"]}
    assert users[f"physics.theory.{OWNER}@pool.test"] == 1
    attached.until(lambda: api.ok("GET", "/usage?pool=campus&since=0&until=9999999999")["usage"])
    samples.take(grid.job(label).queued_at)
    for query, expected in (("?pool=campus", (1, 4)), ("", (0, 0))):
        (sample,) = api.ok("GET", f"/pool/samples{query}")["samples"]
        assert (sample["running"], sample["cores"]) == expected

    waiting = {
        NEVER_MATCHES: Cause.REQUIREMENTS,
        "request_cpus = 64": Cause.TOO_LARGE,
        "request_cpus = 4": Cause.BUSY,
        "concurrency_limits = solver": Cause.LIMIT,
        theory[0]: Cause.QUOTA,
    }
    labels = [attached.label(submit(site, f"{SLEEPER}{line}\nqueue")) for line in waiting]
    attached.poll()
    answers = [sources.named("campus").explain(grid.admin, grid.job(it)) for it in labels]
    assert [answer.cause for answer in answers] == list(waiting.values())
    assert "NoSuchFeature" in attached.admin.get(f"/jobs/{labels[0]}/").text

    texts = ("sleep", label, "sleep", machine, machine, "physics.theory", OWNER, "limit-solver", OWNER)
    shown = dict(zip(PAGES, texts, strict=True))
    for path, text in shown.items():
        assert text in attached.admin.get(path, {"pool": "campus"}).text, path
        assert text not in attached.admin.get(path).text.replace("/bin/sleep 60", ""), path
    for path in (
        f"/jobs/{label}/attributes/",
        f"/submit/?from={label}",
        f"/submissions/{grid.job(label).submission_id}/",
    ):
        assert attached.admin.get(path).status_code == 200


def test_an_unreachable_pool_shows_its_age_and_no_job_is_taken_to_have_ended(grid, as_admin, api_as):
    needs_root()
    with running_site("NUM_CPUS = 1") as site:
        attached = Attached(site, as_admin)
        label = attached.label(submit(site, f"{HELD_JOB}queue"))
        assert "last heard from" not in as_admin.get("/jobs/?pool=campus").text
    attached.until(lambda: attached.pool.schedds.exclude(trouble=""))
    assert (grid.job(label).state, grid.job(label).in_queue) == (State.HELD, True)
    for path in (*PAGES, f"/jobs/{label}/"):
        assert "last heard from" in as_admin.get(path, {"pool": "campus"}).text, path
    (pool,) = api_as(grid.owner).ok("GET", "/pools")["pools"]
    assert pool["is_stale"] and "Connection refused" in pool["trouble"]
    with pytest.raises(Conflict, match="Connection refused"):
        grid.act("release", label, by=grid.admin)

    as_admin.post(reverse("admin:scheduler_attachedpool_delete", args=[attached.pool.id]), {"post": "yes"})
    assert not (AttachedPool.objects.all() or Job.objects.all() or User.objects.filter(is_active=False))


def test_with_no_pool_attached_the_mirror_sleeps_for_good(grid, django_assert_num_queries):
    mirror.poll()
    with django_assert_num_queries(0):
        assert not mirror.is_due()
