"""The configuration that the manual shows is read whole, and does what the manual says."""

import pytest

from scheduler.operations.config.imports import import_text
from tests.support.manual import blocks
from tests.support.queue import running, submit


def example(page):
    return blocks(f"docs/reference/{page}", "ini")[0]


@pytest.mark.parametrize("page", ["fair-share.md", "configuration.md"])
def test_nothing_is_ignored(grid, page):
    imported = import_text(example(page), grid.admin)
    assert imported.diff
    assert (imported.ignored, imported.warnings) == ([], [])


def test_deep_runs_eight_while_coast_is_idle(grid):
    grid.configure(example("fair-share.md"))
    grid.join(cpus=20)
    submit(grid, 20, "accounting_group = ocean.deep")
    grid.negotiate()
    assert len(running()) == 8
