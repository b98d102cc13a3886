"""What counts as a run's use of the disk."""

import os

from caraway.agent.disk import tally

MB = 1 << 20


def counted(folder):
    *_, total = tally.count(str(folder))
    return round(total.kb / 1024), total.files


def test_a_file_counts_once_by_the_room_that_it_takes(tmp_path):
    scratch = tmp_path / "scratch"
    (scratch / "inner").mkdir(parents=True)
    (scratch / "inner/data").write_bytes(os.urandom(2 * MB))
    (scratch / "same data").hardlink_to(scratch / "inner/data")
    with (scratch / "sparse").open("w") as file:
        file.truncate(500 * MB)
    assert counted(scratch) == (2, 3)


def test_links_are_not_followed(tmp_path):
    (tmp_path / "dataset").write_bytes(os.urandom(2 * MB))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    (scratch / "file").symlink_to(tmp_path / "dataset")
    (scratch / "folder").symlink_to(tmp_path)
    assert counted(scratch) == (0, 2)


def test_a_count_goes_on_when_the_job_deletes_what_it_has_yet_to_reach(tmp_path):
    (tmp_path / "doomed").mkdir()
    (tmp_path / "doomed/file").touch()
    for number in range(tally.FILES_A_STEP - 1):
        (tmp_path / str(number)).touch()
    totals = tally.count(str(tmp_path))
    assert next(totals).files == tally.FILES_A_STEP
    (tmp_path / "doomed/file").unlink()
    (tmp_path / "doomed").rmdir()
    assert [total.files for total in totals] == [tally.FILES_A_STEP]
