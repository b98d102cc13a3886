"""`queue matching` among uploaded files finds what it would find in a folder of them."""

import pytest

from caraway.errors import BadInput
from caraway.language.submit import LocalSide, parse
from caraway.language.submit.local import matching_among
from tests.support.commands import populate

NAMES = ["a.txt", "b.txt", "A.TXT", ".hidden.txt", "c.csv", "in/d.txt", "in/deep/e.txt", "$(x).txt"]


@pytest.mark.parametrize("kind", ["", "files", "dirs"])
@pytest.mark.parametrize(
    "patterns",
    ["*", "*.txt", ".*", "in/*", "*/*.txt", "[bc].*", "c.csv ?.txt a.txt", "in", "none", "../*.txt"],
)
def test_matching_among_uploads_agrees_with_matching_in_a_folder(tmp_path, patterns, kind):
    populate(tmp_path / "top", dict.fromkeys(NAMES, ""))
    expected = LocalSide(str(tmp_path / "top"), {}).matching(patterns.split(), kind)
    assert matching_among(NAMES, patterns.split(), kind) == expected


def test_matching_on_the_server_needs_an_upload():
    text = "executable = /bin/cat\nqueue matching *.txt"
    assert parse(text, uploaded=NAMES).count == 3
    with pytest.raises(BadInput, match="queue matching, with no files uploaded"):
        parse(text)


def test_too_much_searching_is_refused():
    with pytest.raises(BadInput, match="too many patterns"):
        matching_among(NAMES, [f"{number}*" for number in range(1001)], "")
