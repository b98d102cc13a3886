"""A job's checkpoints: how its ad asks for them, and the bundle that its next run starts from."""

from __future__ import annotations

import signal
from pathlib import Path

from caraway.errors import BadInput
from caraway.language.values import is_true
from caraway.protocol import Checkpointing
from scheduler.files import space, spool
from scheduler.jobs.ads import CHECKPOINT_NUMBER, JobAd
from scheduler.models import Job


def bundle_of(job: Job) -> Path:
    """Where the last checkpoint is kept, or else the files of the last run that was evicted."""
    return spool.outputs_folder(job) / "work"


def are_wanted(ad: JobAd) -> bool:
    return is_true(ad.value("WantFTOnCheckpoint"))


def checkpointing_of(ad: JobAd) -> Checkpointing | None:
    """What the agent is to take for a checkpoint. Raises BadInput if the ad does not say."""
    if not are_wanted(ad):
        return None
    if is_true(ad.value("SuccessCheckpointExitBySignal")):
        status = -_whole_number(ad, "SuccessCheckpointExitSignal", 1, signal.NSIG - 1)
    else:
        status = _whole_number(ad, "SuccessCheckpointExitCode", 0, 255)
    last = ad.value(CHECKPOINT_NUMBER)
    return Checkpointing(
        status=status, first_number=last + 1 if type(last) is int and 0 <= last < 2**40 else 0
    )


def _whole_number(ad: JobAd, name: str, least: int, most: int) -> int:
    value = ad.value(name)
    if type(value) is not int or not least <= value <= most:
        raise BadInput(f"With WantFTOnCheckpoint, {name} must be a number from {least} to {most}.")
    return value


def discard(job: Job) -> None:
    """Delete the last checkpoint of a job that has completed, so that it takes none of its owner's room."""
    if CHECKPOINT_NUMBER in job.attributes:
        space.delete_on_commit(job, bundle_of(job))
