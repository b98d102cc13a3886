"""As an admin: two groups with quotas, a licence limit and a second machine, and then jobs that show them."""

import os
import subprocess
import time
from collections import Counter
from pathlib import Path

from client import call, rows

FILES = Path(__file__).with_name("sharing")

print(call("POST", "/configuration/import", {"text": (FILES / "sharing.conf").read_text()})["diff"])

# The agent would run on the other machine. Here it runs on this one, until the script ends.
token = call("POST", "/machines", {"name": "second"})["token"]
command = ["caraway", "agent", "--url", os.environ["CARAWAY_URL"], "--home", "second", "--allow-root"]
with subprocess.Popen(command, env=os.environ | {"CARAWAY_AGENT_TOKEN": token}) as agent:
    try:
        while call("GET", "/machines/second")["status"] != "online":
            time.sleep(0.2)

        submission = call("POST", "/submissions", {"description": (FILES / "jobs.sub").read_text()})
        while len(running := rows(["AcctGroup"], submission=submission["id"], states=["running"])) < 7:
            time.sleep(0.2)

        for group, count in Counter(group for _, group in running).items():
            print(f"{group} runs {count}")
        print(call("GET", f"/jobs/{submission['cluster']}.19/why")["sentence"])
        call("POST", "/jobs/actions/remove", {"submission": submission["id"]})
    finally:
        agent.terminate()
