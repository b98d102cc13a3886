"""Runs a DAG of three stages, each of which reads what the one before it wrote."""

from pathlib import Path

from client import call, upload, wait

body = {"files": ["pipeline.dag"], "upload": upload(Path(__file__).with_name("pipeline").iterdir())}
submission = wait(call("POST", "/dags", body))

nodes = call("GET", f"/submissions/{submission['id']}/dag/nodes")["nodes"]
for node in nodes:
    print(node["name"], node["state"], node["reason"])
print(call("GET", f"/jobs/{nodes[-1]['cluster']}.0/files/answer.txt").decode(), end="")
