"""Each mirrored schedd has a block of job keys."""

from scheduler.models.jobs import CLUSTERS_PER_SCHEDD, FIRST_MIRRORED_KEY, job_key


def keys_of(schedd_id: int) -> tuple[int, int]:
    """The first and the last that its jobs can have."""
    return job_key(schedd_id * CLUSTERS_PER_SCHEDD, 0), job_key((schedd_id + 1) * CLUSTERS_PER_SCHEDD, 0) - 1


def schedd_of(key: int) -> int:
    return key // FIRST_MIRRORED_KEY
