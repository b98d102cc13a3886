"""Follows the spooled jobs of a user log. No access point writes their events, so the pool is polled."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import cache, cached_property

from caraway.cli.job_status import COMPLETED, REMOVED
from caraway.cli.output import print_stderr
from caraway.cli.user_log import ABORTED, SUBMITTED, TERMINATED, Event
from caraway.client.rest import Client, connect
from caraway.client.transport import PoolUnreachable
from caraway.errors import Conflict, NotFound

JobId = tuple[int, int]

MAX_POLL_SECONDS = 2
_FROM_THE_SPOOL = b"host: <spool>"  # as in scheduler/execution/user_logs.py


class SpooledJobs:
    """The spooled jobs of one log. When one ends, its outputs are fetched and its events are appended."""

    def __init__(self, log: str, id_prefix: tuple[int, ...]) -> None:
        self._id_prefix = id_prefix
        self._is_this_log = cache(lambda path: os.path.exists(path) and os.path.samefile(path, log))
        self._began = self._next_poll = time.monotonic()
        self._is_unreachable = False
        self._waiting: set[JobId] = set()
        self._ended: set[JobId] = set()
        self._clusters = set[int]()
        """The clusters still to poll. A throttled one may have jobs that the log has yet to name."""

    @cached_property
    def _client(self) -> Client:
        return connect()

    def note(self, event: Event) -> None:
        """Track a job's submission or end, as the log shows it."""
        if event.number == SUBMITTED and event.headline.endswith(_FROM_THE_SPOOL):
            self._waiting.add(event.job)
            self._ended.discard(event.job)
        elif event.number in (TERMINATED, ABORTED) and event.job in self._waiting:
            self._waiting.remove(event.job)
            self._ended.add(event.job)

    def poll(self) -> bool:
        """Fetch the jobs that have ended, and return whether any is left. With none, no request is made."""
        self._clusters |= {cluster for cluster, _ in self._waiting}
        began = time.monotonic()
        if self._clusters and began >= self._next_poll:
            try:
                self._fetch_ended()
                self._is_unreachable = False
            except PoolUnreachable as error:
                if not self._is_unreachable:
                    print_stderr(f"{error} Still waiting.")
                self._is_unreachable = True
            now = time.monotonic()
            interval = min(0.1 + (now - self._began) / 10, MAX_POLL_SECONDS)
            self._next_poll = now + max(interval, now - began)
        return bool(self._clusters)

    def _fetch_ended(self) -> None:
        """Fetch each job that has ended, and stop polling the clusters that are done."""
        statuses = {job: status for job, status in self._statuses() if job not in self._ended}
        if unknown := self._waiting - statuses.keys():
            label = "{}.{}".format(*min(unknown))
            raise NotFound(
                f"The log does not say how job {label} ended, and you have no such job in the pool at "
                f"{self._client.address.url}. To wait for other jobs, name their cluster."
            )
        for (cluster, proc), status in statuses.items():
            if status in (REMOVED, COMPLETED):
                self._fetch(f"{cluster}.{proc}", with_outputs=status == COMPLETED)
        self._clusters = {job[0] for job, status in statuses.items() if status not in (REMOVED, COMPLETED)}

    def _statuses(self) -> Iterator[tuple[JobId, int]]:
        query = {
            "ids": [str(cluster) for cluster in self._clusters],
            "scope": "all",
            "mine": True,
            "columns": ["ClusterId", "ProcId", "JobStatus", "UserLog"],
        }
        for _, cluster, proc, status, log in self._client.rows("/jobs/query", query):
            job = (cluster, proc)
            if (
                job[: len(self._id_prefix)] == self._id_prefix
                and isinstance(log, str)
                and self._is_this_log(log)
            ):
                yield job, status

    def _fetch(self, job: str, with_outputs: bool) -> None:
        from caraway.client.spool import fetch_events, fetch_outputs

        if with_outputs:
            try:
                return fetch_outputs(self._client, job)
            except (NotFound, Conflict) as error:  # deleted since, or it ran where there are none
                print_stderr(f"WARNING: job {job}: {error}")
        return fetch_events(self._client, job)
