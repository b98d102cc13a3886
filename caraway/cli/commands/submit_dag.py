"""condor_submit_dag"""

from __future__ import annotations

import os
import shlex
import time
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatchcase

from caraway.cli.flags import Arguments, Flag, parse
from caraway.cli.output import print_stderr, print_stdout
from caraway.cli.selection import client_for
from caraway.client.rest import Client, access_point
from caraway.client.submission import DAG_SUBMIT_FILE
from caraway.errors import BadInput, Conflict
from caraway.language.dag.local import gather, rescue_numbers
from caraway.language.dag.reader import rescue_path, variables_of
from caraway.language.dag.workflow import Options, Workflow
from caraway.language.strings import words
from caraway.language.text_files import read_text

USAGE = """condor_submit_dag [FLAG...] DAG_FILE...
Queues a DAG. If it has a rescue file, the nodes that the latest one marks as done are not run again."""
_NO_EFFECT = "Accepted, and has no effect"
FLAGS = (
    Flag("f|orce", "Start afresh: overwrite the last run's files, and set its rescue files aside"),
    Flag("maxj|obs N", "At most this many nodes in the queue (no limit)"),
    Flag("maxi|dle N", "Submit no more while this many jobs are idle or held (1000)"),
    Flag("maxpr|e N", "At most this many PRE scripts at once (20)"),
    Flag("maxpo|st N", "At most this many POST scripts at once (20)"),
    Flag("p|riority N", "Added to each node's priority"),
    Flag("bat|ch-name,batch_name NAME", "The name of the DAG and its jobs"),
    Flag("alw|aysrunpost", "Run a node's POST script even if its PRE script fails"),
    Flag("donta|lwaysrunpost", "Do not (the default)"),
    Flag("aut|orescue 0|1", "Whether to go on from the latest rescue file (1)"),
    Flag("dores|cuefrom N", "Go on from this rescue file, and set later ones aside"),
    Flag("up|date_submit", "Run a DAG again without clearing the last run's files"),
    Flag("us|edagdir", "Run each DAG file in its own folder"),
    Flag("conf|ig FILE", "Read throttles from this DAGMan configuration file"),
    Flag("out|file_dir FOLDER", "Where to write DAG_FILE.dagman.out"),
    Flag("a|ppend COMMAND", "A submit command for the DAG's controller"),
    Flag("insert_s|ub_file FILE", "A file of such commands"),
    Flag("imp|ort_env", "Give scripts and submit files all of your environment"),
    Flag("inc|lude_env NAMES", "Give them these variables as well"),
    Flag("insert_e|nv NAME=VALUE", "Give them these values"),
    Flag("not|ification WHEN", "Mail a summary: never, complete or error"),
    Flag("no_s|ubmit", "Check the DAG, and write DAG_FILE.condor.sub for condor_submit to queue later"),
    Flag("t|erse", "Print only the controller's id"),
    *(Flag(spec, _NO_EFFECT) for spec in ("v|erbose", "d|ebug LEVEL", "maxh|old N")),
    *(Flag(spec, _NO_EFFECT) for spec in ("do_r|ecurse,no_r|ecurse", "all|owversionmismatch")),
    Flag("sup|press_notification,dont_s|uppress_notification", _NO_EFFECT),
)
_DEFAULT_VARIABLES = ("PATH", "PYTHONPATH", "PERL*", "PEGASUS_*", "TZ", "HOME", "USER", "LANG", "LC_ALL")
_RUN_FILE_SUFFIXES = ("condor.sub", "dagman.log", "lib.out", "lib.err", "nodes.log", "metrics")
_DIVIDER = "-" * 71


def submit_generated(text: str, terse: bool) -> int:
    """Queue the DAG that a DAG_FILE.condor.sub stands for. condor_submit calls this for such a file."""
    try:
        argv = shlex.split(text.splitlines()[0].removeprefix(DAG_SUBMIT_FILE))
    except ValueError as error:
        raise BadInput(f"The first line is not as condor_submit_dag wrote it: {error}.") from None
    return main(["-terse", *argv] if terse else argv, from_generated=True)


def main(argv: list[str], from_generated: bool = False) -> int:
    arguments = parse(_in_lower_case(argv), USAGE, FLAGS)
    if not (files := arguments.words):
        raise BadInput("Name a DAG file. -help lists the flags.")
    options = _options(arguments)
    directory = os.getcwd()
    sources, workflow = gather(files, directory, options, _rescue_wanted(arguments))
    if "no_submit" in arguments and not from_generated:
        for warning in workflow.warnings:
            print_stderr(f"WARNING: {warning}")
        _write_submit_file(argv, files[0])
        print_stdout(
            f'-no_submit given, so nothing was queued. Queue it with:\n"condor_submit {files[0]}.condor.sub"'
        )
        return 0
    client = client_for(arguments)
    _prepare_folder(client, arguments, files, sources.rescue, from_generated)
    _create_files(files[0], options)
    local = {
        "access_point": access_point(),
        "directory": directory,
        "environment": _environment(arguments, workflow),
        "texts": sources.texts,
        "rescue": sources.rescue,
        "latest_rescue": max(rescue_numbers(files, directory), default=0),
    }
    receipt = client.post("/dags", {"files": files, "options": asdict(options), "local": local})
    page = f"{client.address.url}/submissions/{receipt['id']}/"
    _write_submit_file(argv, files[0])
    _append_to_report(files[0], options, f"Submitted as job {receipt['controller']}.0. Follow it at {page}")
    for warning in receipt["warnings"]:
        print_stderr(f"WARNING: {warning}")
    if "terse" in arguments:
        print_stdout(f"{receipt['controller']}.0")
        return 0
    if sources.rescue:
        print_stdout(f"Running rescue DAG {sources.rescue}")
    print_stdout(f"Submitting job(s).\n1 job(s) submitted to cluster {receipt['controller']}.\n{_DIVIDER}")
    print_stdout(f"{'The DAG, live':51}: {page}")
    print_stdout(f"{'Log of DAGMan debugging messages':51}: {options.report_path(files[0])}")
    print_stdout(f"{'Log of the life of condor_dagman itself':51}: {files[0]}.dagman.log\n{_DIVIDER}")
    return 0


def _in_lower_case(argv: list[str]) -> list[str]:
    """This command's flags, unlike the others', take any letter case."""
    return [word.lower() if word.startswith("-") and "=" not in word else word for word in argv]


def _options(arguments: Arguments) -> Options:
    inserted = [read_text(file).splitlines() for file in arguments.values("insert_sub_file")]
    post = [use.name for use in arguments.uses if use.name.endswith("alwaysrunpost")]
    return Options(
        max_jobs=_throttle(arguments, "maxjobs"),
        max_idle=_throttle(arguments, "maxidle"),
        max_pre=_throttle(arguments, "maxpre"),
        max_post=_throttle(arguments, "maxpost"),
        always_run_post=post[-1] == "alwaysrunpost" if post else None,
        priority=arguments.integer("priority") or 0,
        use_dag_dir="usedagdir" in arguments,
        force="force" in arguments,
        batch_name=arguments.value("batch-name") or "",
        config=arguments.value("config") or "",
        output_directory=arguments.value("outfile_dir") or "",
        append=[
            *(f"notification = {when}" for when in arguments.values("notification")),
            *(line for lines in inserted for line in lines),
            *arguments.values("append"),
        ],
    )


def _throttle(arguments: Arguments, flag: str) -> int | None:
    limit = arguments.integer(flag)
    if limit is not None and limit < 0:
        raise BadInput(f"-{flag} cannot be negative. 0 is no limit.")
    return limit


def _rescue_wanted(arguments: Arguments) -> int | None:
    """The number of the rescue file to resume from: 0 for none, or None for the latest."""
    if number := arguments.integer("dorescuefrom"):
        return number
    return 0 if "force" in arguments or arguments.integer("autorescue") == 0 else None


def _environment(arguments: Arguments, workflow: Workflow) -> dict[str, str]:
    """The variables that the DAG's scripts and submit files get."""
    included = words(" ".join(arguments.values("include_env")))
    patterns = (
        ["*"] if "import_env" in arguments else [*_DEFAULT_VARIABLES, *workflow.wanted_variables, *included]
    )
    chosen = {
        name: text
        for name, text in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    for text in arguments.values("insert_env"):
        chosen |= variables_of(text)
    return chosen


def _prepare_folder(
    client: Client, arguments: Arguments, files: list[str], rescue: int, from_generated: bool
) -> None:
    """Refuse a DAG that is still running, or that has run and is not forced. Then clear old files."""
    log = os.path.realpath(f"{files[0]}.dagman.log")
    submit_file = f"{files[0]}.condor.sub"
    if os.path.exists(submit_file) and os.path.exists(log):
        query = {"scope": "queue", "mine": True, "constraint": "JobUniverse == 7", "columns": ["UserLog"]}
        for job, job_log in client.rows("/jobs/query", query):
            if isinstance(job_log, str) and os.path.realpath(job_log) == log:
                raise Conflict(f"{files[0]} is still running, as job {job}. Wait for it, or remove it.")
        if not (rescue or from_generated or "force" in arguments or "update_submit" in arguments):
            raise Conflict(
                f'"{submit_file}" already exists, so this DAG has been run. Use -force to run it afresh.'
            )
    if "force" in arguments:
        for suffix in _RUN_FILE_SUFFIXES:
            with suppress(FileNotFoundError):
                os.remove(f"{files[0]}.{suffix}")
    if "force" in arguments or "dorescuefrom" in arguments:
        for number in rescue_numbers(files, os.getcwd()):
            if number > rescue:
                os.replace(rescue_path(files, number), f"{rescue_path(files, number)}.old")


def _create_files(file: str, options: Options) -> None:
    """Create the DAG's output files before queueing it, so that an unwritable folder is refused."""
    for path in (f"{file}.lib.out", f"{file}.lib.err", f"{file}.nodes.log", options.report_path(file)):
        open(path, "a").close()


def _write_submit_file(argv: list[str], file: str) -> None:
    flags = " ".join(shlex.join(argv).splitlines())
    with open(f"{file}.condor.sub", "w", encoding="utf-8") as submit_file:
        submit_file.write(
            f"{DAG_SUBMIT_FILE}{flags}\n# condor_submit runs the line above, and reads no other.\n"
        )


def _append_to_report(file: str, options: Options, message: str) -> None:
    with open(options.report_path(file), "a", encoding="utf-8") as report:
        report.write(f"{time.strftime('%m/%d/%y %H:%M:%S')} {message}\n")
