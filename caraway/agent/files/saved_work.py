"""Sending the spool what a job's next run is to start from. It blocks."""

import contextlib
import errno
import os
from collections.abc import Iterator

from caraway.agent.files import new_files
from caraway.agent.files.run_files import NotMade, RunFiles
from caraway.agent.files.transfer_retries import RetryTracker
from caraway.protocol import Source
from caraway.transfer import reader
from caraway.transfer.bundles import FileError, Item, trying_to


def save_work(files: RunFiles) -> None:
    """Send the spool what the next run is to start from, unless that is to be the last checkpoint."""
    if files.plan.takes_checkpoints:
        return

    def items() -> Iterator[Item]:
        return _work(files, [it.path for it in files.output_sources()] if files.plan.keeps_work else [])

    with contextlib.suppress(FileError):  # the next run starts from what was saved before
        files.deliver("work", items)


def save_checkpoint(files: RunFiles, retries: RetryTracker) -> None:
    """Replace the checkpoint in the spool, whole or not at all. Raises NotMade or FileError."""
    with files.account.acting():
        paths = _checkpoint_paths(files)
    files.deliver("work", lambda: _work(files, paths), retries)


def _checkpoint_paths(files: RunFiles) -> list[str]:
    listed = files.plan.checkpoint_files
    if listed is not None:
        for name in listed:
            if not os.path.exists(os.path.join(files.scratch, name)):
                raise NotMade(name, errno.ENOENT)
        return listed
    if files.plan.outputs:
        return [source.path for source in files.plan.outputs]
    with trying_to("read", files.scratch):
        return new_files.to_send(files.before, files.scratch, with_folders=True)


def _work(files: RunFiles, paths: list[str]) -> Iterator[Item]:
    """Yield these files, and the streams that are saved. Unlike outputs, each file keeps its path."""
    streams = [os.path.basename(files.streams[stream]) for stream in files.plan.saved_streams]
    for name in dict.fromkeys(map(os.path.normpath, [*paths, *streams])):
        path = f"{files.scratch}/{name}"
        if not name.startswith(("/", "../")) and os.path.exists(path):
            found = reader.walk(Source(name, "" if name == "." else name), path)
            yield from reader.opened(new_files.without_credentials(found, files.scratch))
