"""All the places that show a state or a count agree, on random pools.

Each place is read as a user would read it, and compared with the jobs, which are counted one by one.
"""

import csv
import html
import json
import re
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import pytest
from django.db import transaction
from hypothesis import example, given, seed, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from caraway.cli.commands import queue as condor_q
from caraway.client.rest import Client
from caraway.errors import Conflict
from console.common import rate_limit
from scheduler.execution import leases
from scheduler.jobs.counts import UNFINISHED_WORDS
from scheduler.maintenance import retention, samples
from scheduler.models import AttachedPool, Dag, Job, Machine, PoolState, Run, Schedd, State
from scheduler.models.submissions import Universe
from scheduler.operations import drains
from scheduler.remote.attached import job_rows
from tests.support.fake_dags import Flow
from tests.support.fake_pool import SLEEPER

SITE = "NUM_CPUS = 4\nGROUP_NAMES = ocean\nGROUP_QUOTA_ocean = 2\nHISTORY_RETENTION_DAYS = 1"
UNFINISHED = ("running", "idle", "held", "suspended")
TABS = (*UNFINISHED, "completed", "failed", "removed")
KINDS = {
    "plain": "",
    "held": "hold = true",
    "max_idle": "max_idle = 1",
    "max_materialize": "max_materialize = 1",
    "deferred": "deferral_time = {soon}\ndeferral_window = 1000",
    "deferred for long": "deferral_time = {soon} + 9000",
    "lingering": "leave_in_queue = true",
    "unmatched": "requirements = false",
    "nice": "nice_user = true",
    "grouped": "accounting_group = ocean",
    "local": "universe = local",
    "DAG": None,
}
ON_A_JOB = ("succeed", "fail", "hold", "release", "remove", "suspend", "vacate")
ON_THE_POOL = ("negotiate", "disconnect", "lose", "turn off", "drain", "shrink", "prune")
# One pool that has every state, whatever the random ones have
EVERY_STATE = (
    [("plain", 1, 1), ("DAG", 0, 0), ("deferred", 1, 0), ("max_idle", 5, 1), ("nice", 2, 0), ("held", 2, 0)],
    [("fail", 0), ("prune", 0), ("succeed", -1), ("fail", -1), ("remove", -1), ("suspend", 1), ("lose", 0)],
    3,
)


class Counted(NamedTuple):
    word: str
    owner: str
    submission: int
    is_controller: bool
    needs_slot: bool


def counted(job):
    """What a job should be counted as, from its exit code and its run."""
    word = State(job.state).word
    if job.state == State.COMPLETED and job.exit_code != 0:
        word = "failed"
    if job.state == State.RUNNING and job.run and job.run.started_at is None and job.run.not_before:
        word = "idle"
    universe = job.cluster.universe
    is_controller = universe == Universe.SCHEDULER
    return Counted(word, job.owner.username, job.submission_id, is_controller, universe == Universe.VANILLA)


def tally(jobs, **fields):
    chosen = [job for job in jobs.values() if all(getattr(job, name) == it for name, it in fields.items())]
    return Counter(job.word for job in chosen if not job.is_controller)


class RandomPool:
    """An access point, and a second machine that the steps may take away."""

    def __init__(self, grid, folder, users):
        self.grid = grid
        self.users = users
        self.pruned = {}
        grid.agents.clear()
        grid.configure(SITE)
        self.flow = Flow(grid, folder)
        self.second = grid.join("node2").machine

    def submit(self, kind, size, user):
        if kind == "DAG":
            self.flow.submit("JOB a three.sub\nJOB b step.sub\nPARENT a CHILD b\n")
            return
        lines = KINDS[kind].format(soon=int(time.time()) + 200)
        place = {"access_point": self.flow.machine} if kind == "local" else {}
        self.grid.submit(f"{SLEEPER}{lines}\nqueue {size}", by=self.users[user], **place)
        self.grid.sweep()
        self.grid.negotiate()

    def step(self, name, choice):
        if name in ("succeed", "fail"):
            started = Run.objects.open().filter(started_at__isnull=False, machine__name__in=self.grid.agents)
            if runs := list(started.select_related("job").order_by("id")):
                self.grid.finish(runs[choice % len(runs)].job.label, exit_code=int(name == "fail"))
        elif name in ON_A_JOB:
            if jobs := list(Job.objects.filter(left_at=None).exclude(run__position__gt=0).order_by("id")):
                with suppress(Conflict):
                    self.grid.act(name, jobs[choice % len(jobs)].label, by=self.grid.admin)
        else:
            getattr(self, name.replace(" ", "_"))()

    def negotiate(self):
        self.grid.sweep()
        self.flow.settle()

    def disconnect(self):
        self.grid.agents.pop(self.second.name, None)
        Machine.objects.filter(id=self.second.id).update(connection="")

    def lose(self):
        self.disconnect()
        Machine.objects.filter(id=self.second.id).update(lease_ends_at=1, renewed_at=1)
        PoolState.objects.update(listening_at=time.time())
        leases.expire()

    def turn_off(self):
        drains.turn_off(self.grid.admin, self.second.name, "peaceful", "")

    def drain(self):
        with suppress(Conflict):
            drains.drain(self.grid.admin, self.second.name, "peaceful", "", False)

    def shrink(self):
        self.grid.configure("NUM_CPUS = 1")

    def prune(self):
        before = self.jobs()
        PoolState.objects.update(accounted_at=time.time())
        retention.prune(time.time() + 2 * 86400)
        self.pruned |= {label: before[label] for label in before.keys() - self.jobs().keys()}

    def jobs(self):
        return {job.label: counted(job) for job in Job.objects.select_related("run", "cluster", "owner")}


# Reading pages


def words_in(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def element(page, tag, element_id):
    return re.search(rf'<{tag} [^>]*?(?<= )id="{re.escape(element_id)}".*?</{tag}>', page, re.S)[0]


def numbers_in(markup):
    return [float(cell) for cell in re.findall(r'<td class="number[^"]*">([\d.]+)</td>', markup)]


def counts_in(text):
    return Counter({word: int(count) for count, word in re.findall(rf"(\d+) ({'|'.join(TABS)})\b", text)})


def linked_figures(page, prefix):
    """By state: a figure, and the address that it links to."""
    links = re.findall(rf'<a id="{prefix}-({"|".join(TABS)})"[^>]* href="([^"]*)">(.*?)</a>', page, re.S)
    return {
        word: (int(re.search(r"\d+", words_in(text))[0]), html.unescape(url)) for word, url, text in links
    }


def table_at(client, address):
    """The state that each row of a table of jobs shows."""
    page = client.get(address).text
    rows = re.findall(r'<tr id="job-([\d.]+)".*?class="badge (\w+)"', page, re.S)
    for stated in re.findall(r'role="status">(\d+ jobs? match[^<]*)', page):
        assert sum(map(int, re.findall(r"\d+", stated))) == len(rows)
    return dict(rows)


def cores_in(page):
    return tuple(map(int, re.search(r"Cores in use (\d+) of (\d+)", words_in(page)).groups()))


def filled_share(markup):
    bar = re.search(r'<svg class="bar".*?</svg>', markup, re.S)[0]
    return sum(map(float, re.findall(r'width="([\d.]+)%"', bar))) / 100


# The checks


def tables_and_exports_agree(client, jobs):
    words = {label: job.word for label, job in jobs.items()}
    assert table_at(client, "/jobs/") == words
    records = csv.DictReader(client.get("/jobs/export.csv").getvalue().decode().splitlines())
    assert {record["id"]: record["state"] for record in records} == words
    queued = sum(job.word in UNFINISHED_WORDS and not job.is_controller for job in jobs.values())
    assert f'role="status">{queued} job' in client.get("/jobs/?state=queue").text
    for tab in TABS:
        expected = {label: tab for label, job in jobs.items() if job.word == tab and not job.is_controller}
        assert table_at(client, f"/jobs/?state={tab}") == expected
        records = json.loads(client.get(f"/jobs/export.json?state={tab}").getvalue())
        assert {record["id"]: record["state"] for record in records} == expected


def the_overview_agrees(client, jobs):
    page = client.get("/").text
    totals = tally(jobs)
    figures = linked_figures(page, "now")
    assert +Counter({word: count for word, (count, _) in figures.items()}) == Counter(
        {word: totals[word] for word in UNFINISHED if totals[word]}
    )
    assert all(url == f"/jobs/?state={word}" for word, (_, url) in figures.items())
    people = re.findall(r"owner=(\w+)[^>]*>\w+</a></th>(.*?)</tr>", element(page, "section", "people"), re.S)
    for name, cells in people:
        own = tally(jobs, owner=name)
        assert numbers_in(cells)[1:] == [own["running"], own["idle"]]
    cores_by_person = [numbers_in(cells)[0] for _, cells in people]
    assert sum(cores_by_person) == cores_in(page)[0]
    return cores_in(page)


def submissions_agree(client, api, jobs, pruned, choice):
    page = client.get("/submissions/").text
    summaries = api.ok("GET", "/submissions")["submissions"]
    for summary in summaries:
        expected = tally(jobs | pruned, submission=summary["id"])
        totals = Counter(summary["totals"], failed=summary["failed"]) - Counter(completed=summary["failed"])
        assert totals == expected
        row = element(page, "tr", f"submission-{summary['id']}")
        text = words_in(re.search(r'<td class="progress">.*?<div class="help">(.*?)</div>', row, re.S)[1])
        if Dag.objects.filter(submission=summary["id"]).exists():
            dag = api.ok("GET", f"/submissions/{summary['id']}/dag")
            done, whole = dag["nodes"]["done"], dag["total"]
            ended = done + dag["nodes"]["failed"]
            assert counts_in(text.partition("jobs:")[2]) == expected
        else:
            ended = done = expected["completed"] + expected["failed"]
            whole = expected.total()
            assert counts_in(text) + Counter(completed=expected["completed"]) == expected
        assert text.startswith(f"{done} of {whole} ")
        assert filled_share(row) == pytest.approx(ended / whole, abs=0.001)
        if 'class="badge completed"' in row and summary["dag_exit_code"] is None:
            assert expected.keys() == {"completed"}

    key = summaries[choice % len(summaries)]["id"]
    address = f"/submissions/{key}/"
    page = client.get(address).text
    assert counts_in(words_in(re.search(r'class="row tally.*?</p>', page, re.S)[0])) == tally(
        jobs | pruned, submission=key
    )
    for word, (count, url) in linked_figures(page, "total").items():
        assert list(table_at(client, address + url).values()) == [word] * count


def fair_share_agrees(client, api, jobs, cores_used):
    idle = tally(jobs)["idle"]
    cores_wanted = tally(jobs, needs_slot=True)["idle"]
    whole_pool = element(client.get("/sharing/").text, "tbody", "group-&lt;none&gt;")
    assert numbers_in(whole_pool)[2:] == [cores_used, cores_wanted]
    assert counts_in(words_in(whole_pool))["idle"] == idle
    standing = api.ok("GET", "/groups")["groups"][0]
    assert (standing["used"], standing["waiting"], standing["idle_jobs"]) == (cores_used, cores_wanted, idle)

    on_page = Counter()
    for name, cells in re.findall(
        r'<tr id="user-.*?<a [^>]*>([^<]*)(.*?)</tr>', client.get("/sharing/users/").text, re.S
    ):
        on_page[name.strip()] += numbers_in(cells.replace(",", ""))[4]
    over_rest = Counter()
    for row in api.ok("GET", "/priorities")["users"]:
        over_rest[row["user"]] += row["idle_jobs"]
    assert on_page.keys() == over_rest.keys() <= {"ada", "bob"}
    assert on_page == over_rest == Counter({name: tally(jobs, owner=name)["idle"] for name in ("ada", "bob")})


def machines_and_monitoring_agree(client, api, jobs, cores):
    used, total = cores
    assert used == sum(Run.objects.open().values_list("cpus", flat=True)) <= total
    assert cores_in(client.get("/machines/").text) == cores
    machines = api.ok("GET", "/machines")["machines"]
    assert sum(machine["used_cpus"] for machine in machines) == used
    assert all(machine["used_cpus"] <= machine["cpus"] for machine in machines)

    totals = tally(jobs)
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    metrics = {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
    assert [metrics["caraway_jobs", word] for word in UNFINISHED] == [totals[word] for word in UNFINISHED]
    assert (metrics["caraway_cores_claimed",], metrics["caraway_cores",]) == cores
    samples.take(time.time())
    (sample,) = api.ok("GET", "/pool/samples")["samples"]
    assert (sample["cores_used"], sample["cores"]) == cores
    assert all(sample[word] == totals[word] for word in ("idle", "running", "held"))


def commands_agree(run, jobs):
    """condor_q lists only the queue, and its totals go by JobStatus."""
    listed = [line.split() for line in run("-allusers", "-af:j", "ShownState", "JobStatus").splitlines()]
    assert all(jobs[label].word == word for label, word, _ in listed)
    by_status = Counter(State(int(status)).word for *_, status in listed)
    assert +counts_in(run("-allusers", "-totals").partition("all users")[2]) == by_status


@pytest.fixture
def run_condor_q(api, monkeypatch, capsys):
    """The command, with its requests answered in this process."""
    monkeypatch.setenv("CARAWAY_URL", "http://127.0.0.1")
    monkeypatch.setenv("CARAWAY_TOKEN", "unused")
    monkeypatch.setattr(Client, "call", lambda _, method, path, body=None: api.ok(method, path, body))

    def run(*arguments):
        assert condor_q.main(list(arguments)) == 0
        return capsys.readouterr().out

    return run


def test_all_the_places_that_show_a_count_agree(
    grid, clock, tmp_path, outsider, client_of, api, run_condor_q
):
    client = client_of(outsider)
    submissions = st.tuples(st.sampled_from(sorted(KINDS)), st.integers(2, 5), st.integers(0, 1))
    steps = st.tuples(st.sampled_from([*ON_A_JOB, *ON_THE_POOL]), st.integers(0, 40))
    reached = []

    @seed(1)
    @settings(max_examples=4)
    @given(
        st.lists(submissions, min_size=4, max_size=7, unique_by=lambda submission: submission[0]),
        st.lists(steps, min_size=8, max_size=20),
        st.integers(0, 6),
    )
    @example(*EVERY_STATE)
    def check(submitted, taken, choice):
        with transaction.atomic():
            rate_limit._paid_until.clear()
            pool = RandomPool(grid, tmp_path, [grid.owner, outsider])
            for submission in submitted:
                pool.submit(*submission)
            for step in taken:
                pool.step(*step)

            jobs = pool.jobs()
            tables_and_exports_agree(client, jobs)
            cores = the_overview_agrees(client, jobs)
            submissions_agree(client, api, jobs, pool.pruned, choice)
            fair_share_agrees(client, api, jobs, cores_used=cores[0])
            machines_and_monitoring_agree(client, api, jobs, cores)
            commands_agree(run_condor_q, jobs)
            reached.append({*tally(jobs), *(["pruned"] if pool.pruned else [])})
            transaction.set_rollback(True)

    check()
    assert reached[0] == {*TABS, "pruned"}


def test_the_counts_of_an_attached_pool_agree(grid, ada):
    schedd = Schedd.objects.create(id=1, pool=AttachedPool.objects.create(name="campus"), name="ap")
    node = 'ClusterId = 8\nJobUniverse = 5\nDAGManJobId = 7\nAccountingGroup = "nice-user.bo"'
    ads = [
        'ClusterId = 7\nProcId = 0\nJobUniverse = 7\nCmd = "/usr/bin/condor_dagman"\nJobStatus = 2',
        *(f"{node}\nProcId = {proc}\nJobStatus = {status}" for proc, status in enumerate((1, 1, 2, 5))),
        f"{node}\nProcId = 4\nJobStatus = 4\nExitCode = 3",
    ]
    job_rows.record(schedd, [f'QDate = 1000\nOwner = "bo"\n{ad}' for ad in ads])

    figures = linked_figures(ada.get("/?pool=campus").text, "now")
    assert {word: count for word, (count, _) in figures.items()} == {"running": 1, "idle": 2, "held": 1}
    for word, (count, url) in figures.items():
        assert list(table_at(ada, url).values()) == [word] * count
    assert list(table_at(ada, "/jobs/?pool=campus&state=failed").values()) == ["failed"]
    assert table_at(ada, "/jobs/?pool=campus&state=completed") == {}
    assert "2 idle jobs" in ada.get("/sharing/?pool=campus").text
    # The Overview has no view of all pools, so it shows this one, and must link to this one's jobs
    assert linked_figures(ada.get("/?pool=all").text, "now")["idle"] == (0, "/jobs/?state=idle")
