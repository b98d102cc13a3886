"""Fetching and sending one object of an S3 service. It blocks, and uses the rights of the calling thread.

botocore only signs the requests. A whole boto3 client would read the agent's own AWS settings and keys.
"""

import contextlib
import errno
import re
import ssl
import threading
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from botocore.auth import UNSIGNED_PAYLOAD, S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from urllib3 import BaseHTTPResponse
from urllib3.util import parse_url

from caraway.agent.urls.errors import TryFailed
from caraway.agent.urls.web import Body, Connections, WebFile, first_cause, refusal, translating_errors
from caraway.language import urls
from caraway.language.credential_names import KEY_ID, SECRET_KEY, SESSION_TOKEN
from caraway.loopback import is_loopback

DEFAULT_REGION = "us-east-1"
PART_BYTES = 256 << 20  # a larger file goes in parts. S3 takes at most 5 GB in one request
MOST_PARTS = 10_000
_ANSWER_BYTES = 1 << 16
_AMAZON = re.compile(r"(?:(?P<bucket>.+)\.)?s3(?:[.-](?P<region>[a-z0-9-]+))?\.amazonaws\.com")
_HOST_LABEL = re.compile(r"[a-z0-9][a-z0-9-]*")


class _Signer(S3SigV4Auth):
    def payload(self, request: Any) -> str:
        """A signed body would have to be read twice."""
        return UNSIGNED_PAYLOAD


def address_of(url: str, region: str, endpoint: str) -> str:
    """The web address of an object. As in HTCondor, a first part with a dot or a port is a host."""
    first, _, key = url.partition("://")[2].partition("/")
    if "@" in first or (":" in first and "@" in key and not first.rpartition(":")[2].isdigit()):
        raise TryFailed(f"keys do not go in the URL. Give {KEY_ID} and {SECRET_KEY}", errno.EINVAL)
    key = quote(key, errors="surrogateescape")
    if urls.scheme_of(url) == "gs":
        return f"https://storage.googleapis.com/{first}/{key}"
    if amazon := _AMAZON.fullmatch(first):
        bucket, _, key = (
            f"{amazon['bucket']}/{key}".partition("/") if amazon["bucket"] else key.partition("/")
        )
    elif "." in first or ":" in first:
        return f"https://{first}/{key}"
    elif endpoint:
        return f"{endpoint.rstrip('/')}/{first}/{key}"
    else:
        bucket = first
    host = f"s3.{region}.amazonaws.com"
    return (
        f"https://{bucket}.{host}/{key}"
        if _HOST_LABEL.fullmatch(bucket)
        else f"https://{host}/{bucket}/{key}"
    )


class S3File(WebFile):
    """An object. `keys` holds the job's, by their commands. With none, its requests are anonymous."""

    def __init__(
        self, connections: Connections, url: str, keys: Mapping[str, str], region: str, endpoint: str
    ) -> None:
        super().__init__(connections, url)
        amazon = _AMAZON.fullmatch(url.split("/")[2])
        self._keys = keys
        self._region = (amazon and amazon["region"]) or region or DEFAULT_REGION
        self._endpoint = endpoint
        self._is_plain = False
        self._upload = ""  # the query that names an upload in parts, once one is begun
        self._part_tags: list[str] = []

    def request(
        self, method: str, headers: Mapping[str, str], body: Body | None = None, query: str = ""
    ) -> BaseHTTPResponse:
        """The successful answer. Asked in the wrong region, S3 names the right one."""
        response = self._signed_request(method, headers, body, query)
        if response.status < 300:
            return response
        answer = _text_of(response)
        region = response.headers.get("x-amz-bucket-region") or _field("Region", answer)
        if _HOST_LABEL.fullmatch(region) and region != self._region:
            self._region = region
            response = self._signed_request(method, headers, body, query)
            if response.status < 300:
                return response
            answer = _text_of(response)
        code = _field("Code", answer)
        detail = f" ({code})" if code.isalnum() else ""
        if response.status == 403 and not self._keys:
            detail += f". Give the job keys with {KEY_ID} and {SECRET_KEY}"
        failure = refusal(response, detail)
        failure.is_transient |= code == "RequestTimeout"
        raise failure

    def _signed_request(
        self, method: str, headers: Mapping[str, str], body: Body | None, query: str
    ) -> BaseHTTPResponse:
        with translating_errors():
            place = parse_url(address_of(self.url, self._region, self._endpoint) + query)
        url = place._replace(scheme="http").url if self._is_plain else place.url
        try:
            return self.connections.request(method, url, {**headers, **self._signature(method, url)}, body)
        except TryFailed as failure:
            # A service on this very machine may speak plain HTTP, which an s3:// URL has no way to say
            has_no_tls = type(first_cause(failure)) is ssl.SSLError
            if not (has_no_tls and is_loopback((place.host or "").strip("[]"))):
                raise
        self._is_plain = True
        return self._signed_request(method, headers, body, query)

    def _signature(self, method: str, url: str) -> dict[str, str]:
        if not self._keys:
            return {}
        keys = Credentials(self._keys[KEY_ID], self._keys[SECRET_KEY], self._keys.get(SESSION_TOKEN))
        request = AWSRequest(method, url)
        _Signer(keys, "s3", self._region).add_auth(request)
        return dict(request.headers.items())

    def send(self, path: str, size: int) -> None:
        """A large file goes in parts, and a later try goes on from the part that failed."""
        if size <= PART_BYTES:
            super().send(path, size)
            return
        if not self._upload:
            answer = self._post("?uploads=", b"")
            self._upload = f"uploadId={quote(_field('UploadId', answer), safe='')}"
        part_bytes = max(PART_BYTES, -(-size // MOST_PARTS))
        sent_before = len(self._part_tags)
        try:
            for offset in range(sent_before * part_bytes, size, part_bytes):
                self._send_part(path, offset, min(part_bytes, size - offset))
        except TryFailed as failure:
            failure.has_advanced = len(self._part_tags) > sent_before
            raise
        self._join_parts()

    def _send_part(self, path: str, offset: int, size: int) -> None:
        query = f"?partNumber={len(self._part_tags) + 1}&{self._upload}"
        body = self.connections.body(path, offset, size)
        response = self.request("PUT", {"Content-Length": str(size)}, body, query)
        response.drain_conn()
        self._part_tags.append(response.headers.get("ETag", ""))

    def _join_parts(self) -> None:
        parts = "".join(
            f"<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
            for number, tag in enumerate(self._part_tags, 1)
        )
        listing = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
        if not _field("ETag", self._post(f"?{self._upload}", listing.encode())):  # it may fail with HTTP 200
            raise TryFailed("the server could not join the file's parts", is_transient=True)
        self._upload = ""

    def _post(self, query: str, data: bytes) -> str:
        headers = {"Content-Length": str(len(data)), "Content-Type": "application/octet-stream"}
        return _text_of(self.request("POST", headers, lambda: iter([data]), query))

    def abandon(self) -> None:
        """Delete the parts of an upload that was not finished, for which the owner would be charged."""
        if self._upload:
            self.connections = Connections(threading.Event())  # the run's own refuse once it is stopped
            with contextlib.suppress(TryFailed), contextlib.closing(self.connections):
                self.request("DELETE", {}, query=f"?{self._upload}").close()


def _text_of(response: BaseHTTPResponse) -> str:
    with contextlib.closing(response), translating_errors():
        return response.read(_ANSWER_BYTES).decode(errors="replace")


def _field(name: str, xml: str) -> str:
    found = re.search(f"<{name}>([^<]{{1,2000}})</{name}>", xml)
    return found[1] if found else ""
