"""Many files in one request, as the pages send them."""

import pytest

from caraway.transfer import bundles
from caraway.transfer.bundles import Entry, Kind
from scheduler.models import Upload


def bundle(*files):
    return b"".join(
        bundles.encode((Entry(Kind.FILE, name.encode(), len(data)), [data]) for name, data in files)
    )


def stored(api):
    files = {file["name"]: file["size"] for file in api.ok("GET", "/uploads/1")["files"]}
    return files, Upload.objects.get().size


@pytest.fixture(autouse=True)
def upload(grid, api):
    api.ok("POST", "/uploads")
    api.ok("POST", "/uploads/1/files", bundle(("a", b"12345"), ("in/b", b"12")))


def test_a_bundle_replaces_files_and_their_charge(api):
    api.ok("POST", "/uploads/1/files", bundle(("a", b"1"), ("c", b"123")))
    assert stored(api) == ({"a": 1, "c": 3, "in/b": 2}, 6)


def test_a_file_that_is_named_twice_is_freed_once(api):
    api.ok("POST", "/uploads/1/files", bundle(("a", b""), ("a", b"")))
    assert stored(api) == ({"a": 0, "in/b": 2}, 2)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, bundle(("a", b"1"), ("c", b"123"))[:-5]),
        (400, bundle(("a", b"1"), ("../c", b"1"))),
        (400, bundle(("a", b"1"), ("in", b"1"))),
        (413, bundle(("a", b"1"), ("c", bytes(2**20)))),
    ],
    ids=["cut short", "outside the folder", "in place of a folder", "too large"],
)
def test_a_refused_bundle_changes_nothing(grid, api, status, body):
    grid.configure("MAX_UPLOAD_MB = 1")
    api.refused(status, "POST", "/uploads/1/files", body)
    assert stored(api) == ({"a": 5, "in/b": 2}, 7)
