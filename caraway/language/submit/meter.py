"""Holds the size of a description's jobs to the limits, which bound the memory that any step needs."""

from __future__ import annotations

from caraway.errors import BadInput
from caraway.language.submit import limits
from caraway.language.submit.job import Job
from caraway.language.values import Ad

_ATTRIBUTE_COST = 100  # the work of making an attribute, in characters


def size_of(ad: Ad) -> int:
    """In bytes, as it is stored."""
    text = "".join([*ad, *ad.values()])
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


class Meter:
    def __init__(self, job: Job) -> None:
        self._nodes, self._count = job.context.nodes, job.count
        self._statements = len(job.description.statements)
        self._jobs = self._in_all = self._in_block = 0
        self._most = limits.MAX_CLUSTER_TEXT
        if self._nodes > 1:  # each node is a cluster, so its whole ad is stored anew
            share = max(limits.MIN_NODE_TEXT, limits.MAX_BLOCK_TEXT // self._nodes)
            self._most = min(self._most, share + limits.MAX_BLOCK_TEXT // limits.BLOCK * (job.count - 1))

    def check_restating(self, ad: Ad) -> None:
        """Each queue statement works out a whole ad."""
        if (size_of(ad) + _ATTRIBUTE_COST * len(ad)) * self._statements > limits.MAX_RESTATED_TEXT:
            raise BadInput(
                "There are too many queue statements for jobs this large. Use one, with a list of items."
            )

    def add_shared(self, ad: Ad) -> None:
        self._in_all += size_of(ad)

    def foresee(self, jobs: int, varying: Ad) -> None:
        """Judge a statement by its first job, so that the refusal comes before the work."""
        size = size_of(varying)
        self._check(self._in_all + size * (jobs - 1), size * min(jobs, limits.BLOCK))

    def add(self, own: Ad) -> None:
        if self._jobs % limits.BLOCK == 0:
            self._in_block = 0
        size = size_of(own)
        self._jobs += 1
        self._in_all += size
        self._in_block += size
        self._check(self._in_all, self._in_block)

    def _check(self, in_all: int, in_block: int) -> None:
        if in_block > limits.MAX_BLOCK_TEXT:
            fault = f"What differs between these jobs passes the limit of {limits.MAX_BLOCK_TEXT:,} bytes"
            if self._count > limits.BLOCK:
                fault += f" for each {limits.BLOCK:,} jobs"
        elif in_all <= self._most:
            return
        elif self._nodes > 1:
            fault = f"In a DAG of {self._nodes:,} nodes, this node passes its limit of {self._most:,} bytes"
        else:
            fault = f"What differs between these jobs passes the limit of {self._most:,} bytes in all"
        raise BadInput(f"{fault}. Put long text in a file, and give the jobs the file's name.")
