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
from scheduler.remote.backends.base import PermanentError
from scheduler.remote.grid.manager import way_of
from scheduler.remote.htcondor import bindings_client

log = logging.getLogger(__name__)


def sweep(start: background.Start = background.here) -> None:
    """Wherever a job has lately been."""
    lately = Q(ended_at=None) | Q(ended_at__gt=clock_steps.ago(keys.KEPT_SECONDS))
    ways = {way_of(it): it for it in Launch.objects.filter(lately, tried_at__isnull=False).iterator()}
    by_resource = defaultdict(list)
    for launch in ways.values():
        by_resource[launch.resource].append(launch)
    for resource, launches in by_resource.items():
        start(("strays", resource), partial(_end_strays, launches))
    keys.forget_unneeded()


def _end_strays(launches: list[Launch]) -> None:
    """With the keys of each. A token is committed before its instance is made, so no new one is a stray."""
    for launch in launches:
        try:
            backend = resources.backend_for(launch)
            found = backend.strays()
            known = dict(Launch.objects.open().values_list("token", "remote_id"))
            for remote_id, token in found.items():
                if known.get(token) not in ("", remote_id):
                    log.warning("Terminating %s at %s, which has no job.", remote_id, launch.resource)
                    try:
                        backend.cancel([Launch(remote_id=remote_id, token=token)])
                    except PermanentError as error:  # a protected one must not shield the rest
                        log.warning("Cannot terminate %s: %s", remote_id, error)
        except CarawayError as error:
            log.warning("Cannot look for stray instances at %s: %s", launch.resource, error)
    bindings_client.put_back()
