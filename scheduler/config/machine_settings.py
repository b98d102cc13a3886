"""Reads the knobs that a machine's agent acts on. No database."""

from __future__ import annotations

from collections.abc import Sequence

from caraway.language.prose import excerpt
from caraway.language.strings import without_quotes, words
from caraway.protocol import HealthCheck, MachineSettings
from scheduler.config import cores, scratch_mounts
from scheduler.config.slots import SlotLayout
from scheduler.config.values import KnobError, Knobs, as_knob_error

LONGEST_COMMAND = 2000
LEAST_CHECK_INTERVAL = 1.0


def machine_settings(knobs: Knobs, slots: Sequence[SlotLayout]) -> MachineSettings:
    """The settings of a machine with these knobs and slots. Raises BadInput for a value that is no use."""
    with as_knob_error(scratch_mounts.KNOB):
        mount_under_scratch = scratch_mounts.expression_of(knobs)
    return MachineSettings(
        transfers_urls=knobs.flag("ENABLE_URL_TRANSFERS"),
        transfer_plugins=_transfer_plugins(knobs),
        plugin_seconds=knobs.number("MAX_FILE_TRANSFER_PLUGIN_LIFETIME"),
        offered_memory_mb=sum(slot.amounts["Memory"] for slot in slots),
        memory_limit_is_hard=knobs.flag("HOLD_IF_MEMORY_EXCEEDED"),
        max_processes=cores.max_processes(knobs),
        cpu_affinity=cores.cpu_affinity(knobs),
        mount_under_scratch=mount_under_scratch,
        private_dev_shm=knobs.flag("MOUNT_PRIVATE_DEV_SHM"),
        container_binds=_container_binds(knobs),
        software_cache_mb=int(knobs.number("SOFTWARE_CACHE_SIZE"))
        if knobs.text("SOFTWARE_CACHE_SIZE")
        else None,
        job_wrapper=_job_wrapper(knobs),
        hides_gpus=knobs.flag("STARTER_HIDE_GPU_DEVICES"),
        health_check=_health_check(knobs),
    )


def _transfer_plugins(knobs: Knobs) -> tuple[str, ...]:
    paths = tuple(words(knobs.text("FILETRANSFER_PLUGINS")))
    for path in paths:
        if not path.startswith("/"):
            cause = (
                f"FILETRANSFER_PLUGINS lists programs by their full paths, and {excerpt(path)} is not one."
            )
            raise KnobError("FILETRANSFER_PLUGINS", cause)
    return paths


def _container_binds(knobs: Knobs) -> tuple[str, ...]:
    binds = words(without_quotes(knobs.text("SINGULARITY_BIND_EXPR")))
    if not all(bind.startswith("/") for bind in binds):
        cause = "SINGULARITY_BIND_EXPR must list full paths, each SOURCE[:TARGET[:ro]], and no expression."
        raise KnobError("SINGULARITY_BIND_EXPR", cause)
    return tuple(binds)


def _job_wrapper(knobs: Knobs) -> str:
    path = knobs.text("USER_JOB_WRAPPER")
    if path and not path.startswith("/"):
        cause = f"USER_JOB_WRAPPER must be a program's full path, with no quotes, and it is {excerpt(path)}."
        raise KnobError("USER_JOB_WRAPPER", cause)
    return path


def _health_check(knobs: Knobs) -> HealthCheck | None:
    command = knobs.text("HEALTH_CHECK")
    if not command:
        return None
    if len(command) > LONGEST_COMMAND:
        raise KnobError("HEALTH_CHECK", f"HEALTH_CHECK is over {LONGEST_COMMAND:,} characters: use a script.")
    interval = max(knobs.number("HEALTH_CHECK_INTERVAL"), LEAST_CHECK_INTERVAL)
    return HealthCheck(command=command, interval=interval, timeout=knobs.number("HEALTH_CHECK_TIMEOUT"))
