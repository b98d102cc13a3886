"""Input files sent to the spool: before a submission from the browser or REST, or after one with -spool."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from django.db.models import F, Q
from django.db.models.functions import Greatest

from caraway.errors import BadInput, Conflict, NotFound
from caraway.language.submit import Description
from caraway.language.submit.job import trial_context, walk
from caraway.language.submit.platforms import ELF_HEADER_BYTES, platform_of_program
from caraway.protocol import Destination
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles
from caraway.transfer.bundles import Entry, Item, Kind, Readable
from caraway.transfer.writer import DRAFT, flush
from scheduler.config import knobs
from scheduler.db import resumed, writing
from scheduler.files import expiry, spool
from scheduler.files.space import Allowance
from scheduler.jobs import lifecycle
from scheduler.jobs.ledger import Ledger, open_ledger
from scheduler.models import Cluster, Job, Submission, Upload, User
from scheduler.models.jobs import in_cluster
from scheduler.submit import uploaded_environments

_RELEASE_BATCH_SIZE = 2000  # jobs in one transaction
MAX_FILES = 1_000_000
MAX_READ_BYTES = 64 << 20


def begin(by: User) -> Upload:
    with writing():
        return Upload.objects.create(owner=by, created_at=time.time())


def find(by: User, upload_id: int) -> Upload:
    if not (upload := Upload.objects.filter(id=upload_id, owner=by, template=None).first()):
        raise NotFound(
            f"You have no upload {upload_id}. One that no submission takes is deleted after a day."
        )
    return upload


def of(submission: Submission) -> Upload | None:
    return Upload.objects.filter(submission=submission).first()


def names(upload: Upload) -> dict[str, int]:
    """The name and size of each file in the upload."""
    return spool.listing(spool.upload_folder(upload.id))


def file_named(upload: Upload, name: str) -> Path:
    path = spool.inside(spool.upload_folder(upload.id), name)
    if not os.path.isfile(path):
        raise NotFound(f"No file named {name[:200]!r} was uploaded.")
    return path


def read(upload: Upload, name: str) -> bytes:
    path = file_named(upload, name)
    if path.stat().st_size > MAX_READ_BYTES:
        raise spool.TooLarge(f"{name} is larger than {MAX_READ_BYTES >> 20} MB.")
    return path.read_bytes()


def informed_by(upload: Upload | None, description: Description, folder: str = "") -> Description:
    """Add to a description what condor_submit would have learnt from its files."""
    if upload is None:
        return description
    root = spool.upload_folder(upload.id).absolute()
    description = uploaded_environments.with_inputs(description, str(root), str(spool.inside(root, folder)))
    return _with_platform(upload, description, folder)


def _with_platform(upload: Upload, description: Description, folder: str) -> Description:
    """Give a description that has no platform that of its uploaded executable, if it is compiled."""
    if description.platform:
        return description
    program = next(walk(description, trial_context(), lambda job: job.command("executable")), "")
    if not program or program.startswith("/"):
        return description
    try:
        with file_named(upload, posixpath.join(folder, program)).open("rb") as file:
            return description._replace(platform=platform_of_program(file.read(ELF_HEADER_BYTES)))
    except (NotFound, BadInput):  # it was not uploaded, so it is installed on the execute machine
        return description


def add(upload: Upload, name: str, stream: Readable, size: int, executable: bool = False) -> None:
    """Store a file, replacing any of that name. It is on disk on return, and an error changes nothing."""
    require_open(upload)
    bundles.check_name(name)
    entry = Entry(Kind.FILE, os.fsencode(name), size, 0o755 if executable else 0o644)
    _store(upload, [(entry, bundles.exactly(stream, size))])


def add_bundle(upload: Upload, bundle: Readable) -> None:
    """As `add`, for all the files of a bundle or none, with one commit."""
    require_open(upload)
    _store(upload, bundles.decode(bundle))


def remove(upload: Upload, name: str) -> None:
    require_open(upload)
    path = file_named(upload, name)
    resize(upload, -path.stat().st_size)
    path.unlink()


def copy(owner: User, submission: Submission) -> Upload | None:
    """A new upload with a submission's input files, if it still has any, for submitting again."""
    original = of(submission)
    return duplicate(owner, original, top_of_copy(submission)) if original else None


def duplicate(owner: User, original: Upload, top: str = "") -> Upload:
    """A new upload with the same files, which count towards the owner's limit. `top` is a `top_of_copy`."""
    with writing():
        upload = begin(owner)
        charge(upload, original.size)
    old = spool.upload_folder(original.id)
    new = spool.upload_folder(upload.id)
    with contextlib.suppress(FileNotFoundError):
        _link_tree(spool.inside(old, top), new)
    for name in names(original) if top else ():
        if name_in_copy(name, top) == name:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(old / name, new / name)
    _flush_tree(new)
    return upload


def link_folder(upload: Upload, source: Path, name: str) -> None:
    """Give an upload a folder of the spool, under this name. Its files count towards the owner's limit."""
    charge(upload, sum(spool.listing(source).values()))
    _link_tree(source, spool.upload_folder(upload.id) / name)
    _flush_tree(spool.upload_folder(upload.id))


def _link_tree(source: Path, target: Path) -> None:
    """Files are never changed in place, so hard links are safe."""
    shutil.copytree(source, target, copy_function=os.link, ignore=shutil.ignore_patterns(f"{DRAFT}*"))


def _flush_tree(top: Path) -> None:
    for folder, _, _ in os.walk(top):
        flush(folder)


def charge(upload: Upload, size: int) -> None:
    """Count files that are linked into the upload towards its owner's limit, or raise TooLarge."""
    allowance = Allowance(upload.owner_id, partial(resize, upload))
    allowance.take(size)
    allowance.charge()


def changed_from(submission: Submission, upload: Upload) -> list[str]:
    """The files that were added, replaced or removed, if the upload began as a `copy` of the submission's."""
    original = of(submission)
    top = top_of_copy(submission)
    inodes = _inodes(original) if original else {}
    before = {name_in_copy(name, top): inode for name, inode in inodes.items()}
    after = _inodes(upload)
    return sorted(name for name in before | after if before.get(name) != after.get(name))


def _inodes(upload: Upload) -> dict[str, int]:
    folder = spool.upload_folder(upload.id)
    return {name: (folder / name).stat().st_ino for name in names(upload)}


@contextlib.contextmanager
def handed_to(owner: User, upload: Upload) -> Iterator[Upload]:
    """The upload, for a submission of the owner's to take. Another user's is replaced by a duplicate."""
    if upload.owner_id == owner.id:
        yield upload
        return
    require_open(upload)
    owners = duplicate(owner, upload)
    try:
        yield owners
    finally:
        discard(owners)
    discard(upload)


@contextlib.contextmanager
def copied(submission: Submission) -> Iterator[Upload | None]:
    """A `copy` for the submission's owner, which is deleted unless a submission takes it within the block."""
    upload = copy(submission.owner, submission)
    try:
        yield upload
    finally:
        if upload:
            discard(upload)


def discard(upload: Upload) -> None:
    """Delete an upload, unless something has taken it."""
    expiry.discard_unused(Q(id=upload.id))


def top_of_copy(submission: Submission) -> str:
    """The folder whose files move to the top of a copy of the submission's upload. Empty for none.

    Files sent with -spool are stored under their full paths. In a copy, those of the submit folder move to
    the top, unless the submit file names that folder or a moved file would collide with another.
    """
    cluster = submission.clusters.filter(id=submission.first_cluster, spooled=True).first()
    if not cluster or cluster.directory in cluster.source or not (upload := of(submission)):
        return ""
    root = spool.upload_folder(upload.id)
    clashes = any((spool.inside(root, cluster.directory) / path.name).exists() for path in root.glob("*"))
    return "" if clashes else cluster.directory


def name_in_copy(path: str, top: str) -> str:
    """The name that a spooled file has in a copy, given the result of `top_of_copy`."""
    whole = spool.inside(Path(), path)
    folder = spool.inside(Path(), top)
    return str(whole.relative_to(folder) if whole.is_relative_to(folder) else whole)


def attaching(upload: Upload) -> Callable[[Ledger, Cluster], None]:
    """An `on_publish` for `clusters.submit` that gives the upload to the new submission."""

    def attach(ledger: Ledger, cluster: Cluster) -> None:
        if not Upload.objects.filter(id=upload.id, submission=None).update(submission=cluster.submission_id):
            raise Conflict(f"Upload {upload.id} already belongs to a submission. Upload the files again.")

    return attach


def spool_inputs(cluster: Cluster, bundle: Readable, actor: str) -> None:
    """Take the inputs of a cluster that was submitted with -spool, and lift the hold that waits for them."""
    waiting = Job.objects.filter(in_cluster(cluster.id), hold_code=HoldCode.SpoolingInput).order_by("id")
    if not waiting.exists():
        raise Conflict(f"No job of cluster {cluster.id} is waiting for its input files.")
    with writing():
        defaults = {"owner_id": cluster.owner_id, "created_at": time.time()}
        upload, _ = Upload.objects.get_or_create(submission=cluster.submission, defaults=defaults)
    _store(upload, bundles.decode(bundle))
    last = -1
    while True:
        with open_ledger(actor) as ledger:
            jobs = ledger.load(resumed(waiting, Q(id__gt=last))[:_RELEASE_BATCH_SIZE])
            if not jobs:
                return
            for job in jobs:
                lifecycle.release(ledger, job, "Data files spooled")
            last = jobs[-1].id


def require_open(upload: Upload) -> None:
    if upload.submission_id is not None:
        raise Conflict(f"Upload {upload.id} belongs to a submission, and can no longer change.")


def _size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def resize(upload: Upload, change: int) -> None:
    with writing():
        Upload.objects.filter(id=upload.id).update(size=Greatest(F("size") + change, 0))
        upload.refresh_from_db(fields=["size"])


def _store(upload: Upload, items: Iterable[Item]) -> None:
    """Store all of the files or none, within the upload's limit and its owner's."""
    limit = knobs().number("MAX_UPLOAD_MB")
    folder = str(spool.upload_folder(upload.id))
    added = 0

    def too_large(what: str) -> spool.TooLarge:
        return spool.TooLarge(
            f"{what} takes this submission past its limit of {limit:,g} MB "
            f"(MAX_UPLOAD_MB) or {MAX_FILES:,} files."
        )

    def within_limit() -> Iterator[Item]:
        nonlocal added
        seen = set()
        for count, (entry, pieces) in enumerate(items):
            if entry.kind is Kind.FILE and entry.name not in seen:  # a file is freed only once
                seen.add(entry.name)
                replaced = _size_of(f"{folder}/{entry.name}")
                allowance.free(replaced)
                added -= replaced
            added += entry.size
            if upload.size + added > limit * 2**20 or count >= MAX_FILES:
                raise too_large(repr(entry.name[:200]))
            yield entry, pieces

    def record(change: int) -> None:
        resize(upload, change)
        if change > 0 and upload.size > limit * 2**20:
            raise too_large("With what has arrived meanwhile, this upload")

    allowance = Allowance(upload.owner_id, record)
    kept = 0
    try:
        spool.keep(allowance.items(within_limit()), Destination(folder=folder))
        kept = added
    except bundles.CutShort:
        raise BadInput("The upload was cut short, so none of it was kept. Send it again.") from None
    finally:
        allowance.settle(kept)
