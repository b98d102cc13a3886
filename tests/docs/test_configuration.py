"""The configuration that the manual shows is read whole, and does what the manual says."""

import re

import pytest

from scheduler.operations.config.imports import import_text
from tests.support.paths import ROOT
from tests.support.queue import running, submit

DOCS = ROOT / "docs"


def example(page):
    return re.search(r"```ini\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["sharing.md", "administration.md"])
def test_nothing_is_ignored(grid, page):
    imported = import_text(example(page), grid.admin)
    assert imported.diff
    assert (imported.ignored, imported.warnings) == ([], [])


def test_deep_runs_eight_while_coast_is_idle(grid):
    grid.configure(example("sharing.md"))
    grid.join(cpus=20)
    submit(grid, 20, "accounting_group = ocean.deep")
    grid.negotiate()
    assert len(running()) == 8
