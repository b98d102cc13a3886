"""The part of a form that changes an uploaded DAG's files: a list to search, editors, and new uploads."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.http import require_safe

from console.common.submissions import find_submission
from console.dags.forms import FilesForm
from console.live.pages import Context, PageRequest
from scheduler.dags import uploaded_dags
from scheduler.dags.repairs import Repair
from scheduler.models import Dag
from scheduler.operations import dags
from scheduler.submit import uploads
from scheduler.submit.amendments import Changes

FILES_LISTED = 8
EDITABLE_BYTES = 5 << 20  # URL-encoded, this fits the form that the nginx of deploy/ allows
_TEXT_FIELD = "file:"
_SOURCES = (".dag", ".sub", ".sh", ".py")


class Row(NamedTuple):
    name: str
    size: int

    @property
    def key(self) -> str:
        return _digest(self.name)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def _with_plain_line_ends(text: str) -> str:
    """A browser may send every line end as CRLF, which would break a script's #! line."""
    return re.sub(r"\r\n?", "\n", text)


def _opened(fields: QueryDict) -> dict[str, str]:
    """The files whose editors the form has, each with the digest of the text that it began with."""
    pairs = (value.partition(" ") for value in fields.getlist("opened"))
    return {name: digest for digest, _, name in pairs}


def editor_context(dag: Dag) -> Context:
    """The context of dags/_files.html."""
    if dag.access_point_id:
        return {"dag": dag}
    repair = Repair(dag)
    first = next((name for name in repair.submit_files if name in repair.sizes), None)
    return {"dag": dag, "repair": repair, "first": first} | _list_context(repair)


def _list_context(repair: Repair, search: str = "", opened: Collection[str] = ()) -> Context:
    """The files that match, starting with those that the failed nodes name, and those that are opened."""
    sizes = repair.sizes
    sources_first = sorted(sizes, key=lambda name: not name.endswith(_SOURCES))
    names = dict.fromkeys([*repair.submit_files, *repair.dag.files, *sources_first])
    matches = [
        name for name in names if name in sizes and name.isprintable() and search.lower() in name.lower()
    ]
    shown = {*matches[:FILES_LISTED], *opened}.intersection(sizes)
    rows = [Row(name, sizes[name]) for name in names if name in shown]
    return {"rows": rows, "matches": len(matches), "more": len(set(matches) - shown)}


def posted_changes(request: PageRequest, dag: Dag) -> Changes:
    """The texts that were edited, and the files that were uploaded."""
    fields = FilesForm(request.POST).checked()
    opened = _opened(request.POST)
    texts = {}
    for field in request.POST:
        name = field.removeprefix(_TEXT_FIELD)
        text = _with_plain_line_ends(request.POST.get(field, ""))
        if field.startswith(_TEXT_FIELD) and _digest(text) != opened.get(name):
            texts[name] = text
    if not fields["upload"]:
        return Changes(texts)
    upload = uploads.find(request.user, fields["upload"])
    return Changes(texts, upload, Repair(dag).places(uploads.names(upload), fields["folder"]))


@login_required
@require_safe
def search(request: PageRequest, id: int) -> HttpResponse:
    dag = dags.find_dag(request.user, find_submission(id))
    context = _list_context(Repair(dag), FilesForm(request.GET).checked()["q"], _opened(request.GET))
    return render(request, "dags/_file_list.html", context | {"dag": dag})


@login_required
@require_safe
def editor(request: PageRequest, id: int) -> HttpResponse:
    dag = dags.find_dag(request.user, find_submission(id))
    name = FilesForm(request.GET).checked()["name"]
    path = uploads.file_named(uploaded_dags.upload_of(dag), name)
    is_too_large = path.stat().st_size > EDITABLE_BYTES
    context = {"dag": dag, "name": name, "is_too_large": is_too_large, "most_bytes": EDITABLE_BYTES}
    if not is_too_large and b"\0" not in (content := path.read_bytes()):
        with suppress(UnicodeDecodeError):
            text = _with_plain_line_ends(content.decode())
            context |= {"text": text, "digest": _digest(text)}
    return render(request, "dags/_file_editor.html", context)


@login_required
@require_safe
def places(request: PageRequest, id: int) -> HttpResponse:
    """Where the files that have been uploaded would go."""
    repair = Repair(dags.find_dag(request.user, find_submission(id)))
    fields = FilesForm(request.GET).checked()
    names = uploads.names(uploads.find(request.user, fields["upload"])) if fields["upload"] else {}
    found = repair.places(names, fields["folder"]).values()
    context = {
        "added": [name for name in found if name not in repair.sizes],
        "replaced": [name for name in found if name in repair.sizes],
    }
    return render(request, "dags/_file_places.html", context)
