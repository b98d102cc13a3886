"""What the longer REST examples share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests

_session = requests.Session()
_session.headers["Authorization"] = f"Bearer {os.environ['CARAWAY_TOKEN']}"


def call(method: str, path: str, **options: Any) -> Any:
    """The answer's JSON, or its bytes."""
    answer = _session.request(method, f"{os.environ['CARAWAY_URL']}/api/v1{path}", **options)
    if not answer.ok:
        raise SystemExit(answer.json()["error"])
    return answer.json() if "json" in answer.headers.get("Content-Type", "") else answer.content


def upload(paths: Iterable[Path], copy_of: int | None = None) -> int:
    """With `copy_of`, these join the files of that submission, and replace any of the same name."""
    key = call("POST", "/uploads", params={"copy_of": copy_of})["id"]
    for path in paths:
        call("PUT", f"/uploads/{key}/files/{quote(path.name)}", data=path.read_bytes())
    return key


def wait(submission: dict[str, Any]) -> dict[str, Any]:
    while submission["finished_at"] is None:
        submission = call("GET", f"/submissions/{submission['id']}/wait")
    return submission


def rows(columns: list[str], **selection: Any) -> list[list[Any]]:
    """For each job, finished or not, its id and then those columns."""
    query, found = {"scope": "all", "columns": columns, **selection}, []
    while True:
        page = call("POST", "/jobs/query", json=query)
        found += page["rows"]
        if page["next"] is None:
            return found
        query["cursor"] = page["next"]
