from contextlib import ExitStack

import pytest

from caraway.errors import BadInput
from console.common.home import Home
from console.launch import up


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Claims the home `my pool/home`, given the kind of file system that is mounted at each folder."""
    monkeypatch.setattr("psutil.PROCFS_PATH", str(tmp_path / "proc"))
    (tmp_path / "proc/self").mkdir(parents=True)
    monkeypatch.delenv("DATABASE_URL", raising=False)
    (tmp_path / "my pool").mkdir()
    (tmp_path / "link").symlink_to("my pool")

    def start(*mounts, full=False):
        lines = [f"files:/export {tmp_path}/{folder} {kind} rw 0 0\n" for folder, kind in mounts]
        (tmp_path / "proc/self/mounts").write_text("".join(["/dev/sda / ext4 rw 0 0\n", *lines]))
        with ExitStack() as closing:
            up.lock_home(Home(tmp_path / "link/home"), full, closing)
        return (tmp_path / "my pool/home/data/up.lock").exists()

    return start


@pytest.mark.parametrize("kind", ["nfs", "nfs4", "cifs", "lustre", "gpfs", "fuse.sshfs"])
def test_an_embedded_database_is_refused_on_a_network_file_system(start, kind):
    with pytest.raises(BadInput, match=rf"network file system \({kind}\).*--home.*local disk"):
        start((r"my\040pool", "autofs"), (r"my\040pool", kind))


def test_only_the_databases_own_file_system_counts(start):
    assert start((r"my\040pool/home", "xfs"), (r"my\040pool", "nfs4"), (r"my\040pool/home/dat", "nfs4"))


def test_postgresql_may_be_on_a_network_file_system(start):
    assert start((r"my\040pool", "nfs4"), full=True)
