"""DAGs that have no access point. The upload serves as the DAG's folder, and receives its jobs' outputs."""

from __future__ import annotations

import io
import os
import posixpath
from pathlib import Path

from caraway.errors import BadInput, NotFound
from caraway.language.arguments import join_arguments, quoted_environment
from caraway.language.dag.lines import COMMENT_MARKS
from caraway.language.dag.reader import collect
from caraway.language.dag.workflow import Options, Sources
from caraway.language.submit import Description, literal_text, parse
from caraway.language.submit.job import trial_context, walk
from caraway.language.text_cache import text_cache
from caraway.language.text_files import stream_text
from scheduler.dags import macros
from scheduler.files import spool
from scheduler.models import Dag, Node, Upload
from scheduler.submit import uploads
from scheduler.submit.amendments import Amendment

FILES_GONE = "The DAG's files are no longer in the spool."


def upload_of(dag: Dag) -> Upload:
    if dag.access_point:
        raise NotFound(f"This DAG was not uploaded. Its files are on {dag.access_point}, in {dag.directory}.")
    upload = uploads.of(dag.submission) if dag.submission else None
    if upload is None:
        raise NotFound(FILES_GONE)
    return upload


def folder_of(dag: Dag, node: Node) -> str:
    return posixpath.join(dag.directory, node.definition.directory)


def text_of(upload: Upload, name: str) -> str:
    try:
        return stream_text(io.BytesIO(uploads.read(upload, name)), name, COMMENT_MARKS)
    except NotFound as error:
        raise BadInput(str(error)) from None


def sources_in(
    upload: Upload, directory: str, files: list[str], options: Options, amendment: Amendment | None = None
) -> Sources:
    """The DAG's files, as they will be once any `amendment` is applied."""

    def read(path: str) -> str:
        name = posixpath.join(directory, path)
        if amendment and str(spool.inside(Path(), name)) in amendment.sizes:
            return text_of(amendment.draft, name)
        return text_of(upload, name)

    return collect(files, read, options)[0]


def run_to_resume(parent: Dag, directory: str, files: list[str]) -> Dag | None:
    """The sub-DAG's last run, if that failed. It serves in place of a rescue file."""
    runs = Dag.objects.filter(submission=parent.submission_id, directory=directory, files=files)
    last = runs.order_by("id").last()
    return last if last and last.ended_at and last.exit_code else None


def description_of(dag: Dag, node: Node) -> tuple[Description, frozenset[str]]:
    """The description of the node's job or current script, and the uploaded executables that it names."""
    upload = upload_of(dag)
    folder = folder_of(dag, node)
    root = spool.upload_folder(upload.id)
    if node.state == Node.State.SUBMITTING:
        file, text, before, append = macros.submit_input(dag, node)
        if text is None:
            text = text_of(upload, posixpath.join(folder, file))
        # Listing a large folder for every node would be slow
        names = spool.listing(spool.inside(root, folder)) if "matching" in text.lower() else ()
        description = parse(text, uploaded=names, file=file, before=before, append=append)
    else:
        description = _script_job(dag, node)

    @text_cache(1024)
    def is_uploaded(name: str) -> bool:
        return not name.startswith("/") and os.path.isfile(spool.inside(root, posixpath.join(folder, name)))

    executables = walk(description, trial_context(), lambda job: job.command("executable"))
    uploaded_executables = frozenset(filter(is_uploaded, executables))
    return uploads.informed_by(upload, description, folder), uploaded_executables


def _script_job(dag: Dag, node: Node) -> Description:
    """With no access point to run it, a script is a job that is given a copy of its folder."""
    program, *arguments = macros.script_command(dag, node)
    lines = [
        f"executable = {literal_text(program)}",
        f"arguments = {literal_text(join_arguments(arguments))}",
        "transfer_input_files = ./",
        *dag.inherited,
    ]
    if dag.environment:
        lines.append(f"environment = {literal_text(quoted_environment(dag.environment))}")
    return parse("queue", before=lines)
