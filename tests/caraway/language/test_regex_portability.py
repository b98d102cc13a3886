"""Before Python 3.11.5, as on Debian 12, some possessive groups keep what a failed repeat has read.

Write one that fails here as an atomic group.
"""

import random
import re
from importlib import import_module

import pytest

from tests.support.paths import ROOT

POSSESSIVE = re.compile(r"(?<!\()\)[*+]\+")  # "()*+" is a list of punctuation
MODULES = [
    import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    for package in ("caraway", "console", "scheduler")
    for path in sorted(ROOT.glob(f"{package}/**/*.py"))
    if POSSESSIVE.search(path.read_text())
]
PATTERNS = {
    f"{module.__name__}.{name}": value
    for module in MODULES
    for name, value in vars(module).items()
    if isinstance(value, re.Pattern) and POSSESSIVE.search(value.pattern)
}
PIECES = [*"ab1 =;%d'\"\\()[]$:@", "$$(", "$$([", "])", "$(", 'a="', "''", '""', "%%"]


def with_atomic_groups(pattern):
    """The same pattern, in a form that every version gets right."""
    parts = []
    opened = []
    for token in re.findall(r"\\.|\[(?:\\.|[^\]\\])+\]|\)[*+]\+|.", pattern.pattern, re.DOTALL):
        if token == "(":
            opened.append(len(parts))
        elif token.startswith(")"):
            start = opened.pop()
            if token != ")":
                parts[start] = "(?>("
                token = f"{token[:2]})"
        parts.append(token)
    return re.compile("".join(parts), pattern.flags)


def test_every_module_with_a_possessive_group_has_it_in_a_constant_that_is_tested():
    assert MODULES
    assert {name.rpartition(".")[0] for name in PATTERNS} == {module.__name__ for module in MODULES}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_possessive_group_matches_as_an_atomic_one_does(name):
    chance = random.Random(1)
    patterns = (PATTERNS[name], with_atomic_groups(PATTERNS[name]))
    for _ in range(5000):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 10)))
        found, wanted = ([(it.span(), it.groups()) for it in each.finditer(text)] for each in patterns)
        assert found == wanted, text
