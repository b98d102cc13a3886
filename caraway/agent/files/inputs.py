"""Bringing a run's files into its scratch folder. It blocks."""

import errno
import itertools
import os
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from caraway.agent.failures import RunFailure
from caraway.agent.files import counting, new_files
from caraway.agent.files.input_cache import Part
from caraway.agent.files.run_files import RunFiles
from caraway.agent.files.transfer_client import Body, until_stopped
from caraway.agent.urls.errors import UrlError
from caraway.protocol import Blame, Route, Source
from caraway.protocol.hold_codes import HoldCode
from caraway.transfer import bundles, reader
from caraway.transfer.bundles import FileError, Item, Kind, Readable, trying_to
from caraway.transfer.reader import Allowance
from caraway.transfer.writer import unpack


def bring_in(files: RunFiles) -> None:
    """Put the inputs, and an earlier run's saved work, in the scratch folder. Raises RunFailure."""
    try:
        if files.plan.inputs:
            _bring_inputs(files)
        if files.urls:
            files.urls.fetch()
        if files.plan.inputs or files.urls:
            with files.account.acting(), trying_to("read", files.scratch):
                files.before = new_files.note_inputs(files.scratch)
        if files.plan.saves_for_next_run and files.plan.ran_before:
            _fetch(files, "earlier-work", None, partial(_unpack_bundle, files))
    except FileError as error:
        reason = f"Transfer input files failure at {files.where(error)}: {error}"
        if error.errno == errno.EFBIG and files.plan.most_input_bytes is not None:
            raise RunFailure(reason, HoldCode.MaxTransferInputSizeExceeded) from error
        blame = Blame.UNSURE if isinstance(error, UrlError) and error.is_local else Blame.JOB
        raise RunFailure(reason, HoldCode.TransferInputError, error.errno, blame) from error


def _fetch(files: RunFiles, what: str, body: Body | None, take: Callable[[Readable], None]) -> None:
    retries = files.retries("a job's inputs")
    retries.is_input = True
    files.transfer_client.call(f"runs/{files.run}/{what}", body, take, files.stopped, retries)


def _bring_inputs(files: RunFiles) -> None:
    plan = files.plan
    if plan.route is Route.DIRECT:
        found = itertools.chain.from_iterable(map(reader.walk, plan.inputs))
        _unpack(files, reader.opened(Allowance(plan.most_input_bytes, "max_transfer_input_mb").spend(found)))
    elif plan.shared_by is None:
        _fetch(files, "inputs", lambda: b"[]", partial(_unpack_bundle, files))
    else:
        with files.cache.fetch_lock(plan.shared_by, plan.inputs, files.stopped) as parts:
            known = [part.fingerprint for part in parts.values() if os.path.exists(part.path)]
            body = msgspec.json.encode(known)
            _fetch(files, "inputs", lambda: body, lambda reply: _store(files, reply, parts))
        for source in plan.inputs:
            with trying_to("read the kept copy of", source.path):
                file = open(parts[source].path, "rb")  # noqa: SIM115
            with file:
                _unpack_bundle(files, file)


def _store(files: RunFiles, reply: Readable, parts: dict[Source, Part]) -> None:
    """Cache each part of the reply that is sent in full, and add it to `parts`."""
    begun = 0

    def source_index(item: Item) -> int:
        nonlocal begun
        entry, _ = item
        if entry.kind in (Kind.PART, Kind.KNOWN):
            begun += 1
        return begun - 1

    for index, items in itertools.groupby(until_stopped(files.stopped, bundles.decode(reply)), source_index):
        source = files.plan.inputs[index]
        head, _ = next(items)
        if head.kind is Kind.PART:
            parts[source] = files.cache.store(source, head.text, items)  # noqa: B031


def _unpack_bundle(files: RunFiles, bundle: Readable) -> None:
    _unpack(files, bundles.decode(bundle))


def _unpack(files: RunFiles, items: Iterable[Item]) -> None:
    with files.account.acting(), counting.counting(files.received) as counter:
        unpack(until_stopped(files.stopped, counter.counted(items)), files.scratch)
