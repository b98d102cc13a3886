"""The examples of docs/submitting.md, run as a reader would."""

import re
from pathlib import Path

MANUAL = (Path(__file__).parents[2] / "docs/submitting.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)


def test_the_shell_examples_run(pool, work):
    (work / "count.sub").write_text(blocks("submit")[0])
    printed = pool.run("sh", "-ec", "\n".join(blocks("sh")), cwd=work).stdout
    assert f"running in {work}\n" in printed
    assert "All jobs done.\n3\n5\n" in printed


def test_the_example_of_quoting_gives_the_words_that_it_shows(pool, work):
    pool.submit(blocks("submit")[1], work, "output=said", "log=job.log")
    pool.run("condor_wait", "job.log", cwd=work)
    assert (work / "said").read_text() == "--title two words --owner Ada's lab\n"
