"""What a job's ad says of its files by URL. The server opens none of them: the job's machine does."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable

from caraway.errors import BadInput
from caraway.language import urls
from caraway.language.arguments import job_environment
from caraway.language.submit.file_lists import parse_plugins, parse_remaps
from caraway.protocol import Source, UrlInput, UrlTransfer
from scheduler.jobs.ads import JobAd

_MAY_HOLD_URLS = ("transferinput", "transferoutputremaps", "cmd", "in", "out", "err")


def mentions_urls(ad: JobAd) -> bool:
    """Whether the job has files by URL. For most jobs this evaluates nothing."""
    if ad.get("outputdestination") and ad.text("OutputDestination"):
        return True
    return any(_may_be_url(ad, name) for name in _MAY_HOLD_URLS)


def _may_be_url(ad: JobAd, name: str) -> bool:
    source = ad.get(name, '""')
    return "://" in (source if source.startswith('"') else ad.text(name) or "")


def stream_url(url: str, stream: str, destination: str) -> str:
    """The URL of a stream's file. As in HTCondor, `output` may name only the folder."""
    return urls.below(url, f"_condor_{stream}") if names_folder(url, destination) else url


def names_folder(url: str, destination: str) -> bool:
    return url == destination or urls.is_folder(url)


def url_transfer(
    text: Callable[[str], str], inputs: Iterable[Source], streams: dict[str, str]
) -> UrlTransfer:
    """`text` gives a string attribute of the job. `inputs` and `streams` are those that have URLs."""
    destination = text("OutputDestination")
    remaps = parse_remaps(text("TransferOutputRemaps"))
    plugins = parse_plugins(text("TransferPlugins"))
    return UrlTransfer(
        inputs=[UrlInput(source.path, source.name, source.program) for source in inputs],
        destination=destination,
        remaps=remaps if destination or any(map(urls.is_url, remaps.values())) else {},
        streams=streams,
        plugins={scheme: posixpath.basename(path) for scheme, path in plugins.items()},
        environment=job_environment(text("Env"), text("Environment")),
        s3_region=text("AWSRegion"),
    )


def check(plan: UrlTransfer, has_scratch_folder: bool) -> None:
    """Raise BadInput for what a submit refuses, and an edit or a `+` attribute can still ask for."""
    if not has_scratch_folder and (plan.inputs or plan.has_outputs):
        raise BadInput(
            "URLs cannot be transferred in the local universe, or with should_transfer_files = NO."
        )
    if plan.destination and not urls.is_url(plan.destination):
        raise BadInput("OutputDestination must be a URL.")
    for file in plan.inputs:
        if file.name in ("", ".", ".."):
            raise BadInput(f"{urls.redacted(file.url)} names no file.")
