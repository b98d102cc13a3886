"""The three pieces of work in examples/README.md, each done wholly in the browser."""

import re
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.pools.pool import clean_environment
from benchmarks.pools.process import Process
from tests.browser.steps import SUBMISSION, click, confirm
from tests.support.paths import ROOT

pytestmark = [
    pytest.mark.long,
    pytest.mark.once("it follows the examples, whose pages have tests of their own"),
]

EXAMPLES = ROOT / "examples"


def follow(page, *links):
    for name in links:
        page.get_by_role("link", name=name, exact=True).first.click()


def submit(page):
    page.locator("#queue").click()
    page.wait_for_url(SUBMISSION)


def outputs(page, name):
    """What each job left under this name, once the submission has ended."""
    expect(page.locator("#remove-all")).to_have_count(0)
    with page.expect_download() as download:
        follow(page, "Download outputs")
    with zipfile.ZipFile(download.value.path()) as archive:
        return [archive.read(path).decode() for path in archive.namelist() if Path(path).name == name]


def test_a_sweep_over_500_files_whose_failures_are_fixed(page, work):
    subprocess.run([EXAMPLES / "sweep/make-samples.sh"], cwd=work, check=True)
    page.goto("/")
    follow(page, "Submit")
    page.get_by_label("Add files").set_input_files([*sorted(work.iterdir()), EXAMPLES / "sweep/sum.sh"])
    expect(page.locator("#files")).to_contain_text("501 files", timeout=120_000)
    page.get_by_label("Command").fill("./sum.sh")
    click(page, "List the uploaded files")
    expect(page.locator("#preview")).to_contain_text("500 jobs will be queued")
    submit(page)
    expect(page.locator("#total-completed")).to_have_text("490 completed", timeout=120_000)
    sums = outputs(page, "stdout")
    complaints = sorted(filter(None, outputs(page, "stderr")))
    assert complaints == [f"sample-{n:03}.txt: line 2 is not a number: 1,5\n" for n in range(50, 501, 50)]

    fixed = [work / complaint.split(":")[0] for complaint in complaints]
    for sample in fixed:
        sample.write_text(sample.read_text().replace(",", "."))
    follow(page, "Rerun 10 failed")
    expect(page.locator("#files")).to_contain_text("501 files")
    page.get_by_label("Add files").set_input_files(fixed)
    expect(page.locator("#preview")).to_contain_text("10 jobs will be queued")
    submit(page)
    expect(page.locator("#total-completed")).to_have_text("10 completed")
    sums += outputs(page, "stdout")
    assert sorted(map(float, filter(None, sums))) == [n + 1.5 for n in range(1, 501)]


def test_a_dag_of_three_stages(page):
    page.goto("/")
    follow(page, "Submit", "Submit a DAG")
    page.wait_for_url(re.compile("dag"))
    page.get_by_label("Add files").set_input_files(sorted((EXAMPLES / "pipeline").iterdir()))
    expect(page.locator("#preview")).to_contain_text("3 nodes in 3 layers")
    submit(page)
    expect(page.locator("#node-counts")).to_contain_text("3 done")
    assert outputs(page, "answer.txt") == ["There are 1229 primes below 10000.\n"]


def add(page, thing, fields, *buttons):
    follow(page, f"Add {thing}")
    for label, value in fields.items():
        page.get_by_label(label).fill(value)
    for name in ("Save", *buttons):
        click(page, name)
    expect(page.locator("#changelist-form")).to_contain_text(fields["Name"])


def submit_sleepers(page, group, licence=""):
    follow(page, "Submit")
    page.get_by_label("Command").fill("/bin/sleep 600")
    page.get_by_label("How many").fill("10")
    page.get_by_label("Group", exact=True).select_option(group)
    page.get_by_label("Licences and other limits").fill(licence)
    submit(page)


def expect_cores(page, **groups):
    """For each group its quota, the cores in use, and those that it waits for."""
    follow(page, "Fair share")
    for group, cores in groups.items():
        figures = page.locator(f"#group-{group} td.number:not(.wide-only)")
        expect(figures).to_have_text([str(number) for number in cores])


@pytest.mark.config("NUM_CPUS = 4")
def test_groups_a_licence_and_a_second_machine(page, pool, work):
    page.goto("/")
    follow(page, "Fair share", "Edit groups")
    add(page, "accounting group", {"Name": "physics", "Dynamic quota": "0.75"}, "Save this change")
    add(page, "accounting group", {"Name": "chemistry", "Dynamic quota": "0.25"}, "Save this change")
    follow(page, "Fair share", "Limits", "Edit limits")
    add(page, "concurrency limit", {"Name": "solver", "Size": "1"})
    submit_sleepers(page, "physics")
    submit_sleepers(page, "chemistry", "solver")
    chemistry = page.url
    expect_cores(page, physics=(3, 3, 7), chemistry=(1, 1, 9))

    follow(page, "Machines")
    click(page, "Add a machine")
    page.get_by_role("dialog").get_by_label("Name").fill("second")
    confirm(page, "Get the command")
    command = page.locator("#join-command").inner_text()
    if "--allow-root" in page.get_by_role("dialog").inner_text():  # its advice to an admin who is root
        command += " --allow-root"
    environment = clean_environment() | {"HOME": str(work), "PATH": pool.env["PATH"]}
    with closing(Process(["bash", "-c", command], environment, work / "agent.log")):
        follow(page, "Watch it join")
        expect(page.get_by_role("link", name=re.compile(r"^1\.\d$"))).to_have_count(3)
        expect_cores(page, physics=(6, 6, 4), chemistry=(2, 1, 9))
        follow(page, "Limits")
        expect(page.locator("#limit-solver")).to_contain_text("1 of 1 in use")
        page.goto(chemistry)
        expect(page.locator("#waiting-summary tr")).to_have_text([re.compile("9 jobs.*solver", re.S)])

        follow(page, "Fair share", "Limits", "Edit limits", "solver")
        page.get_by_label("Size").fill("2")
        click(page, "Save")
        expect(page.locator("#changelist-form")).to_contain_text("solver")
        expect_cores(page, physics=(6, 6, 4), chemistry=(2, 2, 8))
