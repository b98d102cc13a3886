"""The sweep for instances that have no job, and for keys that nothing needs."""

from __future__ import annotations

import logging
from collections import defaultdict
from functools import partial

from django.db.models import Q

from caraway.errors import CarawayError
from scheduler import background, clock_steps
from scheduler.accounts import keys
from scheduler.models import Launch
from scheduler.remote.backends import resources
from scheduler.remote.backends.base import Backend
from scheduler.remote.errors import PermanentError
from scheduler.remote.grid.manager import batch_key
from scheduler.remote.htcondor import bindings_client

log = logging.getLogger(__name__)


def sweep(start: background.Start = background.inline) -> None:
    """Search each resource that a job has lately used, once with each set of credentials."""
    lately = Q(ended_at=None) | Q(ended_at__gt=clock_steps.ago(keys.KEPT_SECONDS))
    tried = Launch.objects.filter(lately, tried_at__isnull=False)
    examples = {batch_key(launch): launch for launch in tried.iterator()}
    by_resource = defaultdict(list)
    for launch in examples.values():
        by_resource[launch.resource].append(launch)
    for resource, launches in by_resource.items():
        start(("strays", resource), partial(_sweep_resource, launches))
    keys.forget_unneeded()


def _sweep_resource(launches: list[Launch]) -> None:
    for launch in launches:
        try:
            _cancel_strays(resources.backend_for(launch), launch.resource)
        except CarawayError as error:
            log.warning("Cannot look for stray instances at %s: %s", launch.resource, error)
    bindings_client.release_clients()


def _cancel_strays(backend: Backend, resource: str) -> None:
    """A token is committed before its instance is made, and is read here after the listing.

    So an instance that is just being launched is never taken for a stray.
    """
    billed = backend.billed()
    remote_ids = dict(Launch.objects.open().values_list("token", "remote_id"))
    for remote_id, token in billed.items():
        if remote_ids.get(token) in ("", remote_id):
            continue
        log.warning("Terminating %s at %s, which has no job.", remote_id, resource)
        try:
            backend.cancel([Launch(remote_id=remote_id, token=token)])
        except PermanentError as error:  # a protected instance must not shield the rest
            log.warning("Cannot terminate %s: %s", remote_id, error)
