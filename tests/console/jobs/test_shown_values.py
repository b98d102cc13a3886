"""The table sorts, searches and counts by what its rows show."""

import html
import json
import re
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.common import matches
from console.jobs import search
from scheduler.db import on_postgresql
from scheduler.jobs import queries
from scheduler.models import Job
from tests.console.jobs.test_table import address_in, labels, streamed
from tests.support.fake_pool import SLEEPER

ECHO = "executable = /bin/echo\n"


@pytest.fixture
def small_pages(monkeypatch):
    """So that a few jobs take as many pages and steps as a million would."""
    monkeypatch.setattr("console.jobs.pages.table.PAGE", 2)
    monkeypatch.setattr(search, "PAGE", 2)
    monkeypatch.setattr(search, "STEP_SECONDS", 0)
    monkeypatch.setattr(queries, "BATCH", 3)
    monkeypatch.setattr(queries, "GROWTH", 1)


def finished_scan(client, query):
    answer = client.get(f"/jobs/{query}")
    while onward := address_in(answer, r'id="scan-\d+"[^>]* hx-get="([^"]*)"'):
        answer = client.get(f"/jobs/{onward}")
    return answer


def pages(client, query):
    while query:
        answer = finished_scan(client, query)
        yield answer
        query = address_in(answer, r'href="([^"]*)" rel="next"')


def stated(answer):
    return re.search(r'id="matches".*?role="status">([^<]*)<', answer.text, re.S)[1]


@pytest.mark.parametrize(("heading", "order"), [
    ("Run time", "1.2 1.0 1.3 1.1 2.0 3.0"),
    ("State", "1.1 1.0 2.0 3.0 1.2 1.3"),
    ("Command", "1.3 1.1 1.2 1.0 3.0 2.0"),
    ("Submission", "3.0 1.0 1.1 1.2 1.3 2.0"),
    ("Owner", "1.0 1.1 1.2 1.3 3.0 2.0"),
])  # fmt: skip
def test_a_heading_sorts_by_what_its_column_shows_across_pages(
    ada, grid, outsider, small_pages, heading, order
):
    grid.join()
    grid.submit(f"{ECHO}arguments = $(word)\nqueue word in (d, B, c, a)", name="middle")
    grid.negotiate()
    grid.finish("1.0", exit_code=1)
    grid.finish("1.1")
    grid.submit("executable = /bin/arch\nhold = true\nqueue", by=outsider, name="Zebra")
    grid.submit("executable = /usr/bin/awk\nhold = true\nqueue")
    for proc, seconds in enumerate((200, 4000)):
        Job.objects.filter(id=grid.job(f"1.{proc}").id).update(wall_seconds=seconds)
    for proc, seconds in ((2, 10), (3, 2000)):
        Job.objects.filter(id=grid.job(f"1.{proc}").id).update(started_at=time.time() - seconds)
    query = address_in(ada.get("/jobs/"), rf'href="([^"]*)">{heading}<')
    assert [label for page in pages(ada, query) for label in labels(page)] == order.split()


@pytest.fixture
def varied(grid):
    grid.join(cpus=1)
    grid.submit(
        f"{ECHO}arguments = \"'it''s Über' --lr $(lr) --seed $(n)\"\nqueue lr, n from (\n0.3 4\n4 3\n)"
    )
    grid.submit('shell = grep "a  b" < in | wc\nhold = true\n+Site = "Oslo"\nqueue', name="Ärger im Paradies")
    grid.negotiate()
    grid.finish("1.0", exit_code=7)
    grid.act("remove", "1.1", reason="wrong data")


@pytest.mark.parametrize(("text", "found"), [
    ("/bin/echo 'it'\"'\"'s Über' --lr 4", "1.1"),
    ("echo it's üBER", "1.1 1.0"),
    ("U\N{COMBINING DIAERESIS}ber", "1.1 1.0"),
    ("--seed 4", "1.0"),
    ("3 echo", "1.1"),
    ('echo "4 --seed"', "1.1"),
    ('grep "a  b" < in', "2.0"),
    ("paradies ärger ada held", "2.0"),
    ("oslo", "2.0"),
    ("Exit code 7", "1.0"),
    ("wrong da", "1.1"),
    ("1.1", "1.1"),
    ("echo grep", ""),
    ("''", ""),
])  # fmt: skip
def test_whatever_a_row_shows_finds_it(ada, varied, text, found):
    assert labels(ada.get("/jobs/", {"q": text, "columns": "Site"})) == found.split()


def test_a_setting_finds_a_row_only_where_it_is_shown(ada, grid, client_of, outsider):
    grid.submit(f"{SLEEPER}environment = SITE=$(site)\nqueue site in (oslo, rome, oslo2)")
    grid.submit(f"{SLEEPER}environment = SITE=oslo\nqueue 2")
    assert labels(ada.get("/jobs/?q=site=oslo")) == ["1.2", "1.0"]
    assert labels(ada.get("/jobs/", {"q": "environment = SITE=rome"})) == ["1.1"]
    for text in ("oslo", "environment"):
        assert labels(client_of(outsider).get("/jobs/", {"q": text})) == []


def test_a_node_is_found_as_its_row_names_it(ada, grid):
    grid.submit(f'{SLEEPER}+DAGNodeName = "fit$(n)"\nqueue n in (1, 2)')
    assert labels(ada.get("/jobs/", {"q": "Node fit2"})) == ["1.1"]


def test_a_job_too_short_to_be_timed_has_a_run_time_and_one_that_never_ran_has_none(ada, varied):
    Job.objects.update(wall_seconds=0)
    cells = re.findall(r'class="number push">([^<]*)', ada.get("/jobs/?sort=job.run_time").text)
    assert cells == ["under 1 s", "", ""]


def test_an_option_stays_on_one_line(ada, varied):
    assert '<span class="nowrap">--seed</span>' in ada.get("/jobs/").text


def test_what_another_users_row_hides_does_not_find_it(client_of, outsider, varied):
    bob = client_of(outsider)
    for text in ("über", "ada grep", "oslo", "Exit code", "wrong da", "node1"):
        assert labels(bob.get("/jobs/", {"q": text, "columns": "Site"})) == []
        assert 'id="job-' not in bob.get("/search/", {"q": text}).text


def test_the_search_page_and_the_list_of_submissions_find_words_in_any_case(ada, varied):
    assert re.findall(r'id="job-([\d.]+)"', ada.get("/search/", {"q": "echo --seed 3"}).text) == ["1.1"]
    for address in ("/search/", "/submissions/"):
        assert re.findall(r'id="submission-(\d+)"', ada.get(address, {"q": "PARADIES äRG"}).text) == ["2"]
        assert 'id="submission-' not in ada.get(address, {"q": "ä.*"}).text


@pytest.mark.parametrize("query", [
    "state=queue", "state=history", "owner=ada", "q=sleep", "constraint=Size>3", "q=mixed&sort=job.run_time",
    "submission=1&state=running", "since=2001-01-01T00:00",
])  # fmt: skip
def test_every_page_of_a_filtered_table_states_as_many_matches_as_its_export_has(
    ada, busy, small_pages, query
):
    exported = len(json.loads(streamed(ada.get(f"/jobs/export.json?{query}"))))
    assert {stated(page) for page in pages(ada, f"?{query}")} == {f"{exported} jobs match"}


@pytest.mark.parametrize("query", ["q=sleep", "owner=ada"])
def test_a_count_that_would_take_long_stops_short_until_it_is_asked_for(
    ada, busy, small_pages, monkeypatch, query
):
    monkeypatch.setattr(search, "MOST_READ_TO_COUNT", 6)
    monkeypatch.setattr(matches, "MOST_COUNTED", 6)
    first = finished_scan(ada, f"?{query}")
    assert stated(first) == "At least 6 jobs match"
    counted = finished_scan(ada, address_in(first, r'id="count-all"[^>]* hx-get="([^"]*)"'))
    assert (stated(counted), labels(counted)) == ("10 jobs match", labels(first))
    assert stated(ada.get(address_in(counted, r'ws-connect="/live([^"]*)"'))) == "10 jobs match"


def test_history_is_counted_without_reading_the_queue(ada, busy, small_pages):
    if on_postgresql():
        pytest.skip("PostgreSQL reads so small a table whole")
    with CaptureQueriesContext(connection) as made:
        assert stated(ada.get("/jobs/?state=history")) == "3 jobs match"
    counts = [query["sql"] for query in made if query["sql"].startswith("SELECT COUNT(*)")]
    plans = [connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall() for sql in counts]
    assert plans
    assert all("job_by_state (state=?" in str(plan) for plan in plans)


@pytest.mark.parametrize(("address", "words"), [
    ("/submissions/?q=mix", "1 submission matches"),
    ("/machines/?q=node", "1 machine matches"),
    ("/slots/?q=node", "1 slot matches"),
    ("/jobs/1.4/attributes/?q=/bin/sleep", "1 attribute matches"),
    ("/sharing/users/?q=ada", "1 user matches"),
    ("/admin/scheduler/user/?q=ad", "2 users match"),
    ("/admin/scheduler/job/?state__exact=2", "4 jobs match"),
])  # fmt: skip
def test_each_other_filtered_table_says_how_many_match(client_of, admin, busy, address, words):
    assert words in client_of(admin).get(address).text


@pytest.mark.parametrize(("text", "cell"), [
    ("arguments = -v --seed $(n) out", "/bin/sleep -v [--seed 2 ]out"),
    ("arguments = /a/very/long/way/down/to/$(n).csv " + "x " * 30, "/bin/sleep …/[2.csv ]x x … x x"),
    ("arguments = 5\ninput = /data/$(n).txt", "/bin/sleep 5input = /data/[2.txt]"),
    ('+Tree = "<oak$(n)>"', "/bin/sleep 600Tree = [<oak2>]"),
    ('+DAGNodeName = "fit$(n)"', "/bin/sleep 600Node [fit2]"),
])  # fmt: skip
def test_a_row_picks_out_what_tells_its_job_apart_even_when_it_is_alone(ada, grid, text, cell):
    grid.submit(f"{SLEEPER}{text}\nqueue n in (1, 2)")
    markup = re.search(r'class="command">(.*?)</td>', ada.get("/jobs/?constraint=ProcId==1").text)[1]
    for pattern, sign in {
        '<span class="folded">.*?</span>': "…",
        "<b>": "[",
        "</b>": "]",
        "<.*?>": "",
    }.items():
        markup = re.sub(pattern, sign, markup)
    assert html.unescape(markup) == cell


def test_the_jobs_page_has_a_tab_for_each_common_state_that_a_job_has(ada, busy):
    tabs = re.findall(
        r'<label><input class="at-once" type="radio" name="state" value="(\w*)"', ada.get("/jobs/").text
    )
    assert tabs == ["", "idle", "running", "held", "completed", "failed"]
