"""The manual's commands, run as a reader would."""

import json
import re
from contextlib import closing

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.pool import clean_environment
from benchmarks.pools.process import Process
from scheduler.models import ConcurrencyLimit
from tests.support.commands import populate
from tests.support.manual import all_blocks, blocks, follow
from tests.support.receivers import running_receiver

pytestmark = [
    pytest.mark.long,
    pytest.mark.once("it checks the manual, whose commands have their own tests"),
]

own_pool = pytest.mark.config("NUM_CPUS = 16")  # for commands that add users or change their standing


def shell(pool, work, *scripts):
    return pool.run("sh", "-ec", "\n".join(scripts), cwd=work).stdout


def defined_by(page):
    (code,), names = blocks(page, "python"), {}
    exec(code, names)
    return names


def test_the_readmes_commands_run_a_job_and_queue_ten(pool, work):
    printed = shell(pool, work, blocks("README.md", "sh")[1].replace("~/.caraway", str(pool.home)))
    assert printed.startswith("Linux ")
    assert re.search(r"^\d+\.0 - \d+\.9$", printed, re.MULTILINE)


@pytest.mark.parametrize("guide", ["first-hour", "python-sweep", "pipeline", "interactive"])
def test_a_guide_prints_what_it_promises(pool, work, guide):
    assert follow(all_blocks(f"docs/guides/{guide}.md"), pool, work)


@pytest.fixture
def two_gpus(pool):
    knobs = {
        "MACHINE_RESOURCE_GPUs": "0, 1",
        "GPUs_Capability": "8.0",
        "GPUs_GlobalMemoryMb": "40000",
        "STARTD_ATTRS": "GPUs_Capability GPUs_GlobalMemoryMb",
    }
    assert pool.api("PATCH", "/configuration", {"knobs": knobs})[0] == 200
    yield
    assert pool.api("PATCH", "/configuration", {"knobs": dict.fromkeys(knobs)})[0] == 200


def test_each_job_of_the_gpu_guide_gets_one_gpu(pool, work, two_gpus):
    listing, *outputs = follow(all_blocks("docs/guides/gpu-job.md"), pool, work)
    assert "40000" in listing
    assert len(re.findall(r"on GPU [01]$", "".join(outputs), re.MULTILINE)) == 4


@pytest.mark.parametrize("in_shared_folder", [False, True])
def test_the_job_of_the_long_guide_goes_on_from_its_checkpoint(pool, work, in_shared_folder):
    guide = all_blocks("docs/guides/long-job.md")
    if in_shared_folder:  # as the guide's last paragraph says
        transfers = re.compile(r"should_transfer_files.*\ntransfer_input_files.*")
        guide = [it._replace(text=transfers.sub("should_transfer_files = NO", it.text)) for it in guide]
    *_, output, _removal = follow(guide, pool, work)
    first_start, stop, second_start = map(int, re.findall(r"after step (\d+)", output))
    assert first_start < stop == second_start
    assert (work / "checkpoint").exists() == in_shared_folder


def test_the_example_of_quoting_gives_the_words_that_it_shows(pool, work):
    pool.submit(blocks("docs/reference/submitting.md", "submit")[0], work, "output=said", "log=job.log")
    pool.run("condor_wait", "job.log", cwd=work)
    assert (work / "said").read_text() == "--title two words --owner Ada's lab\n"


def test_policy_examples_draw_no_warning(pool, work):
    for text in blocks("docs/reference/policy.md", "submit"):
        assert pool.run("condor_submit", "-", stdin=text, cwd=work).stderr == ""


@own_pool
def test_the_commands_of_fair_share_set_a_priority_factor(pool, work):
    assert "factor of ann was set to 500" in shell(pool, work, *blocks("docs/reference/fair-share.md", "sh"))


@pytest.fixture(scope="module")
def new_pool(kind, blank_home):
    """One start for three tests that would disturb the shared pool. Only that of rest.md queues jobs."""
    with running(kind, like=blank_home) as pool:
        yield pool
        pool.check()


def test_the_calls_of_rest_run_a_job_and_release_a_held_one_with_more_memory(new_pool):
    pool, work = new_pool, new_pool.scratch()
    submitting, releasing = blocks("docs/reference/rest.md", "sh")
    hold_one = "echo queue | condor_submit executable=/bin/true hold=true request_memory=100 - >/dev/null"
    printed = shell(pool, work, submitting, hold_one, releasing)
    submitted, ended, output, held, released = filter(None, printed.splitlines())
    assert [json.loads(submitted)[field] for field in ("id", "cluster", "count")] == [1, 1, 3]
    assert (json.loads(ended)["totals"]["completed"], output) == (3, "job 0")
    assert [row[-2:] for row in json.loads(held)["rows"]] == [["submitted on hold at user's request", 200]]
    assert json.loads(released)["changed"] == 1
    assert until(lambda: pool.rows("condor_history", 2, "-af", "RequestMemory", "ExitCode")) == ["4096 0"]


def test_the_agent_of_machines_joins(new_pool):
    pool, work = new_pool, new_pool.scratch()
    on_the_server, on_the_machine = blocks("docs/reference/machines.md", "sh")[0].splitlines()
    token = shell(pool, work, on_the_server).split()[-1]
    command, addresses = re.subn(r"https://\S+", pool.url, on_the_machine)
    assert addresses == 1
    command = re.sub(r"\bTOKEN\b", token, command)
    environment = clean_environment() | {"HOME": str(work), "PATH": pool.env["PATH"]}
    with closing(Process(["bash", "-c", command], environment, work / "agent.log")) as agent:
        domains = until(
            lambda: not agent.alive or pool.rows("condor_status", "node7", "-af", "FileSystemDomain")
        )
        assert domains == ["lab"], agent.output()


def test_the_check_in_notifications_passes_a_real_call_and_no_altered_or_old_one(new_pool, clock):
    pool, is_genuine = new_pool, defined_by("docs/reference/notifications.md")["is_genuine"]
    with running_receiver() as receiver:
        pool.manage("configure", f"WEBHOOK_ALLOWED_HOSTS = {receiver.host}")
        secret = pool.api("PUT", "/account/webhook", {"url": receiver.url})[1]["secret"]
        pool.api("POST", "/account/webhook/test")
        until(lambda: receiver.calls)
        pool.api("DELETE", "/account/webhook")
    ((_, headers, body),) = receiver.calls
    assert is_genuine(secret, headers, body)
    assert not is_genuine(secret, headers, body + b" ")
    clock.move(3600)
    assert not is_genuine(secret, headers, body)


def test_the_live_page_of_contributing_renders_whole_and_in_part(owner, rf, settings, tmp_path):
    templates = {
        "limits/page.html": '<h1>Limits</h1>{% include "limits/_table.html" %}',
        "limits/_table.html": '<p id="limits">{{ limits|join:", " }}</p>',
    }
    populate(tmp_path, templates)
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    view, request = defined_by("CONTRIBUTING.md")["limits"], rf.get("/limits/")
    request.user = owner
    ConcurrencyLimit.objects.create(name="solver", size=1)
    assert view(request).text == '<h1>Limits</h1><p id="limits">solver</p>'
    ConcurrencyLimit.objects.create(name="archive", size=3)
    assert view.live.render_parts(request, {}) == ['<p id="limits">archive, solver</p>']
