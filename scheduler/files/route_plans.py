"""What a job's ad says about where it runs, and about how its files travel."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping

from caraway.errors import BadInput
from caraway.language import urls
from caraway.language.classads import Unsafe
from caraway.language.submit.match_time import substitute
from caraway.protocol import Route
from caraway.protocol.hold_codes import UNDELIVERED_RUN
from scheduler.files import url_plans
from scheduler.jobs.ads import CHECKPOINT_IS_SPOOLED, JobAd
from scheduler.models import Job
from scheduler.models.submissions import Universe


class RoutePlan:
    """The part of a FilePlan on which the rest depends.

    `domains` are the FileSystemDomains of the job's machine and of its access point.
    """

    def __init__(
        self, job: Job, machine_ad: Mapping[str, str] | None = None, domains: tuple[str, str] = ("", "")
    ) -> None:
        self.job = job
        self.ad = JobAd(job)
        self._machine_ad = machine_ad or {}
        self.folder = self.text("Iwd")
        self.has_urls = job.cluster.universe != Universe.GRID and url_plans.mentions_urls(self.ad)
        self.route = self._route(shares_files=domains[0] == domains[1])

    def text(self, name: str) -> str:
        """A string attribute with its `$$()` filled in from the machine's ad, or else the empty string."""
        value = self.ad.value(name)
        if value is None:
            return ""
        if isinstance(value, Unsafe):
            raise BadInput(value.explained(name))
        return substitute(value if isinstance(value, str) else "", self.ad, self._machine_ad)

    def _route(self, shares_files: bool) -> Route | None:
        """How the job's files travel. None: they do not, and the job uses them where they are."""
        cluster = self.job.cluster
        should_transfer = self._should_transfer
        if cluster.spooled or cluster.access_point_id is None:
            return Route.KEPT
        if cluster.universe == Universe.GRID:
            return Route.RELAYED
        if should_transfer == "NO" or cluster.universe == Universe.LOCAL:
            return None
        if shares_files and should_transfer != "YES" and not self._needs_scratch_folder:
            return None
        return Route.DIRECT if shares_files else Route.RELAYED

    @property
    def _needs_scratch_folder(self) -> bool:
        """Whether some of its files are not in its own folder, so that it cannot run there."""
        if self.has_urls or UNDELIVERED_RUN in self.job.attributes:
            return True
        return self.ad.value(CHECKPOINT_IS_SPOOLED) is True

    @property
    def _should_transfer(self) -> str:
        return (self.ad.text("ShouldTransferFiles") or "").upper()

    @property
    def _uses_machines_paths(self) -> bool:
        """Whether paths are the execute machine's: the job has no access point, and asks for no transfer."""
        wants_transfer = self.job.cluster.spooled or self._should_transfer == "YES" or self.has_urls
        return self.route is Route.KEPT and not wants_transfer

    @property
    def directory(self) -> str | None:
        """The job's working directory. None is the scratch folder."""
        runs_in_place = self.route is None or (self._uses_machines_paths and not self._names("TransferInput"))
        if not runs_in_place:
            return None
        return self._remote_directory or self.folder or None

    @property
    def _remote_directory(self) -> str:
        """remote_initialdir, if any. It moves the process, and not its standard streams."""
        given = self.text("RemoteIwd") if self.route is None else ""
        return posixpath.join(self.folder, given) if given else ""

    def _in_place(self, path: str) -> str:
        """The path of a stream that is not transferred, made absolute if the process runs elsewhere."""
        return posixpath.join(self.folder, path) if path and self._remote_directory else path

    def _transfers(self, what: str) -> bool:
        return self.route is not None and self.ad.value(f"Transfer{what}") is not False

    def _is_on_machine(self, path: str) -> bool:
        """Whether a stream's path names a file of the execute machine, which is not transferred."""
        return self._uses_machines_paths and (path.startswith("/") or self.directory is not None)

    def _is_url(self, name: str) -> bool:
        return self.has_urls and urls.is_url(name)

    def _names(self, attribute: str) -> list[str]:
        return [name for name in map(str.strip, self.text(attribute).split(",")) if name]
