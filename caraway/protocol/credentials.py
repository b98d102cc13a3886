"""A run's credentials: files of its owner's, of which it needs the latest contents."""

from __future__ import annotations

import posixpath

from msgspec import Struct

from caraway.language.credential_names import PROXY, TOKEN
from caraway.protocol.files import Source

CREDENTIALS_FOLDER = ".condor_creds"  # in the scratch folder


class Credentials(Struct, kw_only=True, frozen=True):
    sources: tuple[Source, ...]  # each is named by its submit command
    origin: str  # names the place that the server gets them from. Empty: the machine reads them itself
    check_seconds: float  # between two checks for a change

    @property
    def file_names(self) -> dict[str, str]:
        """By command, the name in CREDENTIALS_FOLDER of each that the job itself is given."""
        names = {source.name: posixpath.basename(source.path) for source in self.sources}
        return {
            command: "scitokens.use" if command == TOKEN else name
            for command, name in names.items()
            if command in (PROXY, TOKEN)
        }

    def environment(self, scratch: str) -> dict[str, str]:
        """The variables by which a job or a transfer plugin finds them."""
        folder = f"{scratch}/{CREDENTIALS_FOLDER}"
        variables = {PROXY: "X509_USER_PROXY", TOKEN: "BEARER_TOKEN_FILE"}
        found = {variables[command]: f"{folder}/{name}" for command, name in self.file_names.items()}
        return found | {"_CONDOR_CREDS": folder} if TOKEN in self.file_names else found
