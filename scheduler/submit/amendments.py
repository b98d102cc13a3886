"""Changing the files of an upload that a submission has taken.

The new files wait in a draft until the request that brings them is accepted, so a refusal changes nothing.
"""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from caraway.errors import BadInput, NotFound
from caraway.transfer import bundles
from caraway.transfer.writer import flush
from scheduler.config import knobs
from scheduler.db import writing
from scheduler.files import spool
from scheduler.jobs.ledger import Ledger
from scheduler.models import Cluster, Upload
from scheduler.negotiation.why.words import listed
from scheduler.submit import uploads

_FILES_NAMED = 20  # in an event


@dataclass(frozen=True)
class Changes:
    """Files to add or replace."""

    texts: Mapping[str, str] = field(default_factory=dict)
    upload: Upload | None = None
    """An unused upload with more of them. It is deleted once they are taken."""
    places: Mapping[str, str] = field(default_factory=dict)
    """For a file of `upload`, the name that it is to have, if not its own."""

    def __bool__(self) -> bool:
        return bool(self.texts or self.upload)


class Amendment:
    """Changes that have been checked, and wait in `draft` to be applied to `upload`."""

    def __init__(self, upload: Upload, draft: Upload) -> None:
        self.upload = upload
        self.draft = draft
        self.sizes = uploads.names(draft)
        self._folder = spool.upload_folder(upload.id)

    @property
    def reason(self) -> str:
        return describe(self.sizes)

    def check(self) -> None:
        for name in self.sizes:
            _require_free(self._folder, name)
        limit = knobs().number("MAX_UPLOAD_MB")
        growth = self._growth()
        if growth > 0 and self.upload.size + growth > limit * 2**20:
            raise spool.TooLarge(
                f"These files take the submission past its limit of {limit:,g} MB (MAX_UPLOAD_MB)."
            )

    def apply(self) -> None:
        """Move the files to their places. It only renames them, so it may hold the writer's lock."""
        with writing():
            if not Upload.objects.filter(id=self.upload.id).exists():
                raise NotFound("The submission's files are no longer in the spool.")
            uploads.resize(self.upload, self._growth())
            folders = {(self._folder / name).parent for name in self.sizes}
            for folder in folders:
                folder.mkdir(parents=True, exist_ok=True)
            for name in self.sizes:
                (spool.upload_folder(self.draft.id) / name).replace(self._folder / name)
            for folder in folders:
                flush(str(folder))

    def on_publish(self, ledger: Ledger, cluster: Cluster) -> None:
        self.apply()

    def _growth(self) -> int:
        replaced = (self._folder / name for name in self.sizes)
        return sum(self.sizes.values()) - sum(path.stat().st_size for path in replaced if path.is_file())


def describe(changed: Collection[str]) -> str:
    """The reason to give in the event of work that is run again with these files changed. Empty for none."""
    return f"Changed files: {listed(map(bundles.printable, changed), _FILES_NAMED)}" if changed else ""


@contextmanager
def prepared(upload: Upload, changes: Changes) -> Iterator[Amendment]:
    """The changes, ready to be applied within the block. Raises if they could not be."""
    draft = uploads.begin(upload.owner)
    try:
        _write_texts(draft, changes.texts, spool.upload_folder(upload.id))
        if changes.upload:
            _link_files(draft, changes.upload, changes.places)
        amendment = Amendment(upload, draft)
        amendment.check()
        yield amendment
    finally:
        uploads.discard(draft)
    if changes.upload:
        uploads.discard(changes.upload)


def _write_texts(draft: Upload, texts: Mapping[str, str], originals: Path) -> None:
    """A file keeps its execute permission."""
    for name, text in texts.items():
        bundles.check_name(name)
        content = text.encode(errors="replace")
        uploads.add(draft, name, io.BytesIO(content), len(content), os.access(originals / name, os.X_OK))


def _link_files(draft: Upload, source: Upload, places: Mapping[str, str]) -> None:
    uploads.require_open(source)
    if source.owner_id != draft.owner_id:  # the owner's own files are charged already
        uploads.charge(draft, source.size)
    folder = spool.upload_folder(draft.id)
    for name in uploads.names(source):
        place = places.get(name, name)
        bundles.check_name(place)
        _require_free(folder, place)
        path = folder / place
        if path.exists():
            raise BadInput(f"There are two new versions of {place}. Take one of them out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(spool.upload_folder(source.id) / name, path)


def _require_free(folder: Path, name: str) -> None:
    """Raise if a folder stands where the file would go, or a file where one of its folders would."""
    if (folder / name).is_dir():
        raise BadInput(f"{name} is a folder, so no file can take its place.")
    for parent in Path(name).parents:
        if (folder / parent).is_file():
            raise BadInput(f"{name} cannot be added, since {parent} is a file.")
