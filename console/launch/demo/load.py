"""The demo's jobs, submitted over REST as their users would. They mostly sleep, so a laptop can run them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from caraway.client.rest import Client, quoted

FILES = Path(__file__).with_name("files")


class Work(NamedTuple):
    user: str
    name: str
    file: str
    inputs: tuple[str, ...] = ("work.sh",)
    repeats: bool = True


LOAD = (
    Work("climate", "ocean model", "ocean.sub"),
    Work("imaging", "mosaic", "mosaic.dag", ("work.sh", "mosaic.dag", "stage.sub")),
    Work("student", "fit curves", "fit.sub"),
    Work("student", "plot results", "plot.sub", repeats=False),
    Work("imaging", "train classifier", "train.sub", repeats=False),
    Work("admin", "check disks", "check.sub", repeats=False),
    Work("genomics", "align reads", "align.sub"),
)
USERS = sorted({work.user for work in LOAD} - {"admin"})


def begin(clients: Mapping[str, Client]) -> None:
    for work in LOAD:
        _submit(clients[work.user], work)


def top_up(clients: Mapping[str, Client]) -> None:
    unfinished = clients["admin"].get("/submissions?state=unfinished&limit=1000")["submissions"]
    present = {(submission["owner"], submission["name"]) for submission in unfinished}
    for work in LOAD:
        if work.repeats and (work.user, work.name) not in present:
            _submit(clients[work.user], work)


def _submit(client: Client, work: Work) -> None:
    upload = client.post("/uploads", {})["id"]
    for name in work.inputs:
        content = (FILES / name).read_bytes()
        client.open("PUT", f"/uploads/{upload}/files/{quoted(name)}", [content], len(content)).read()
    common = {"name": work.name, "upload": upload}
    if work.file.endswith(".dag"):
        client.post("/dags", common | {"files": [work.file]})
    else:
        client.post("/submissions", common | {"description": (FILES / work.file).read_text()})
