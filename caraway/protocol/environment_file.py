"""The file that a run's environment is built from."""

from __future__ import annotations

from msgspec import Struct

SENT_FOLDER = "_condor_environment"  # in the scratch folder, for such files as are sent with a job


class EnvironmentFile(Struct, kw_only=True):
    name: str  # as the user gave it
    path: str  # on the machine. It may begin with SCRATCH
    folder: str = ""  # what stands for the job's own folder, if that is not where the job runs
    was_held: bool = False  # so a build that failed a moment ago is tried again
