"""The manual's commands, run as a reader would."""

import json
import re
from contextlib import closing

import pytest

from benchmarks.pools import running, until
from benchmarks.pools.pool import clean_environment
from benchmarks.pools.process import Process
from scheduler.models import ConcurrencyLimit
from tests.scheduler.notifications.conftest import Receiver
from tests.support.commands import populate
from tests.support.paths import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
own_pool = pytest.mark.config("NUM_CPUS = 16")  # for commands that add users or change their standing


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no {language} block"
    return found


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


@own_pool
def test_getting_started_prints_what_it_promises(pool, work):
    printed = shell(pool, work, *blocks("docs/getting-started.md", "sh"))
    for words in ("9\n16\n25\n", "No machine is large enough", "sum 50\n", '"name":"hello"', "caraway agent"):
        assert words in printed


def test_the_jobs_of_submitting_run_in_the_folder_and_give_their_counts(pool, work):
    (work / "count.sub").write_text(blocks("docs/submitting.md", "submit")[0])
    printed = shell(pool, work, *blocks("docs/submitting.md", "sh"))
    assert f"running in {work}\n" in printed
    assert "All jobs done.\n3\n5\n" in printed


def test_the_example_of_quoting_gives_the_words_that_it_shows(pool, work):
    pool.submit(blocks("docs/submitting.md", "submit")[1], work, "output=said", "log=job.log")
    pool.run("condor_wait", "job.log", cwd=work)
    assert (work / "said").read_text() == "--title two words --owner Ada's lab\n"


def test_policy_examples_draw_no_warning(pool, work):
    for text in blocks("docs/policy.md", "submit"):
        assert pool.run("condor_submit", "-", stdin=text, cwd=work).stderr == ""


@own_pool
def test_the_commands_of_sharing_set_a_priority_factor(pool, work):
    assert "factor of ann was set to 500" in shell(pool, work, *blocks("docs/sharing.md", "sh"))


@pytest.fixture(scope="module")
def new_pool(once, kind):
    """One start for three tests that would disturb the shared pool. Only that of rest.md queues jobs."""
    with running(kind) as pool:
        yield pool
        pool.check()


def test_the_calls_of_rest_run_a_job_and_release_a_held_one_with_more_memory(new_pool):
    pool, work = new_pool, new_pool.scratch()
    submitting, releasing = blocks("docs/rest.md", "sh")
    hold_one = "echo queue | condor_submit executable=/bin/true hold=true request_memory=100 - >/dev/null"
    printed = shell(pool, work, submitting, hold_one, releasing)
    submitted, ended, output, held, released = filter(None, printed.splitlines())
    assert [json.loads(submitted)[field] for field in ("id", "cluster", "count")] == [1, 1, 3]
    assert (json.loads(ended)["totals"]["completed"], output) == (3, "job 0")
    assert [row[-2:] for row in json.loads(held)["rows"]] == [["submitted on hold at user's request", 200]]
    assert json.loads(released)["changed"] == 1
    assert until(lambda: pool.rows("condor_history", 2, "-af", "RequestMemory", "ExitCode")) == ["4096 0"]


def test_the_agent_of_files_joins(new_pool):
    pool, work = new_pool, new_pool.scratch()
    on_the_server, on_the_machine = blocks("docs/files.md", "sh")[0].splitlines()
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


def test_the_check_in_notices_passes_a_real_call_and_no_altered_or_old_one(new_pool, clock):
    pool, is_genuine = new_pool, defined_by("docs/notices.md")["is_genuine"]
    with Receiver() as receiver:
        pool.manage("configure", f"WEBHOOK_ALLOWED_HOSTS = {receiver.host}")
        secret = pool.api("PUT", "/account/webhook", {"url": receiver.url})[1]["secret"]
        pool.api("POST", "/account/webhook/test")
        receiver.timeout = 60
        receiver.handle_request()
        pool.api("DELETE", "/account/webhook")
    ((_, headers, body),) = receiver.calls
    assert is_genuine(secret, headers, body)
    assert not is_genuine(secret, headers, body + b" ")
    clock.move(3600)
    assert not is_genuine(secret, headers, body)


def test_the_live_page_of_console_renders_whole_and_in_part(once, owner, rf, settings, tmp_path):
    templates = {
        "limits/page.html": '<h1>Limits</h1>{% include "limits/_table.html" %}',
        "limits/_table.html": '<p id="limits">{{ limits|join:", " }}</p>',
    }
    populate(tmp_path, templates)
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    view, request = defined_by("docs/console.md")["limits"], rf.get("/limits/")
    request.user = owner
    ConcurrencyLimit.objects.create(name="solver", size=1)
    assert view(request).text == '<h1>Limits</h1><p id="limits">solver</p>'
    ConcurrencyLimit.objects.create(name="archive", size=3)
    assert view.live.render_parts(request, {}) == ['<p id="limits">archive, solver</p>']


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
