"""Reading DAG files and their nodes' submit files as their owner. It is loaded on first use."""

import asyncio
import contextlib
import errno
import importlib
import json
import os
import stat
from collections.abc import Iterator

import msgspec

from caraway.agent.accounts import Account
from caraway.agent.requests.scripts import Script
from caraway.errors import BadInput
from caraway.language.arguments import written_arguments
from caraway.language.dag.local import gather
from caraway.language.dag.workflow import Options
from caraway.language.prose import excerpt
from caraway.language.submit import LocalSide, check_local_files, parse
from caraway.language.text_files import MAX_TEXT, OPENER, read_text
from caraway.protocol import ReadDag, ResolveSubmit, RunScript
from caraway.transfer.reader import open_path

# The parser loads these as it needs them, but the owner's account may be unable to read Python's own files.
_LAZY_MODULES = "csv difflib encodings.utf_8_sig glob random caraway.language.classads unicodedata"
for _module in _LAZY_MODULES.split():
    importlib.import_module(_module)


def _open_file(path: str, flags: int) -> int:
    """Open a regular file only. A pipe or a terminal could block the thread for ever."""
    descriptor = open_path(path, flags)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode) and path != os.devnull:
        os.close(descriptor)
        raise OSError(errno.EINVAL, "It is not a regular file")
    return descriptor


@contextlib.contextmanager
def _reading_for(account: Account) -> Iterator[None]:
    earlier = OPENER.set(_open_file)
    try:
        with account.acting():
            yield
    finally:
        OPENER.reset(earlier)


def resolve(request: ResolveSubmit, script: Script, loop: asyncio.AbstractEventLoop) -> str:
    """The Description, as JSON. It blocks."""

    class AsOwner(LocalSide):
        def output_of(self, command: str) -> str:
            """Have the supervisor run it, since a child of this thread could regain the agent's rights."""
            words = written_arguments(command.strip())
            if not words:
                raise BadInput("No command is named.")
            wanted = RunScript(command=words, directory=request.directory, environment=request.environment)
            running = script.run(wanted, lambda output: output.read(MAX_TEXT + 1), errors=False)
            status, output = asyncio.run_coroutine_threadsafe(running, loop).result()
            if status:
                raise BadInput(f"{excerpt(command.strip())} failed with status {status}.")
            return output.decode("utf-8-sig", "surrogateescape")

    with _reading_for(script.account):
        text = request.text
        if text is None:
            text = read_text(os.path.join(request.directory, request.file))
        description = parse(
            text,
            local=AsOwner(request.directory, request.environment),
            file=request.file,
            before=request.before,
            append=request.append,
            queue=request.queue,
        )
        check_local_files(description)
    return json.dumps(description.to_json())


def read_dag(request: ReadDag, account: Account) -> str:
    """The Sources, as JSON. It blocks."""
    options = Options(use_dag_dir=request.use_dag_dir, config=request.config)
    with _reading_for(account):
        sources, _ = gather(request.files, request.directory, options, request.rescue)
    return msgspec.json.encode(sources).decode()
