"""The sweep for instances that have no job, and for keys that nothing needs."""

from __future__ import annotations

import logging
import time

from django.db.models import Q

from scheduler import database
from scheduler.errors import CarawayError
from scheduler.grid import keys, resources
from scheduler.grid.backend import Lasting
from scheduler.grid.manager import way_of
from scheduler.models import Launch

log = logging.getLogger(__name__)


def sweep() -> None:
    with database.one_at_a_time("grid"):
        _end_strays()
    keys.forget_unneeded()


def _end_strays() -> None:
    """Wherever a job has lately been. Restoring a backup, for one, leaves instances that no job knows of."""
    lately = Q(ended_at=None) | Q(ended_at__gt=time.time() - keys.KEPT_SECONDS)
    ways = {way_of(it): it for it in Launch.objects.filter(lately, tried_at__isnull=False).iterator()}
    for launch in ways.values():
        try:
            backend = resources.backend_for(launch)
            found = backend.strays()
            known = dict(Launch.objects.open().values_list("token", "remote_id"))
            for remote_id, token in found.items():
                if known.get(token) not in ("", remote_id):
                    log.warning("Terminating %s at %s, which has no job.", remote_id, launch.resource)
                    try:
                        backend.cancel([Launch(remote_id=remote_id, token=token)])
                    except Lasting as error:  # a protected one must not shield the rest
                        log.warning("Cannot terminate %s: %s", remote_id, error)
        except CarawayError as error:
            log.warning("Cannot look for stray instances at %s: %s", launch.resource, error)
