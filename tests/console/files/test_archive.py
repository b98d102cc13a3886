"""The names of the folders in a submission's zip file."""

import io
import zipfile

import pytest

from console.files.api import archive
from scheduler.files import spool
from scheduler.models import Job


def folders(client):
    for job in Job.objects.all():
        spool.outputs_folder(job).mkdir(parents=True)
        (spool.outputs_folder(job) / "stdout").write_text("ok")
    answer = client.get("/api/v1/submissions/1/outputs.zip")
    return [
        name.removesuffix("/stdout") for name in zipfile.ZipFile(io.BytesIO(answer.getvalue())).namelist()
    ]


@pytest.mark.parametrize(("text", "names"), [
    ("arguments = --fast --seed $(n)\nqueue n in (3, -1)", ["seed-3", "seed--1"]),
    ("arguments = /data/2030/$(n).csv out\nqueue n in (a, é)", ["a.csv", "é.csv"]),
    ("arguments = $(a) to $(b)\nqueue a, b from (\n1 x\n1 y\n2 x\n)", ["1-x", "1-y", "2-x"]),
    ("arguments = $(a)\nqueue a from (\n../../etc\nC:\\x*?\n..\n)", ["etc", "C-x", ""]),
    ("arguments = $(a)\nqueue a in (x, " + "y" * 300 + "z)", ["x", f"{'y' * 24}--{'y' * 23}z"]),
    ('+Sample = "$(n)"\nqueue n in (oak, elm)', ["oak", "elm"]),
    ('+DAGNodeName = "align/$(n)"\nqueue n in (a, b)', ["align-a", "align-b"]),
    ("queue 2", ["my-sweep", "my-sweep"]),
], ids=range(8))  # fmt: skip
def test_a_folder_is_named_by_its_id_and_what_tells_its_job_apart(ada, grid, monkeypatch, text, names):
    monkeypatch.setattr(archive, "JOBS_PER_QUERY", 2)
    grid.join()
    grid.submit(f"executable = /bin/echo\n{text}", name="my sweep")
    grid.negotiate()
    assert folders(ada) == [f"1.{proc}_{name}".rstrip("_") for proc, name in enumerate(names)]
