"""Files by URL: `output_destination`, `transfer_plugins`, and the URLs in the other commands for files."""

from __future__ import annotations

import re
from collections.abc import Iterator

from caraway.language import urls
from caraway.language.credential_names import TOKEN
from caraway.language.strings import without_quotes
from caraway.language.submit import paths
from caraway.language.submit.commands import credentials
from caraway.language.submit.commands.files import transfer_mode
from caraway.language.submit.commands.universes import VANILLA, universe_number
from caraway.language.submit.file_lists import parse_remaps
from caraway.language.submit.job import Job
from caraway.language.values import Ad, quote


def _inputs(job: Job) -> Iterator[tuple[str, str]]:
    """Yield (command, URL) for each URL that the job fetches."""
    named = [("transfer_input_files", name) for name in paths.file_list(job, "transfer_input_files")]
    named += [(command, job.command(command)) for command in ("executable", "input")]
    named.append(("container_image", paths.image_url(job)))
    return ((command, name) for command, name in named if urls.is_url(name))


def _outputs(job: Job) -> Iterator[tuple[str, str]]:
    """Yield (command, URL) for each URL that the job sends to."""
    remaps = parse_remaps(without_quotes(job.command("transfer_output_remaps")))
    named = [("transfer_output_remaps", target) for target in remaps.values()]
    named += [("output_destination", without_quotes(job.command("output_destination")))]
    named += [(command, job.command(command)) for command in ("output", "error")]
    return ((command, name) for command, name in named if urls.is_url(name))


def attributes(job: Job) -> Ad:
    """The rule for these commands, which also refuses the URLs that could not be transferred."""
    for command, url in (*_inputs(job), *_outputs(job)):
        _check_url(job, command, url)
    _check_input_names(job)
    if any(map(urls.is_url, paths.file_list(job, "transfer_output_files"))):
        cause = "it lists the job's own files. Send them to a URL with output_destination or a remap"
        raise job.error("transfer_output_files", cause)
    ad = Ad()
    if destination := without_quotes(job.command("output_destination")):
        if not urls.is_url(destination):
            raise job.error("output_destination", "it must be a URL. For a folder, use output_directory")
        if job.command("output_directory"):
            raise job.error("output_destination", "it cannot be used together with output_directory")
        ad["OutputDestination"] = quote(destination)
    if paths.plugins(job):
        _require_transfer(job, "transfer_plugins")
        ad["TransferPlugins"] = quote(without_quotes(job.command("transfer_plugins")))
    if region := without_quotes(job.command("aws_region")):
        if not re.fullmatch(r"[\w-]{1,63}", region, re.ASCII):
            raise job.error("aws_region", "it must be a region's name, such as eu-west-1")
        ad["AWSRegion"] = quote(region)
    return ad


def _require_transfer(job: Job, command: str) -> None:
    if universe_number(job) != VANILLA:
        raise job.error(command, "transfers by URL are not supported in the grid and local universes")
    if transfer_mode(job)[0] == "NO":
        raise job.error(command, "URLs cannot be transferred with should_transfer_files = NO")


def _check_url(job: Job, command: str, url: str) -> None:
    _require_transfer(job, command)
    if command in ("executable", "input", "output", "error"):
        if not job.flag(f"transfer_{command}", True):
            raise job.error(command, f"a URL contradicts transfer_{command} = false")
        if job.flag(f"stream_{command}", False):
            raise job.error(command, f"a URL is transferred whole, which contradicts stream_{command}")
    has_token = urls.token_name_of(url) == "scitokens" and TOKEN in credentials.files(job)
    if urls.token_name_of(url) and not has_token:
        raise job.error(
            command, "the one token that a URL may name is scitokens+, which needs scitokens_file"
        )


def _check_input_names(job: Job) -> None:
    """Refuse a URL that gives its file no name, or the name of another input."""
    inputs = list(_inputs(job))
    if not inputs:
        return
    taken = {urls.file_name(path): path for path in paths.inputs(job)}
    for command, url in inputs:
        name = urls.file_name(url)
        is_listing = urls.is_folder(url) and urls.scheme_of(url) in (*urls.WEB_SCHEMES, *urls.S3_SCHEMES)
        if name in ("", ".", "..") or is_listing:
            raise job.error(command, f"{urls.redacted(url)} names no file")
        if taken.setdefault(name, url) != url:
            raise job.error(command, f"two inputs would both arrive as {name}")


def clauses(job: Job) -> list[str]:
    """A clause of Requirements for each scheme that the job uses, and brings no plugin for."""
    schemes = {urls.scheme_of(url) for _, url in (*_inputs(job), *_outputs(job))}
    needed = sorted(schemes - paths.plugins(job).keys())
    return [f"stringListIMember({quote(scheme)},TARGET.{urls.METHODS})" for scheme in needed]
