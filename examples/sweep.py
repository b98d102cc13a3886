"""Sums 500 files, finds the jobs that failed, mends their inputs and runs those again."""

import subprocess
from pathlib import Path

from client import call, rows, upload, wait

FILES = Path(__file__).with_name("sweep")


def sweep(samples: list[Path]) -> list[list]:
    """`queue matching` looks among the uploaded files, so one description does for any of the samples."""
    body = {"description": (FILES / "sweep.sub").read_text(), "upload": upload([FILES / "sum.sh", *samples])}
    submission = wait(call("POST", "/submissions", json=body))
    return rows(["Args", "ExitCode"], submission=submission["id"])


subprocess.run([FILES / "make-samples.sh"], check=True)
jobs = sweep(sorted(Path().glob("sample-*.txt")))

failed = {job: Path(sample) for job, sample, code in jobs if code != 0}
message = call("GET", f"/jobs/{next(iter(failed))}/output/stderr").decode().strip()
print(f"{len(failed)} failed, such as {message}")

for sample in failed.values():
    sample.write_text(sample.read_text().replace(",", "."))
jobs += sweep(list(failed.values()))

sums = [float(call("GET", f"/jobs/{job}/output/stdout")) for job, _, code in jobs if code == 0]
print(f"{len(sums)} sums come to {sum(sums):g}")
