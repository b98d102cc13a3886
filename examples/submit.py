"""Submit three jobs, follow their events to the end, and print what each one wrote."""

import uuid

from client import call

description = """
executable = /bin/echo
arguments = hello from job $(Process)
queue 3
"""
# If the answer is lost, the same call with the same key is safe to make again.
submission = call("POST", "/submissions", {"description": description}, key=str(uuid.uuid4()))

unfinished, cursor = submission["count"], 0
while unfinished:
    feed = call("GET", f"/events?submission={submission['id']}&cursor={cursor}&wait=60")
    cursor = feed["next"]
    for event in feed["events"]:
        if event["kind"] == "completed":
            print(call("GET", f"/jobs/{event['job']}/output/stdout").decode(), end="")
        unfinished -= event["kind"] in ("completed", "removed")
