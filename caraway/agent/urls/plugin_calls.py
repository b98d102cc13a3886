"""Having a transfer plugin move files, as the job's account and within the job's resources. It blocks."""

import contextlib
import errno
import os
import urllib.request
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from caraway.agent import scratch
from caraway.agent.failures import RunFailure
from caraway.agent.runs.setup import Result, Setup
from caraway.agent.urls.errors import TryFailed, UrlFile
from caraway.agent.urls.plugin_ads import PluginAd, parse_ads
from caraway.agent.urls.plugins import Plugin
from caraway.language import urls
from caraway.language.values import quote
from caraway.transfer import reader
from caraway.transfer.writer import write_file

_ANSWER_BYTES = 16 << 20
_SHORTEST_SECRET = 4  # a shorter value, such as the 1 of `?dl=1`, would be found all over a message


class PluginCall:
    """One plugin's work for a run, in one direction."""

    def __init__(
        self, setup: Setup, plugin: Plugin, is_upload: bool, job_environment: Mapping[str, str]
    ) -> None:
        run = setup.run
        assert run.account and run.folder
        self._setup = setup
        self._plugin = plugin
        self._is_upload = is_upload
        self._account = run.account
        self._folder = run.folder
        self._name = os.path.basename(plugin.path)
        self._environment = _proxies() | _own_variables(self._name, job_environment)
        self._environment |= scratch.scratch_environment(run.folder)
        if run.spec.credentials:
            self._environment |= run.spec.credentials.environment(run.folder)

    def attempt(self, files: list[UrlFile]) -> dict[UrlFile, TryFailed]:
        """Make one try. Returns the files that have not been moved, the one most to blame first."""
        try:
            if self._plugin.takes_many:
                return self._move_many(files)
            (file,) = files
            return self._move_one(file)
        except RunFailure as error:
            cause = f"its plugin cannot be started. {error}"
            return dict.fromkeys(files, TryFailed(cause, error.failure.subcode))

    def _move_one(self, file: UrlFile) -> dict[UrlFile, TryFailed]:
        result = self._execute([file.path, file.url] if self._is_upload else [file.url, file.path])
        if result.status == 0 and self._exists(file):
            return {}
        ads = parse_ads(result.output.decode(errors="replace"))
        return {file: self._failure(result, ads[0] if ads else {}, [file])}

    def _move_many(self, files: list[UrlFile]) -> dict[UrlFile, TryFailed]:
        request, answer = (f"{self._folder}/{name}" for name in scratch.PLUGIN_FILES)
        listing = "".join(f"[ Url = {quote(url)}; LocalFileName = {quote(path)} ]\n" for url, path in files)
        try:
            with self._account.acting():
                write_file(request, "the plugin's list", [os.fsencode(listing)], os.O_TRUNC, 0o600)
                write_file(answer, "the plugin's answer", [], os.O_TRUNC, 0o600)
            flags = ["-upload"] if self._is_upload else []
            result = self._execute(["-infile", request, "-outfile", answer, *flags])
            ads = self._read_ads(answer)
        finally:
            for path in (request, answer):
                with contextlib.suppress(OSError), self._account.acting():
                    os.unlink(path)
        return self._unmoved(files, result, ads)

    def _unmoved(self, files: list[UrlFile], result: Result, ads: list[PluginAd]) -> dict[UrlFile, TryFailed]:
        by_url = {ad.get("transferurl"): ad for ad in ads}
        refusals = [ad for ad in ads if ad.get("transfersuccess") is False]
        if result.status == 0 and not refusals:
            left = [file for file in files if not self._exists(file)]
        else:
            left = [file for file in files if by_url.get(file.url, {}).get("transfersuccess") is not True]
            left = sorted(left or files, key=lambda file: file.url not in by_url)
        if not left:
            return {}
        ad = by_url.get(left[0].url) or next(iter(refusals), {})
        return dict.fromkeys(left, self._failure(result, ad, files))

    def _exists(self, file: UrlFile) -> bool:
        with self._account.acting():
            return self._is_upload or os.path.exists(file.path)

    def _read_ads(self, path: str) -> list[PluginAd]:
        with contextlib.suppress(OSError), self._account.acting():
            return parse_ads(reader.read_range(path, 0, _ANSWER_BYTES)[0].decode(errors="replace"))
        return []

    def _execute(self, arguments: list[str]) -> Result:
        return self._setup.execute(
            [self._plugin.path, *arguments],
            seconds=self._setup.run.settings.plugin_seconds,
            environment=self._environment,
            capture_output=True,
        )

    def _failure(self, result: Result, ad: PluginAd, files: list[UrlFile]) -> TryFailed:
        if result.status is None:
            return TryFailed(f"{self._name} outlasted MAX_FILE_TRANSFER_PLUGIN_LIFETIME", errno.ETIME)
        error = ad.get("transfererror")
        # The secrets go before the text is cut short, which could leave a part of one
        said = _without_secrets(error if isinstance(error, str) else result.log, files)
        said = Result(result.status, said, b"").log_end
        if result.status:
            ending = (
                f"exited with code {result.status}" if result.status > 0 else f"got signal {-result.status}"
            )
        else:
            ending = "failed" if ad.get("transfersuccess") is False else "reported success, and made no file"
        cause = f"{self._name} {ending}: {said}" if said else f"{self._name} {ending}"
        return TryFailed(cause, abs(result.status) or errno.EIO, is_transient=True)


def _proxies() -> dict[str, str]:
    """The agent's own, but for one with a password, which the job's account could read."""
    return {f"{kind}_proxy": url for kind, url in urllib.request.getproxies().items() if "@" not in url}


def _own_variables(plugin_name: str, job_environment: Mapping[str, str]) -> dict[str, str]:
    """As in HTCondor, `pelican_plugin` is given the job's PELICAN_* variables."""
    prefix = plugin_name.partition(".")[0].removesuffix("_plugin").upper() + "_"
    return {name: text for name, text in job_environment.items() if name.upper().startswith(prefix)}


def _without_secrets(text: str, files: Iterable[UrlFile]) -> str:
    secrets = {
        form for file in files for piece in urls.secrets_of(file.url) for form in (piece, unquote(piece))
    }
    text = urls.without_secrets(text)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "...")
    return text
