"""Enforces the limits on the total size of a description's jobs, which bound the server's memory."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.submit import limits
from caraway.language.submit.job import Job
from caraway.language.values import Ad

_ATTRIBUTE_COST = 100  # the work of making an attribute, in characters


def size_of(ad: Ad) -> int:
    """The ad's size in bytes, as it is stored."""
    text = "".join([*ad, *ad.values()])
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


class Meter:
    """Adds up the bytes of a cluster's ads, in all and for each block of `limits.BLOCK` jobs."""

    def __init__(self, job: Job) -> None:
        self._nodes = job.context.nodes
        self._count = job.count
        self._statements = len(job.description.statements)
        self._jobs = 0
        self._total_bytes = 0
        self._block_bytes = 0
        self._max_total = limits.MAX_CLUSTER_TEXT
        if self._nodes > 1:  # each node is a cluster, so its whole ad is stored anew
            share = max(limits.MIN_NODE_TEXT, limits.MAX_BLOCK_TEXT // self._nodes)
            self._max_total = min(
                self._max_total, share + limits.MAX_BLOCK_TEXT // limits.BLOCK * (job.count - 1)
            )

    def check_statement_cost(self, ad: Ad) -> None:
        """Refuse too many queue statements for an ad of this size, since each one builds a whole ad."""
        if (size_of(ad) + _ATTRIBUTE_COST * len(ad)) * self._statements > limits.MAX_RESTATED_TEXT:
            raise BadInput(
                "There are too many queue statements for jobs this large. Use one, with a list of items."
            )

    def add_shared(self, ad: Ad) -> None:
        self._total_bytes += size_of(ad)

    def check_estimate(self, jobs: int, varying: Ad) -> None:
        """Estimate a statement's size from its first job, so as to refuse it before doing the work."""
        size = size_of(varying)
        self._check(self._total_bytes + size * (jobs - 1), size * min(jobs, limits.BLOCK))

    def add(self, own: Ad) -> None:
        if self._jobs % limits.BLOCK == 0:
            self._block_bytes = 0
        size = size_of(own)
        self._jobs += 1
        self._total_bytes += size
        self._block_bytes += size
        self._check(self._total_bytes, self._block_bytes)

    def _check(self, total_bytes: int, block_bytes: int) -> None:
        if block_bytes > limits.MAX_BLOCK_TEXT:
            cause = f"What differs between these jobs passes the limit of {limits.MAX_BLOCK_TEXT:,} bytes"
            if self._count > limits.BLOCK:
                cause += f" for each {limits.BLOCK:,} jobs"
        elif total_bytes <= self._max_total:
            return
        elif self._nodes > 1:
            cause = (
                f"In a DAG of {self._nodes:,} nodes, this node passes its limit of {self._max_total:,} bytes"
            )
        else:
            cause = f"What differs between these jobs passes the limit of {self._max_total:,} bytes in all"
        raise BadInput(f"{cause}. Put long text in a file, and give the jobs the file's name.")
