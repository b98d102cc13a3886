"""`make mutate` is too slow for CI, so this keeps its table in step with the source."""

import ast

import pytest

from tests.support.paths import ROOT
from tools.mutate import mutated_source
from tools.mutations import MUTATIONS


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda mutation: mutation.name)
def test_a_mutation_changes_the_code_in_one_place_and_has_tests_to_run(mutation):
    original = ast.parse((ROOT / mutation.path).read_text())
    mutated = ast.parse(mutated_source(mutation, ROOT))
    assert ast.dump(mutated) != ast.dump(original)
    assert list((ROOT / mutation.tests).glob("test_*.py"))
