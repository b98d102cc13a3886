"""The universes. condor_submit reads them, so this must not load the ClassAd library."""

from __future__ import annotations

from caraway.language.submit.job import Job

VANILLA = 5
UNIVERSES = {"vanilla": VANILLA, "scheduler": 7, "grid": 9, "local": 12}
_UNSUPPORTED_UNIVERSES = ("java", "mpi", "parallel", "standard", "vm")


def universe_number(job: Job) -> int:
    name = job.command("universe").lower() or "vanilla"
    if name in ("container", "docker"):
        return VANILLA
    for known, number in UNIVERSES.items():
        if name in (known, str(number)):
            return number
    cause = (
        f"the {name} universe is not supported"
        if name in _UNSUPPORTED_UNIVERSES
        else "there is no such universe"
    )
    raise job.error("universe", f"{cause}; use vanilla, container or local")
