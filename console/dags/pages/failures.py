"""A failed DAG node's standard error, and the dialog that retries the DAG."""

from __future__ import annotations

import posixpath
from contextlib import suppress

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_http_methods, require_safe

from caraway.errors import BadInput, CarawayError
from console.common.submissions import find_submission, go_to_submission
from console.common.text import as_on_terminal
from console.live.pages import PageRequest
from scheduler.dags import overview, uploaded_dags
from scheduler.files import agent_requests
from scheduler.jobs.selection import find_job
from scheduler.models import Dag, Node
from scheduler.operations import dags, output
from scheduler.submit import uploads

TAIL_BYTES = 4096
TAIL_LINES = 12
EDITABLE_BYTES = 100_000
EDITABLE_FILES = 20
_FIELD_PREFIX = "file:"


@login_required
@require_safe
def error_tail(request: PageRequest, label: str) -> HttpResponse:
    """The end of a job's standard error. The page loads it afterwards, since a machine may be slow."""
    job = find_job(label)
    try:
        piece = output.read(request.user, job, "stderr", -TAIL_BYTES, TAIL_BYTES)
    except agent_requests.MachineAway as error:
        piece = output.Piece(note=str(error))
    lines = as_on_terminal(piece.data.decode(errors="replace")).rstrip().splitlines()
    text = "\n".join(lines[-TAIL_LINES:])
    return render(request, "dags/_error_tail.html", {"text": text, "note": piece.note})


@login_required
@require_http_methods(["GET", "POST"])
def retry(request: PageRequest, id: int) -> HttpResponse:
    submission = find_submission(id)
    dag = dags.find_dag(request.user, submission)
    texts = _editable_texts(dag)
    if request.method == "GET":
        context = {"dag": dag, "counts": overview.node_counts(dag), "texts": texts.items()}
        return render(request, "dags/_retry.html", context)
    # A browser sends every line end as CRLF, which would break a script's #! line
    sent = {
        name: request.POST.get(_FIELD_PREFIX + name, text).replace("\r\n", "\n")
        for name, text in texts.items()
    }
    edits = {name: text for name, text in sent.items() if text != texts[name].replace("\r\n", "\n")}
    try:
        receipt = dags.retry(request.user, submission, edits)
    except CarawayError as error:
        return render(request, "dags/_error.html", {"fault": error}, status=400)
    return go_to_submission(request, id, receipt.warnings)


def _editable_texts(dag: Dag) -> dict[str, str]:
    """The small text files of an uploaded DAG, starting with those that its failed nodes name."""
    if dag.access_point_id:
        return {}
    upload = uploaded_dags.upload_of(dag)
    sizes = uploads.names(upload)
    failed = dag.nodes.filter(state=Node.State.FAILED).only("work")[:EDITABLE_FILES]
    named = [
        posixpath.normpath(posixpath.join(node.definition.directory, node.definition.file)) for node in failed
    ]
    sources = sorted(sizes, key=lambda name: (not name.endswith((".dag", ".sub", ".sh", ".py")), name))
    small = [
        name
        for name in dict.fromkeys([*named, *dag.files, *sources])
        if 0 < sizes.get(name, 0) <= EDITABLE_BYTES
    ]
    texts = {}
    for name in small[:EDITABLE_FILES]:
        with suppress(BadInput):
            text = uploaded_dags.text_of(upload, name)
            if "\0" not in text:
                texts[name] = text
    return texts
