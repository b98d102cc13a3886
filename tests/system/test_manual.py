"""The manual's commands, run as a reader would."""

import re
from pathlib import Path

import pytest

TOP = Path(__file__).parents[2]
PAGES = [*TOP.glob("*.md"), *TOP.glob("docs/*.md")]
own_pool = pytest.mark.config("NUM_CPUS = 16")  # for commands that add users or change their standing


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (TOP / page).read_text(), re.MULTILINE | re.DOTALL)


def shell(pool, work, *scripts):
    return pool.run("sh", "-ec", "\n".join(scripts), cwd=work).stdout


def test_the_readme(pool, work):
    printed = shell(pool, work, blocks("README.md", "sh")[1].replace("~/.caraway", str(pool.home)))
    assert printed.startswith("Linux ")
    assert re.search(r"^\d+\.0 - \d+\.9$", printed, re.MULTILINE)


@own_pool
def test_getting_started(pool, work):
    printed = shell(pool, work, *blocks("docs/getting-started.md", "sh"))
    for words in ("9\n16\n25\n", "No machine is large enough", "sum 50\n", '"name":"hello"', "caraway agent"):
        assert words in printed


def test_submitting(pool, work):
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
def test_sharing(pool, work):
    assert "factor of ann was set to 500" in shell(pool, work, *blocks("docs/sharing.md", "sh"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
