"""Most benchmarks take too long to run with the tests, so a renamed module could break one unnoticed."""

import re

import pytest

from tests.support.paths import ROOT

# This also finds imports in functions, and in the programs that a benchmark gives to `caraway shell`
IMPORT = re.compile(r"^ *(from (?:benchmarks|caraway|console|scheduler)\S* import (?:\([^)]*\)|.*))", re.M)
FILES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("benchmarks/**/*.py"))


@pytest.mark.parametrize("file", FILES)
def test_what_a_benchmark_imports_exists(file):
    for statement in IMPORT.findall((ROOT / file).read_text()):
        exec(statement, {})
