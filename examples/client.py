"""What the Python examples share. It needs only the standard library."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen


def call(method: str, path: str, body: dict[str, Any] | bytes | None = None, key: str = "") -> Any:
    """The answer's JSON, or its bytes. `key` is an Idempotency-Key."""
    headers = {"Authorization": f"Bearer {os.environ['CARAWAY_TOKEN']}"}
    headers["Content-Type"] = "application/json" if isinstance(body, dict) else "application/octet-stream"
    if key:
        headers["Idempotency-Key"] = key
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    request = Request(f"{os.environ['CARAWAY_URL']}/api/v1{path}", data, headers, method=method)
    try:
        with urlopen(request) as answer:
            return json.load(answer) if "json" in answer.headers.get_content_type() else answer.read()
    except HTTPError as refusal:
        raise SystemExit(json.load(refusal)["error"]) from None


def upload(paths: Iterable[Path], copy_of: int | None = None) -> int:
    """With `copy_of`, these join the files of that submission, and replace any of the same name."""
    key = call("POST", f"/uploads?copy_of={copy_of}" if copy_of else "/uploads")["id"]
    for path in paths:
        call("PUT", f"/uploads/{key}/files/{quote(path.name)}", path.read_bytes())
    return key


def wait(submission: dict[str, Any]) -> dict[str, Any]:
    while submission["finished_at"] is None:
        submission = call("GET", f"/submissions/{submission['id']}/wait")
    return submission


def rows(columns: list[str], **selection: Any) -> list[list[Any]]:
    """For each job, finished or not, its id and then those columns."""
    query, found = {"scope": "all", "columns": columns, **selection}, []
    while True:
        page = call("POST", "/jobs/query", query)
        found += page["rows"]
        if page["next"] is None:
            return found
        query["cursor"] = page["next"]
