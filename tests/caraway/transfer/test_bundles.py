"""Files cross as bundles, and land whole or not at all."""

import io
import os
import tracemalloc

import pytest

from caraway.errors import BadInput
from caraway.protocol import Destination, Source
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import CutShort, Entry, FileError, Kind, SenderFailed
from caraway.transfer.writer import land
from tests.support.commands import populate


def bundle_of(folder):
    return b"".join(bundles.encode(reader.opened(reader.walk(Source(str(folder), "")))))


def receive(bundle, folder, **details):
    land(bundles.decode(io.BytesIO(bundle)), Destination(folder=str(folder), **details), "test")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def here(tmp_path):
    populate(tmp_path / "here", {"a": "new a", "b": "new b"})
    return tmp_path / "here"


@pytest.fixture
def there(tmp_path):
    populate(tmp_path / "there", {"a": "old a"})
    return tmp_path / "there"


def test_a_tree_arrives_with_its_execute_bits_empty_folders_and_odd_names(here, there):
    populate(here, {"bin/tool": "#!", "two\nlines": "", os.fsdecode(b"latin\xe9"): "x"})
    (here / "bin/tool").chmod(0o4755)
    (here / "empty").mkdir()
    receive(bundle_of(here), there)
    assert contents(there) == contents(here)
    assert (there / "empty").is_dir()
    assert [(there / name).stat().st_mode & 0o7100 for name in ("bin/tool", "a")] == [0o100, 0]


def test_a_bundle_cut_at_any_byte_changes_nothing(here, there):
    whole = bundle_of(here)
    for length in range(len(whole)):
        with pytest.raises(CutShort):
            receive(whole[:length], there)
        assert contents(there) == {"a": "old a"}


def test_one_file_that_cannot_be_written_keeps_the_others_from_landing(here, there):
    (there / "b").mkdir()
    with pytest.raises(FileError, match=f"cannot write '{there}/b'"):
        receive(bundle_of(here), there)
    assert contents(there) == {"a": "old a"}


def test_the_senders_error_reaches_the_receiver_and_nothing_lands(here, there):
    (here / "c").symlink_to("nowhere")
    with pytest.raises(SenderFailed, match=f"cannot read '{here}/c'"):
        receive(bundle_of(here), there)
    assert contents(there) == {"a": "old a"}


def test_a_file_that_shrinks_as_it_is_sent_fails_the_transfer(here):
    found = list(reader.walk(Source(str(here), "")))
    (here / "b").write_text("")
    with pytest.raises(FileError, match="shrank"):
        list(bundles.encode(reader.opened(found)))


@pytest.mark.parametrize(
    "name", ["../out", "in/../../out", "{top}/out", "", ".", "nul\0", "deep/" * 200 + "x"]
)
@pytest.mark.parametrize("kind", [Kind.FILE, Kind.FOLDER])
def test_no_name_leads_out_of_the_folder(tmp_path, there, name, kind):
    bundle = b"".join(bundles.encode([(Entry(kind, name.format(top=tmp_path).encode()), ())]))
    with pytest.raises(BadInput):
        receive(bundle, there)
    assert sorted(tmp_path.rglob("*")) == [there, there / "a"]


def test_a_link_to_a_file_is_sent_as_that_file_and_a_pipe_is_left_out(here, there):
    (here / "c").symlink_to("a")
    os.mkfifo(here / "pipe")
    receive(bundle_of(here), there)
    assert sorted(os.listdir(there)) == ["a", "b", "c"]
    assert not (there / "c").is_symlink()


def test_a_link_that_makes_a_loop_of_folders_is_refused_by_name(here, there):
    (here / "again").symlink_to(".")
    with pytest.raises(SenderFailed, match=r"again.*link to a folder"):
        receive(bundle_of(here), there)


def test_a_folders_remap_takes_its_files_along_and_dev_null_discards(here, there):
    populate(here, {"plots/one": "1"})
    receive(bundle_of(here), there, remaps={"plots": "all/figures", "a": "/dev/null", "b": "kept/"})
    assert contents(there) == {"a": "old a", "all/figures/one": "1", "kept/b": "new b"}


def test_a_large_file_is_never_held_in_memory(here, tmp_path):
    os.truncate(here / "a", 64 << 20)
    tracemalloc.start()
    try:
        with (tmp_path / "bundle").open("w+b") as wire:
            wire.writelines(bundles.encode(reader.opened(reader.walk(Source(str(here), "")))))
            wire.seek(0)
            land(bundles.decode(wire), Destination(folder=str(tmp_path / "copy")), "test")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (tmp_path / "copy/a").stat().st_size == 64 << 20
    assert peak < 8 << 20


def test_an_input_that_the_receiver_has_is_only_named_until_it_changes(here):
    def supplied(*known):
        return [entry for entry, _ in reader.supply([Source(str(here), "here")], known, None)]

    fingerprint = supplied()[0].text
    assert [entry.kind for entry in supplied(fingerprint)] == [Kind.KNOWN]
    (here / "b").write_text("longer now")
    assert [entry.name for entry in supplied(fingerprint)] == ["", "here", "here/a", "here/b"]
