"""Finding the uploaded files that an uploaded environment file names, as condor_submit does on a disk."""

from __future__ import annotations

import os
import time

from caraway.errors import BadInput
from caraway.language.submit import Description, paths
from caraway.language.submit.commands import environment_file
from caraway.language.submit.job import Job, trial_context, walk

READING_SECONDS = 5.0


def with_inputs(description: Description, root: str, folder: str) -> Description:
    """`root` is the upload's folder in the spool, and `folder` is the jobs' own, inside it."""
    if description.directory is not None:
        return description
    known: dict[str, list[str]] = {}
    deadline = time.thread_time() + READING_SECONDS

    def read(job: Job) -> None:
        name = paths.environment_file(job)
        if not name or name.startswith("/") or name in known or environment_file.refusal(job, name):
            return
        path = os.path.normpath(os.path.join(folder, name))
        if paths.working_directory(job) or not (path.startswith(f"{root}/") and os.path.isfile(path)):
            return  # it is on the job's machine, or else the preview says that it is missing
        if time.thread_time() > deadline:
            raise job.error("environment_file", "these take too long to read. Submit fewer at a time")
        try:
            known[name] = environment_file.named_by(job, path, folder, root)
        except BadInput as error:
            raise BadInput(error.cause.replace(f"{root}/", ""), error.line, error.file) from None

    for _ in walk(description, trial_context(), read):
        pass
    return description._replace(environment_inputs=known) if known else description
