"""condor_submit"""

from __future__ import annotations

import os
import re
import sys

from caraway.cli.flags import Arguments, Flag, Given, parse
from caraway.cli.output import complain, say
from caraway.cli.selection import WHERE, client_for
from caraway.client.rest import Client
from caraway.client.submission import DAG_SUBMIT_FILE, send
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
    Flag("i|nteractive", "Not supported. `caraway run` runs one command and follows its output"),
    *WHERE,
)
MOST_DOTS = 10_000


def main(argv: list[str]) -> int:
    arguments = parse(argv, USAGE, FLAGS)
    if "interactive" in arguments:
        raise BadInput("Interactive jobs are not supported. `caraway run -- COMMAND` runs one command.")
    file, queue = _file_and_queue(arguments)
    text = "" if file is None and queue is not None else read_text(file or "-")
    if text.startswith(DAG_SUBMIT_FILE) and "dry-run" not in arguments:
        from caraway.cli.commands.submit_dag import submit_generated

        return submit_generated(text, "terse" in arguments)
    description = _described(arguments, text, None if file == "-" else file, queue)
    count, spool = description.count, "spool" in arguments or "remote" in arguments
    if 0 < (most := arguments.integer("maxjobs") or 0) < count:
        raise BadInput(f"Number of submitted jobs would exceed -maxjobs ({most})")
    if not count:
        warnings = description.warnings
    elif path := arguments.value("dry-run"):
        from caraway.cli.dry_run import dry_run

        say("Dry-Run job(s)", end="")
        cluster, warnings = dry_run(description, path, arguments.modifier("dry-run"), spool)
        if path != "-":
            say("." * min(count, MOST_DOTS))
        say(f"{count} job(s) dry-run to cluster {cluster}.")
    else:
        if remote := arguments.value("remote"):
            arguments.given.append(Given("name", "", [remote]))
        client = client_for(arguments)
        receipt = send(client, description, spool=spool, source=_whole_source(arguments, text, queue))
        _report(client, arguments, receipt["cluster"], count, from_input=file == "-")
        warnings = receipt["warnings"]
        if sys.stderr.isatty() and "terse" not in arguments:
            complain(f"To monitor your job(s), run: condor_watch_q -clusters {receipt['cluster']}")
    for warning in warnings:
        complain(f"WARNING: {warning}")
    return 0


def _file_and_queue(arguments: Arguments) -> tuple[str | None, str | None]:
    files = arguments.values("file") + [word for word in arguments.words if not _is_assignment(word)]
    words = arguments.values("queue")
    if words[-1:] == ["-"] and [word.lower() for word in words[-2:-1]] != ["from"]:
        files.append(words.pop())
    if len(files) > 1:
        raise BadInput(f"Give one submit file, not both {files[0]} and {files[1]}.")
    return next(iter(files), None), " ".join(words) if "queue" in arguments else None


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and "/" not in name


def _whole_source(arguments: Arguments, text: str, queue: str | None) -> str:
    """The text with what the command line adds, so that Submit again makes the same jobs."""
    appended = [line for line in arguments.values("append") if not is_queue(line)]
    last = [line for line in arguments.values("append") if is_queue(line)]
    if queue is not None:
        last.append(queue if is_queue(queue) else f"queue {queue}")
    whole = "\n".join([*filter(_is_assignment, arguments.words), text, *last])
    if not appended:
        return whole
    lines, in_list = [], False
    for line in re.split(r"\r\n?|\n", whole):
        if in_list:
            in_list = not line.lstrip().startswith(")")
        elif is_queue(line):
            lines += appended
            in_list = opens_list(line)
        lines.append(line)
    return "\n".join(lines)


def _described(arguments: Arguments, text: str, file: str | None, queue: str | None) -> submit.Description:
    appended = arguments.values("append")
    if name := arguments.value("batch-name"):
        appended.append(f"batch_name = {name}")
    if batch := arguments.value("batch-id"):
        appended.append(f"batch_id = {batch}")
    if "allow-crlf-script" in arguments:
        appended.append("allow_crlf_script = true")
    description = submit.parse(
        text,
        local=submit.LocalSide(os.getcwd(), os.environ),
        file=file,
        before=[word for word in arguments.words if _is_assignment(word)],
        append=appended,
        queue=queue,
        warn_unused="unused" not in arguments,
    )
    submit.check_local_files(description)
    return description


def _report(client: Client, arguments: Arguments, cluster: int, count: int, from_input: bool) -> None:
    if "terse" in arguments:
        say(f"{cluster}.0 - {cluster}.{count - 1}")
    elif "verbose" in arguments or from_input:
        from caraway.cli.ad_text import as_long

        say("" if from_input else "Submitting job(s)")
        query = {"ids": [str(cluster)], "scope": "all", "columns": None, "raw": True}
        for job, ad in client.rows("/jobs/query", query):
            say(f"** Proc {job}:\n{''.join(as_long([ad]))}")
    else:
        say(f"Submitting job(s){'.' * min(count, MOST_DOTS)}\n{count} job(s) submitted to cluster {cluster}.")
