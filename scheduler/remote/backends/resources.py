"""Which back end a `grid_resource` names, and whether a job may go there."""

from __future__ import annotations

from collections.abc import Mapping

from django.utils.module_loading import import_string

from caraway.language import classads
from caraway.language.submit.commands.grid import resource_words
from scheduler.models import Launch
from scheduler.remote.backends.base import Backend


def backend_class(resource: str) -> type[Backend]:
    """The back end of a resource that `resource_words` has accepted. Its module is loaded on first use."""
    kind = resource.split()[0]
    backend: type[Backend] = import_string(f"{__package__}.{kind}.{kind.capitalize()}")
    return backend


def backend_for(launch: Launch) -> Backend:
    return backend_class(launch.resource)(launch)


def allowed_resource(ad: Mapping[str, str]) -> str:
    """The job's resource in its usual spelling. Raises unless grid jobs may go there."""
    text = classads.attribute("GridResource", ad)
    kind, *address = resource_words(text if isinstance(text, str) else "")
    backend_class(kind).check_address(address)
    return " ".join([kind, *address])


def check(owner_id: int, ad: Mapping[str, str], files: Mapping[str, str]) -> None:
    """Refuse at submission a job that could only be held."""
    kind, *address = allowed_resource(ad).split()
    backend_class(kind).check_credentials(owner_id, address, ad, files)
