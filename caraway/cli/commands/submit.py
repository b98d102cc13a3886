"""condor_submit"""

from __future__ import annotations

import os
import re
import sys

from caraway.cli.flags import Arguments, Flag, FlagUse, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import POOL_FLAGS, client_for
from caraway.client.rest import Client
from caraway.client.submission import DAG_SUBMIT_FILE, exit_on_signals, send
from caraway.errors import BadInput
from caraway.language import submit
from caraway.language.submit.queue import opens_list
from caraway.language.submit.reader import is_queue
from caraway.language.text_files import read_text

USAGE = """condor_submit [FLAG...] [NAME=VALUE...] [FILE | -]
Queues the jobs that a submit file describes. Each NAME=VALUE is read before the file's first line."""
FLAGS = (
    Flag("t|erse", "Show only the range of job ids"),
    Flag("v|erbose", "Show each job's attributes. Reading from - implies this, unless -terse is given"),
    Flag("a|ppend LINE", "Read this line just before each queue statement"),
    Flag("q|ueue ARGUMENT...", "The queue statement, for a file that has none. Put it last"),
    Flag("bat|ch-name NAME", "The name that condor_q and the pages show"),
    Flag("batch-i|d ID", "Set JobBatchId"),
    Flag("f|ile FILE", "The submit file, for a name that would pass for a flag or NAME=VALUE"),
    Flag("dr|y-run,du|mp FILE", "Queue nothing, and write the job ads to the file, or - for standard output"),
    Flag("s|pool", "Upload the input files, and keep the outputs for condor_transfer_data"),
    Flag("r|emote NAME", "-name and -spool together"),
    Flag("m|axjobs COUNT", "Queue nothing if there would be more jobs than this"),
    Flag("u|nused", "Give no warnings about lines that nothing uses"),
    Flag("allow|-crlf-script", "Accept a script whose #! line has a Windows line end"),
    Flag("d|isable,fa|ctory,si|ngle-cluster", "Accepted, and have no effect"),
    Flag("i|nteractive", "Queue the first job with a shell in place of its program. It needs no file"),
    *POOL_FLAGS,
)
MAX_DOTS = 10_000


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    file, queue = _file_and_queue(arguments)
    is_interactive = "interactive" in arguments
    if is_interactive and file is None and not any(map(is_queue, arguments.values("append"))):
        queue = queue or "1"
    text = "" if file is None and (queue is not None or is_interactive) else read_text(file or "-")
    if text.startswith(DAG_SUBMIT_FILE) and is_interactive:
        raise BadInput("A DAG cannot be an interactive job.")
    if text.startswith(DAG_SUBMIT_FILE) and "dry-run" not in arguments:
        from caraway.cli.commands.submit_dag import submit_generated

        return submit_generated(text, "terse" in arguments)
    description = _parse_description(arguments, text, None if file == "-" else file, queue)
    count = description.count
    spool = "spool" in arguments or "remote" in arguments
    max_jobs = arguments.integer("maxjobs") or 0
    if 0 < max_jobs < count:
        raise BadInput(f"Number of submitted jobs would exceed -maxjobs ({max_jobs})")
    if not count:
        warnings = description.warnings
    elif path := arguments.value("dry-run"):
        from caraway.cli.dry_run import dry_run

        print_stdout("Dry-Run job(s)", end="")
        cluster, warnings = dry_run(description, path, arguments.modifier("dry-run"), spool)
        if path != "-":
            print_stdout("." * min(count, MAX_DOTS))
        print_stdout(f"{count} job(s) dry-run to cluster {cluster}.")
    else:
        if remote := arguments.value("remote"):
            arguments.uses.append(FlagUse("name", "", [remote]))
        client = client_for(arguments)
        if is_interactive:
            return _submit_interactive(client, arguments, description, spool)
        receipt = send(client, description, spool=spool, source=_whole_source(arguments, text, queue))
        _report(client, arguments, receipt["cluster"], count, from_stdin=file == "-")
        warnings = receipt["warnings"]
        if sys.stderr.isatty() and "terse" not in arguments:
            print_stderr(f"To monitor your job(s), run: condor_watch_q -clusters {receipt['cluster']}")
    for warning in warnings:
        print_stderr(f"WARNING: {warning}")
    return 0


def _submit_interactive(
    client: Client, arguments: Arguments, description: submit.Description, spool: bool
) -> int:
    from caraway.cli import interactive_jobs

    interactive_jobs.require_terminals(client)
    exit_on_signals()
    receipt = send(client, description, spool=spool)
    _report(client, arguments, receipt["cluster"], 1, from_stdin=False)
    sys.stdout.flush()
    for warning in receipt["warnings"]:
        print_stderr(f"WARNING: {warning}")
    return interactive_jobs.attend(client, f"{receipt['cluster']}.0", fetch=receipt["spool"])


def _file_and_queue(arguments: Arguments) -> tuple[str | None, str | None]:
    """The submit file's name and the text of -queue, either of which may be None."""
    files = arguments.values("file") + [word for word in arguments.words if not _is_assignment(word)]
    words = arguments.values("queue")
    # -queue takes every word after it, so a last `-` is the submit file, unless it follows `from`
    if words[-1:] == ["-"] and [word.lower() for word in words[-2:-1]] != ["from"]:
        files.append(words.pop())
    if len(files) > 1:
        raise BadInput(f"Give one submit file, not both {files[0]} and {files[1]}.")
    file = files[0] if files else None
    queue = " ".join(words) if "queue" in arguments else None
    return file, queue


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and "/" not in name


def _whole_source(arguments: Arguments, text: str, queue: str | None) -> str:
    """The text with the command line's additions, so that the "Submit again" button makes the same jobs."""
    appended = [line for line in arguments.values("append") if not is_queue(line)]
    last = [line for line in arguments.values("append") if is_queue(line)]
    if queue is not None:
        last.append(queue if is_queue(queue) else f"queue {queue}")
    whole = "\n".join([*filter(_is_assignment, arguments.words), text, *last])
    if not appended:
        return whole
    lines = []
    in_list = False
    for line in re.split(r"\r\n?|\n", whole):
        if in_list:
            in_list = not line.lstrip().startswith(")")
        elif is_queue(line):
            lines += appended
            in_list = opens_list(line)
        lines.append(line)
    return "\n".join(lines)


def _parse_description(
    arguments: Arguments, text: str, file: str | None, queue: str | None
) -> submit.Description:
    appended = arguments.values("append")
    if name := arguments.value("batch-name"):
        appended.append(f"batch_name = {name}")
    if batch := arguments.value("batch-id"):
        appended.append(f"batch_id = {batch}")
    if "allow-crlf-script" in arguments:
        appended.append("allow_crlf_script = true")
    before = [word for word in arguments.words if _is_assignment(word)]
    if "interactive" in arguments:
        from caraway.language.submit import interactive

        before[:0] = interactive.DEFAULTS
        appended += interactive.MARKS
    description = submit.parse(
        text,
        local=submit.LocalSide(os.getcwd(), os.environ),
        file=file,
        before=before,
        append=appended,
        queue=queue,
        warn_unused="unused" not in arguments,
    )
    if "interactive" in arguments:
        description = interactive.as_interactive(description)
    submit.check_local_files(description)
    return description


def _report(client: Client, arguments: Arguments, cluster: int, count: int, from_stdin: bool) -> None:
    if "terse" in arguments:
        print_stdout(f"{cluster}.0 - {cluster}.{count - 1}")
    elif "verbose" in arguments or from_stdin:
        from caraway.cli.ad_text import as_long

        print_stdout("" if from_stdin else "Submitting job(s)")
        query = {"ids": [str(cluster)], "scope": "all", "columns": None, "raw": True}
        for job, ad in client.rows("/jobs/query", query):
            print_stdout(f"** Proc {job}:\n{''.join(as_long([ad]))}")
    else:
        print_stdout(
            f"Submitting job(s){'.' * min(count, MAX_DOTS)}\n{count} job(s) submitted to cluster {cluster}."
        )
