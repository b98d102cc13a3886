"""Self-checkpointing: the exit code by which a job asks to be saved and started again, and what is saved."""

from __future__ import annotations

from caraway.language.submit import paths
from caraway.language.submit.job import Job
from caraway.language.values import Ad, quote

# A checkpoint that was written straight into the submit folder is of use only where that folder is seen
WHERE_THE_CHECKPOINT_IS = "(CheckpointIsSpooled =!= false || TARGET.FileSystemDomain == MY.FileSystemDomain)"


def takes_checkpoints(job: Job) -> bool:
    return bool(job.command("checkpoint_exit_code") or job.command("my.wantftoncheckpoint"))


def attributes(job: Job) -> Ad:
    ad = Ad()
    if job.command("checkpoint_exit_code"):
        code = job.integer("checkpoint_exit_code")
        if not 0 <= code <= 255:
            raise job.error("checkpoint_exit_code", "an exit code is from 0 to 255")
        ad |= {"SuccessCheckpointExitCode": str(code), "WantFTOnCheckpoint": "true"}
    if job.command("transfer_checkpoint_files"):
        names = paths.file_list(job, "transfer_checkpoint_files")
        if outside := next(filter(leaves_folder, names), None):
            raise job.error("transfer_checkpoint_files", f"'{outside}' is not inside the job's own folder")
        if not takes_checkpoints(job):
            job.warn("transfer_checkpoint_files", "Without checkpoint_exit_code, no checkpoint is taken.")
        ad["TransferCheckpoint"] = quote(",".join(names))
    return ad


def leaves_folder(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/") or "://" in name
