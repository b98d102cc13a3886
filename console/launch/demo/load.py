"""The demo's jobs, submitted over REST as their users would. They mostly sleep, so a laptop can run them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from caraway.client.rest import Client, quoted

FILES = Path(__file__).with_name("files")


class Sample(NamedTuple):
    user: str
    name: str
    file: str
    inputs: tuple[str, ...] = ("work.sh",)
    repeats: bool = True


SAMPLES = (
    Sample("climate", "ocean model", "ocean.sub"),
    Sample("imaging", "mosaic", "mosaic.dag", ("work.sh", "mosaic.dag", "stage.sub")),
    Sample("student", "fit curves", "fit.sub"),
    Sample("student", "plot results", "plot.sub", repeats=False),
    Sample("imaging", "train classifier", "train.sub", repeats=False),
    Sample("admin", "check disks", "check.sub", repeats=False),
    Sample("genomics", "align reads", "align.sub"),
)
USERS = sorted({sample.user for sample in SAMPLES} - {"admin"})


def submit_all(clients: Mapping[str, Client]) -> None:
    for sample in SAMPLES:
        _submit(clients[sample.user], sample)


def resubmit_finished(clients: Mapping[str, Client]) -> None:
    unfinished = clients["admin"].get("/submissions?state=unfinished&limit=1000")["submissions"]
    present = {(submission["owner"], submission["name"]) for submission in unfinished}
    for sample in SAMPLES:
        if sample.repeats and (sample.user, sample.name) not in present:
            _submit(clients[sample.user], sample)


def _submit(client: Client, sample: Sample) -> None:
    upload = client.post("/uploads", {})["id"]
    for name in sample.inputs:
        content = (FILES / name).read_bytes()
        client.open("PUT", f"/uploads/{upload}/files/{quoted(name)}", [content], len(content)).read()
    common = {"name": sample.name, "upload": upload}
    if sample.file.endswith(".dag"):
        client.post("/dags", common | {"files": [sample.file]})
    else:
        client.post("/submissions", common | {"description": (FILES / sample.file).read_text()})
