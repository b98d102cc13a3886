"""Submit three jobs, follow their events to the end, and print what each one wrote."""

import os
import uuid

import requests

API = f"{os.environ['CARAWAY_URL']}/api/v1"
session = requests.Session()
session.headers["Authorization"] = f"Bearer {os.environ['CARAWAY_TOKEN']}"


def call(method: str, path: str, **options) -> requests.Response:
    answer = session.request(method, API + path, **options)
    if not answer.ok:
        raise SystemExit(answer.json()["error"])
    return answer


description = """
executable = /bin/echo
arguments = hello from job $(Process)
queue 3
"""
# If the answer is lost, the same call with the same key is safe to make again.
key = {"Idempotency-Key": str(uuid.uuid4())}
submission = call("POST", "/submissions", json={"description": description}, headers=key).json()

unfinished, cursor = submission["count"], None
while unfinished:
    feed = call(
        "GET", "/events", params={"submission": submission["id"], "cursor": cursor, "wait": 60}
    ).json()
    cursor = feed["next"]
    for event in feed["events"]:
        if event["kind"] == "completed":
            print(call("GET", f"/jobs/{event['job']}/output/stdout").text, end="")
        unfinished -= event["kind"] in ("completed", "removed")
