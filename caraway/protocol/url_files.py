"""The files that a run's machine fetches from URLs and sends to them."""

from __future__ import annotations

from msgspec import Struct


class UrlInput(Struct, array_like=True, frozen=True):
    url: str
    name: str  # in the scratch folder
    program: bool = False  # arrives executable


class UrlTransfer(Struct, kw_only=True, omit_defaults=True):
    """The part of a Transfer that goes by URL. scheduler/files/url_plans.py makes it."""

    inputs: list[UrlInput] = []
    destination: str = ""  # the folder for each output that no remap sends elsewhere
    remaps: dict[str, str] = {}  # all of the job's, whether they lead to URLs or not
    streams: dict[str, str] = {}  # the URL for each of STREAMS that has one
    plugins: dict[str, str] = {}  # by scheme, the names of those that come with the job's inputs
    environment: dict[str, str] = {}  # the job's own, in which a plugin and S3 find their settings
    s3_region: str = ""

    @property
    def has_outputs(self) -> bool:
        return bool(self.destination or self.remaps or self.streams)
