import re
from itertools import pairwise
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.pools import until
from tests.browser.steps import click
from tests.support.commands import lines_of, populate, script


@pytest.mark.once("it is about the form; tests/scheduler/dags repeats the queries")
def test_an_uploaded_dag_shows_why_a_node_failed_and_goes_on_after_an_edit(page, work, accessible):
    files = {
        "flow.dag": "JOB fetch fetch.sub\r\njob Fit fit.sub\r\nJOB plot fetch.sub\r\n"
        "PARENT fetch CHILD Fit\r\nParent Fit Child plot\r\n",
        "fetch.sub": "executable = /bin/echo\narguments = 42\noutput = $(JOB).txt\nqueue\n",
        "fit.sub": "executable = fit.sh\ntransfer_input_files = fetch.txt\nqueue\n",
        "fit.sh": '#!/bin/sh\necho "cannot fit $(cat fetch.txt)" >&2\nexit 3\n',
    }
    populate(work / "tides", files)
    page.goto("/submit/")
    page.get_by_role("link", name="Submit a DAG").click()
    page.get_by_label("Add a folder").set_input_files(work / "tides")
    expect(page.locator("#files li")).to_have_count(4)
    expect(page.locator("#preview")).to_contain_text("3 nodes in 3 layers")
    accessible(page)
    page.locator("#queue").click()

    failed = page.get_by_role("region", name="Node Fit")
    expect(failed).to_contain_text("exited with code 3")
    expect(failed).to_contain_text("cannot fit 42")
    expect(page.locator("#graph").get_by_label("plot: Blocked by a failure")).to_be_visible()
    accessible(page)
    its_failure = f'#attention a[href^="{urlsplit(page.url).path}"]'  # other tests leave theirs
    page.goto("/")
    page.locator(its_failure).first.wait_for()
    page.go_back()

    click(page, "Retry failed nodes")
    page.locator("summary", has_text="tides/fit.sh").click()
    page.get_by_label("tides/fit.sh").fill("#!/bin/sh\ngrep 42 fetch.txt\n")
    page.get_by_role("button", name="Retry", exact=True).click()
    expect(page.locator("#node-counts")).to_contain_text("3 done")
    expect(page.locator("#total-completed")).to_have_text("3 completed")
    expect(page.locator("#timeline tbody svg rect:not(.waited)")).to_have_count(3)
    expect(page.locator("#remove-all")).to_have_count(0)
    page.goto("/")
    expect(page.locator(its_failure)).to_have_count(0)


@pytest.mark.once("it is about the form; tests/scheduler/dags repeats the queries")
def test_the_dag_form_keeps_its_fields_through_an_error_and_a_reload(page, work):
    node = "JOB {} {{\nexecutable = /bin/true\n}}\n"
    populate(work, {"a.dag": node.format("one"), "b.dag": node.format("one") + node.format("two")})
    page.goto("/submit/")
    page.get_by_role("link", name="Submit a DAG").click()
    page.get_by_label("Add files").set_input_files([work / "a.dag", work / "b.dag"])
    name, most, preview = page.locator("#id_name"), page.locator("#id_max_jobs"), page.locator("#preview")
    address = page.url
    page.get_by_label("DAG file").select_option("b.dag")
    expect(preview).to_contain_text("2 nodes")
    page.reload()
    expect(preview).to_contain_text("2 nodes")

    name.fill("tides")
    most.fill("-1")
    page.locator("#queue").click()
    expect(page.locator("#fault")).to_contain_text("Most nodes at once")
    page.reload()
    expect(page.locator("#fault")).to_contain_text("Most nodes at once")
    expect(page.locator("#files li")).to_have_count(2)
    expect(name).to_have_value("tides")
    expect(most).to_have_value("-1")

    most.fill("1")
    expect(preview).to_contain_text("2 nodes")
    most.press("Control+Enter")
    expect(page.locator("#node-counts")).to_contain_text("2 done")
    page.goto(address)
    expect(name).to_have_value("")


@pytest.mark.config("NUM_CPUS = 2")
def test_rest_the_open_page_and_condor_q_agree_on_a_chain_across_a_restart(page, pool, work):
    names = [f"n{at}" for at in range(6)]
    job = script(work / "step.sh", f"echo $1 >> {work}/trace\nuntil [ -e {work}/$1.go ]; do sleep 0.05; done")
    lines = [f"JOB {name} step.sub" for name in names] + [f"PARENT {a} CHILD {b}" for a, b in pairwise(names)]
    populate(
        work, {"flow.dag": "\n".join(lines), "step.sub": f"executable = {job}\narguments = $(JOB)\nqueue"}
    )
    printed = pool.run("condor_submit_dag", "flow.dag", cwd=work).stdout
    address, dag = re.search(r"/submissions/\d+", printed)[0], re.search(r"cluster (\d+)", printed)[1]
    page.goto(f"{address}/")
    seen = []

    def poll():
        """The page and the controller follow the totals, so reading those last gives each its bound."""
        shown = page.locator("#totals").inner_text()
        on_page = int(found[1]) if (found := re.search(r"(\d+) completed", shown)) else 0
        (in_queue,) = pool.rows("condor_q", dag, "-af", "DAG_JobsCompleted") or pool.rows(
            "condor_history", dag, "-af", "DAG_JobsCompleted"
        )
        seen.append((on_page, int(in_queue), pool.api("GET", address)[1]["totals"]["completed"]))
        assert max(seen[-1]) == seen[-1][-1]
        return seen[-1]

    for done, name in enumerate(names):
        until(lambda done=done, name=name: poll() == (done,) * 3 and name in lines_of(work / "trace"), 90)
        if done == 3:
            pool.restart()
        assert poll() == (done,) * 3
        *_, batch = (row for row in pool.rows("condor_q") if "flow.dag+" in row)
        assert (batch.split()[4], batch.split()[7]) == (str(done or "_"), "6")
        (work / f"{name}.go").touch()
    until(lambda: poll() == (6, 6, 6), 90)
    expect(page.locator("#node-counts")).to_contain_text("6 done")
    assert all(list(series) == sorted(series) for series in zip(*seen, strict=True))
