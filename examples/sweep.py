"""Sums 500 files, finds the jobs that failed, fixes their inputs and runs those again."""

import subprocess
from pathlib import Path

from client import call, rows, upload, wait

FILES = Path(__file__).with_name("sweep")

# `queue matching` looks among the uploaded files
subprocess.run([FILES / "make-samples.sh"], check=True)
files = upload([FILES / "sum.sh", *Path().glob("sample-*.txt")])
body = {"description": (FILES / "sweep.sub").read_text(), "upload": files}
first = wait(call("POST", "/submissions", body))["id"]
jobs = rows(["Args", "ExitCode"], submission=first)

failed = {job: Path(sample) for job, sample, code in jobs if code != 0}
message = call("GET", f"/jobs/{next(iter(failed))}/output/stderr").decode().strip()
print(f"{len(failed)} failed, such as {message}")

for sample in failed.values():
    sample.write_text(sample.read_text().replace(",", "."))
fixed = upload(failed.values(), copy_of=first)
second = wait(call("POST", f"/submissions/{first}/rerun", {"upload": fixed}))["id"]
jobs += rows(["Args", "ExitCode"], submission=second)

sums = [float(call("GET", f"/jobs/{job}/output/stdout")) for job, _, code in jobs if code == 0]
print(f"{len(sums)} sums come to {sum(sums):g}")
