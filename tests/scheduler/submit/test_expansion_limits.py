"""A few lines of macros can stand for gigabytes."""

import tracemalloc
from contextlib import contextmanager

import pytest

from caraway.errors import BadInput
from caraway.language.config import reader as config_file
from caraway.language.submit import Context, expand, limits, parse
from scheduler.jobs import queries, reader
from scheduler.models import Event, Job, Node
from tests.caraway.language.dag.test_reader import read

LARGE = f"executable = /bin/true\na = {'x' * 900}\nb = {'$(a)' * 1000}\n"


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", ["/submissions", "/previews"])
def test_jobs_that_differ_by_gigabytes_are_refused_before_they_are_made(grid, api, path):
    api.ok("GET", "/pool")  # loads the routes, which is slow while memory is traced
    with within(50):
        answer = api("POST", path, {"description": f"{LARGE}arguments = $(b) $(Process)\nqueue 2500"})
    assert answer.status_code == 400
    assert "limit of 100,000,000 bytes" in answer.text
    assert not Job.objects.exists()


def test_a_small_first_job_does_not_let_large_ones_through(grid, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BLOCK_TEXT", 5_000_000)
    with pytest.raises(BadInput, match="limit of 5,000,000 bytes"), within(50):
        grid.submit(f"{LARGE}m0 = small\narguments = $(m$(Process):$(b)) $(Process)\nqueue 100")
    assert not Job.objects.exists()


def test_macros_that_each_job_reads_anew_are_not_all_kept():
    macros = "".join(f"m{n} = $(b){n}\n" for n in range(150))
    description = parse(f"{LARGE}{macros}arguments = $SUBSTR(m$(Process),-3)\nqueue 150")
    with within(50):
        *_, last = expand(description, Context(1, "ada", 0)).jobs
    assert last == {"Args": '"149"'}


@pytest.mark.parametrize(("length", "count"), [(400, 2_000_000), (15_000, 50_000), (900_000, 100)])
def test_a_large_sweep_is_within_the_limits(length, count):
    description = parse(f"executable = a\narguments = {'x' * length} $(Process)\nqueue {count}")
    assert expand(description, Context(1, "ada", 0)).count == count


def test_a_node_of_a_large_dag_fails_if_its_variables_expand_past_its_share(flow, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BLOCK_TEXT", 1_000_000)
    flow.write("large.sub", f"{LARGE}arguments = $(words)\nqueue")
    flow.submit('JOB large large.sub\nJOB small large.sub\nVARS large words="$(b)"')
    assert Job.objects.count() == 2  # the controller, and the small node
    assert "passes its limit of 500,000 bytes" in str(Node.objects.get(name="large").outcome)


def test_a_dag_cannot_multiply_its_lines_by_including_them():
    files = {"inner": "PRIORITY a 1\n" * 300, "outer": "INCLUDE inner\n" * 300}
    with pytest.raises(BadInput, match="again and again"):
        read("JOB a a.sub\n" + "INCLUDE outer\n" * 300, files)


def test_knobs_that_each_multiply_themselves_are_limited_together():
    text = "".join(f"K{n} = {'x' * 99}\n" + f"K{n} = {f'$(K{n})' * 10}\n" * 3 for n in range(2500))
    with pytest.raises(BadInput, match="20,000,000 characters in all"), within(50):
        config_file.parse_text(text)


@pytest.mark.parametrize("columns", [{"columns": ["Args"]}, {"columns": ["split(Args)"]}, {}])
def test_text_that_jobs_share_is_listed_a_few_rows_at_a_time(grid, api, monkeypatch, columns):
    monkeypatch.setattr(queries, "MAX_TEXT", 10_000)
    cluster = grid.submit(f"executable = /bin/true\narguments = {'x' * 2000}\nqueue 20").cluster.id
    listed, paging = [], {}
    while paging != {"cursor": None}:
        page = api.ok("POST", "/jobs/query", columns | paging)
        assert len(page["rows"]) < 10
        listed += [row[0] for row in page["rows"]]
        paging = {"cursor": page["next"]}
    assert listed == [f"{cluster}.{proc}" for proc in range(20)]


def test_a_query_may_not_build_long_text_for_each_job(grid, api, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BUILT_TEXT", 10_000)
    grid.submit(f"executable = /bin/true\narguments = {'x' * 2000}\nqueue 20")
    answer = api("POST", "/jobs/query", {"columns": ["strcat(Args, ProcId)"]})
    assert (answer.status_code, "more than 10,000 characters" in answer.text) == (400, True)


def test_an_edit_may_not_store_long_text_for_each_job_of_a_cluster(grid, api, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BLOCK_TEXT", 20_000)
    long = f'"{"x" * 2000}"'
    grid.submit(f"executable = /bin/true\n+Shared = {long}\nqueue 20")
    refused = api.ok("POST", "/jobs/actions/edit", {"all": True, "attributes": {"Own": long}})
    assert (refused["changed"], "may take 1,000 bytes" in str(refused["skipped"])) == (0, True)
    assert api.ok("POST", "/jobs/actions/edit", {"all": True, "attributes": {"Shared": "1"}})["changed"] == 20
    assert Event.objects.latest("id").data["changes"] == {"Shared": ['"(2,002 characters)"', "1"]}
