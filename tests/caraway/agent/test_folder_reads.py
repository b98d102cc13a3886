"""Listing and reading a run's folder."""

import os

import pytest

from caraway.agent.reads import folders


@pytest.fixture
def top(tmp_path):
    top = tmp_path / "job"
    (top / "plots").mkdir(parents=True)
    (top / "plots/a").write_text("alpha")
    (tmp_path / "job2").write_text("outside")
    (top / "near").symlink_to("plots/a")
    (top / "far").symlink_to("../job2")
    (top / "up").symlink_to("..")
    (top / "broken").symlink_to("nowhere")
    (top / os.fsdecode(b"caf\xe9")).touch()
    os.mkfifo(top / "pipe")
    return str(top)


def test_folders_come_first_and_only_what_can_be_opened_is_called_a_file(top):
    entries = [(each.name, each.kind, each.size) for each in folders.listing(top, "").entries]
    assert entries[0] == ("plots", "folder", 0)
    assert [each for each in entries[1:] if each[1] != "other"] == [("near", "file", 5)]
    assert [name for name, _, _ in entries[1:]] == ["broken", r"caf\udce9", "far", "near", "pipe", "up"]


def test_a_long_listing_is_cut_and_says_so(top, monkeypatch):
    monkeypatch.setattr(folders, "MOST_IN_FOLDER", 2)
    found = folders.listing(top, "")
    assert (len(found.entries), found.more) == (2, True)


def test_a_link_within_the_folder_is_followed(top):
    assert folders.read_range(top, "near", -3, 100) == (b"pha", 5)


@pytest.mark.parametrize(("path", "cause"), [
    ("far", "outside"), ("up/job2", "outside"), ("../job2", "outside"), ("up/absent", "outside"),
    ("pipe", "not a regular file"), ("plots", "Is a directory"), ("broken", "No such file"),
])  # fmt: skip
def test_what_is_not_a_file_of_the_folder_is_refused(top, path, cause):
    with pytest.raises(OSError, match=cause):
        folders.read_range(top, path, 0, 100)


def test_a_link_out_of_the_folder_is_not_listed_through(top):
    with pytest.raises(OSError, match="outside"):
        folders.listing(top, "up")
