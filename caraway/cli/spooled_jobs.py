"""Following the spooled jobs of a user log. No access point writes their events, so the pool is asked."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from functools import cache, cached_property

from caraway.cli.output import complain
from caraway.cli.user_log import ABORTED, SUBMITTED, TERMINATED, Event
from caraway.client.rest import Client, connect
from caraway.client.transport import ServerAway
from caraway.errors import Conflict, NotFound

JobId = tuple[int, int]

REMOVED, COMPLETED = 3, 4
LONGEST_REST_SECONDS = 2
_FROM_THE_SPOOL = b"host: <spool>"  # as in scheduler/execution/user_logs.py


class SpooledJobs:
    """Of one log. When such a job ends, its outputs are fetched and then its events are added to the log."""

    def __init__(self, log: str, wanted: tuple[int, ...]) -> None:
        self._wanted = wanted
        self._is_this_log = cache(lambda path: os.path.exists(path) and os.path.samefile(path, log))
        self._began = self._next_poll = time.monotonic()
        self._away = False
        self._waiting, self._ended = set[JobId](), set[JobId]()
        self._clusters = set[int]()
        """Those that may have more to come. A throttled one has jobs that the log has yet to name."""

    @cached_property
    def _client(self) -> Client:
        return connect()

    def note(self, event: Event) -> None:
        if event.number == SUBMITTED and event.headline.endswith(_FROM_THE_SPOOL):
            self._waiting.add(event.job)
            self._ended.discard(event.job)
        elif event.number in (TERMINATED, ABORTED) and event.job in self._waiting:
            self._waiting.remove(event.job)
            self._ended.add(event.job)

    def poll(self) -> bool:
        """Whether any is still to be waited for. The pool is left alone unless one is."""
        self._clusters |= {cluster for cluster, _ in self._waiting}
        began = time.monotonic()
        if self._clusters and began >= self._next_poll:
            try:
                self._bring_back()
                self._away = False
            except ServerAway as error:
                if not self._away:
                    complain(f"{error} Still waiting.")
                self._away = True
            now = time.monotonic()
            rest = min(0.1 + (now - self._began) / 10, LONGEST_REST_SECONDS)
            self._next_poll = now + max(rest, now - began)
        return bool(self._clusters)

    def _bring_back(self) -> None:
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
            if job[: len(self._wanted)] == self._wanted and isinstance(log, str) and self._is_this_log(log):
                yield job, status

    def _fetch(self, job: str, with_outputs: bool) -> None:
        from caraway.client.spool import fetch_events, fetch_outputs

        if with_outputs:
            try:
                return fetch_outputs(self._client, job)
            except (NotFound, Conflict) as error:  # deleted since, or it ran where there are none
                complain(f"WARNING: job {job}: {error}")
        return fetch_events(self._client, job)
