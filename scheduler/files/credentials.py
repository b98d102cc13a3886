"""Which credentials a job's ad names, and where its machine gets them. The server opens no user's path."""

from __future__ import annotations

import posixpath

from caraway.language.credential_names import CREDENTIALS
from caraway.protocol import Credentials, Route, Source
from scheduler.config import knobs
from scheduler.files.plans import FilePlan
from scheduler.models.submissions import Universe

_KEYS = {command: attribute.lower() for command, attribute in CREDENTIALS.items()}
_NEVER_SECONDS = 1e9  # an upload does not change


def sources(plan: FilePlan) -> list[Source]:
    """Each is named by its submit command, and has a path as the job's inputs do."""
    named = [command for command, key in _KEYS.items() if plan.ad.get(key)]
    if not named or plan.job.cluster.universe == Universe.GRID:
        return []
    paths = {command: plan.text(CREDENTIALS[command]) for command in named}
    return [Source(posixpath.join(plan.input_folder, path), name) for name, path in paths.items() if path]


def of(plan: FilePlan) -> Credentials | None:
    if not (found := tuple(sources(plan))):
        return None
    if plan.route is Route.KEPT:
        return Credentials(
            sources=found, origin=f"upload {plan.job.cluster_id}", check_seconds=_NEVER_SECONDS
        )
    origin = f"machine {plan.job.cluster.access_point_id}" if plan.route is Route.RELAYED else ""
    return Credentials(
        sources=found, origin=origin, check_seconds=knobs().number("SHADOW_CHECKPROXY_INTERVAL")
    )
