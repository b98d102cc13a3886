"""Images that are a file or a folder: on this machine, or sent through the server. All of it blocks."""

import contextlib
import errno
import os
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.containers.runtime import Runtime
from caraway.agent.failures import RunFailure, failing_as
from caraway.agent.files import counting
from caraway.agent.files.transfer_client import GivenUp, until_stopped
from caraway.agent.runs.setup import Setup
from caraway.protocol import SENT_IMAGE, Blame
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles
from caraway.transfer.reader import open_regular
from caraway.transfer.writer import unpack

UNPACK_SECONDS = 3600
MOST_DESCRIPTORS = 4096
_SENT = "sent image "  # and its fingerprint
# The parts of SIF's header and descriptors that lead to the root file system: see github.com/apptainer/sif
_HEADER = struct.Struct("<32x10s46xqq")  # magic, number of descriptors, and their offset
_DESCRIPTOR = struct.Struct("<i?12xq176xii376x")  # type, whether it is used, offset, file system and role
_ROOT_SQUASHFS = (0x4004, True, 1, 2)

_turns: weakref.WeakValueDictionary[tuple[str, str], threading.Semaphore] = weakref.WeakValueDictionary()
_turns_lock = threading.Lock()


def on_machine(setup: Setup, name: str) -> str:
    """The path of an image that the job's account can read here."""
    run = setup.run
    assert run.account
    path = os.path.join(run.directory, name)
    what = f"Cannot open the image '{name}'"
    with failing_as(HoldCode.InvalidDockerImage, what, Blame.UNSURE), run.account.acting():
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        return os.path.realpath(path)


def fetch_sent(setup: Setup, name: str) -> str:
    """The path of the submitter's image. It crosses the network only if its owner has no copy here."""
    run = setup.run
    files = run.files
    assert files
    part, _ = setup.private("")

    def ask() -> bytes:
        return msgspec.json.encode([key.removeprefix(_SENT) for key in setup.cache.names(part, _SENT)])

    def take(reply: bundles.Readable) -> str | None:
        items = until_stopped(run.stopped, bundles.decode(reply))
        head, _ = next(iter(items))
        key = setup.private(_SENT + head.text)

        def build(folder: str, account: Account) -> None:
            with counting.counting(run.inputs) as counter, account.acting():
                _unpack_with_links(counter.counted(items), folder)

        if head.kind is bundles.Kind.KNOWN:
            return setup.find(key)  # None if it has just been evicted
        return setup.cached(key, f"Fetching its image {name}", build)

    folder = None
    try:
        with _turn((part, name), run.stopped):
            while folder is None:
                retries = files.retries("a job's image")
                folder = files.transfer_client.call(
                    f"runs/{files.run}/image", ask, take, run.stopped, retries
                )
    except bundles.FileError as error:
        reason = f"Cannot fetch the image '{name}': {error}"
        raise RunFailure(reason, HoldCode.InvalidDockerImage, error.errno or errno.EIO) from error
    return f"{folder}/{SENT_IMAGE}"


def _unpack_with_links(items: Iterable[bundles.Item], folder: str) -> None:
    """The links are made last, so that no file is written through one."""
    links = []

    def others() -> Iterator[bundles.Item]:
        for entry, pieces in items:
            if entry.kind is bundles.Kind.LINK:
                links.append(entry)
            yield entry, pieces

    unpack(others(), folder)
    for link in links:
        with bundles.trying_to("make the link", link.name):
            os.symlink(link.text, f"{folder}/{link.name}")


@contextlib.contextmanager
def _turn(image: tuple[str, str], stopped: threading.Event) -> Iterator[None]:
    """Let one run at a time ask for an image, so that those after the first find it cached."""
    with _turns_lock:
        turn = _turns.setdefault(image, threading.Semaphore())
    while not turn.acquire(timeout=0.1):
        if stopped.is_set():
            raise GivenUp
    try:
        yield
    finally:
        turn.release()


def unpack_sif(setup: Setup, runtime: Runtime, path: str, name: str) -> str:
    """The folder into which a .sif file is unpacked, once for each user and version of the file."""
    assert setup.run.account
    what = f"Cannot read the image '{name}'"
    with failing_as(HoldCode.InvalidDockerImage, what), setup.run.account.acting():
        status = os.stat(path)
        offset = _root_offset(path)

    def build(folder: str, account: Account) -> None:
        flags = ["-no-progress", "-no-xattrs", "-no-exit-code", "-offset", str(offset)]
        command = [runtime.unsquashfs or "unsquashfs", *flags, "-dest", f"{folder}/root", path]
        result = setup.execute(command, seconds=UNPACK_SECONDS, account=account)
        if result.status != 0:
            raise RunFailure(f"{what}: {result.log_end}", HoldCode.InvalidDockerImage)

    key = setup.private(f"unpacked {status.st_dev} {status.st_ino} {status.st_size} {status.st_ctime_ns}")
    return f"{setup.cached(key, f'Unpacking its image {name}', build)}/root"


def _root_offset(path: str) -> int:
    with open_regular(path) as file, contextlib.suppress(struct.error):
        magic, count, start = _HEADER.unpack(file.read(_HEADER.size))
        if magic == b"SIF_MAGIC\0":
            file.seek(start)
            for _ in range(min(count, MOST_DESCRIPTORS)):
                kind, is_used, offset, *partition = _DESCRIPTOR.unpack(file.read(_DESCRIPTOR.size))
                if (kind, is_used, *partition) == _ROOT_SQUASHFS:
                    return int(offset)
    raise OSError(errno.EINVAL, "it is not a SIF file with a squashfs root")
