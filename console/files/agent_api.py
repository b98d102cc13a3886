"""The routes by which agents move files and answer agent requests. They belong to the agent protocol.

A response is 200 with a bundle, 202 with the address to poll, or 410 once the run or the request is over. The
agent trusts only a response that has POOL_HEADER.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import URLPattern, path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from caraway.errors import BadInput, CarawayError, NotAllowed
from caraway.protocol import POOL_HEADER
from caraway.transfer import bundles
from caraway.transfer.bundles import Readable
from console.common.rest.auth import token_of
from console.common.rest.errors import error_response
from console.common.rest.wire import json_response
from scheduler import standby
from scheduler.execution import run_files
from scheduler.execution.run_files import Bundle, open_agent_request, open_run
from scheduler.files import spool
from scheduler.models import Machine

MAX_FINGERPRINTS_BYTES = 64 << 20


def _fingerprints(body: Readable) -> list[str]:
    try:
        return msgspec.json.decode(body.read(MAX_FINGERPRINTS_BYTES), type=list[str])
    except msgspec.DecodeError as error:
        raise BadInput(f"This is not a list of fingerprints: {error}.") from None


def _inputs(machine: Machine, body: Readable, run: int) -> Bundle | int:
    return run_files.inputs(open_run(machine, run), _fingerprints(body))


def _image(machine: Machine, body: Readable, run: int) -> Bundle | int:
    return run_files.image(open_run(machine, run), _fingerprints(body))


def _credentials(machine: Machine, body: Readable, run: int) -> Bundle | int:
    return run_files.latest_credentials(open_run(machine, run), _fingerprints(body))


def _undelivered(machine: Machine, body: Readable, run: int) -> Bundle:
    return run_files.undelivered_outputs(open_run(machine, run))


def _outputs(machine: Machine, body: Readable, run: int) -> Bundle | int:
    return run_files.outputs(open_run(machine, run), body)


def _outcome(machine: Machine, body: Readable, run: int, agent_request: int) -> Bundle | int:
    return run_files.outcome(open_run(machine, run), agent_request)


def _keep_undelivered(machine: Machine, body: Readable, run: int) -> Bundle:
    return run_files.keep_undelivered(open_run(machine, run), body)


def _redeliver(machine: Machine, body: Readable, run: int) -> Bundle | int:
    return run_files.redeliver(open_run(machine, run), body)


def _save_work(machine: Machine, body: Readable, run: int) -> Bundle:
    return run_files.save_work(open_run(machine, run), body)


def _saved_work(machine: Machine, body: Readable, run: int) -> Bundle:
    return run_files.saved_work(open_run(machine, run))


def _request_bundle(machine: Machine, body: Readable, agent_request: int) -> Bundle:
    return run_files.stored(spool.agent_request_file(open_agent_request(machine, agent_request).id))


def _answer(machine: Machine, body: Readable, agent_request: int) -> Bundle:
    run_files.take_answer(open_agent_request(machine, agent_request), body)
    return bundles.encode([])


def _route(method: str, address: str, handler: Callable[..., Bundle | int]) -> URLPattern:
    """A route that takes an agent's token.

    The handler returns a bundle to send, or else the id of an agent request whose outcome is to be polled.
    """

    def view(request: HttpRequest, **ids: Any) -> HttpResponseBase:
        try:
            machine = token_of(request.headers.get("Authorization", "")).machine
            if machine is None:
                raise NotAllowed("This is a user's token, and the call needs an agent's.")
        except CarawayError as error:
            return error_response(error)
        response = respond(machine, request, ids)
        response[POOL_HEADER] = request.headers.get(POOL_HEADER, "")
        return response

    def respond(machine: Machine, request: HttpRequest, ids: dict[str, Any]) -> HttpResponseBase:
        try:
            # Django's own stream would hide a chunked body, which has no length.
            result = handler(machine, request.META["wsgi.input"], **ids)
        except run_files.Gone as error:
            # A restored copy may lack what the original still has
            return json_response({"error": str(error)}, 503 if standby.reason() else 410)
        except CarawayError as error:
            return error_response(error)
        except ConnectionError:
            return HttpResponse(status=408)
        if isinstance(result, int):
            return HttpResponse(status=202, headers={"Location": f"runs/{ids['run']}/requests/{result}"})
        return StreamingHttpResponse(
            result, content_type="application/octet-stream", headers={"X-Accel-Buffering": "no"}
        )

    return path(address, csrf_exempt(require_http_methods([method])(view)))


urlpatterns = [
    _route("POST", "runs/<int:run>/inputs", _inputs),
    _route("POST", "runs/<int:run>/image", _image),
    _route("POST", "runs/<int:run>/credentials", _credentials),
    _route("GET", "runs/<int:run>/kept-outputs", _undelivered),
    _route("POST", "runs/<int:run>/outputs", _outputs),
    _route("GET", "runs/<int:run>/requests/<int:agent_request>", _outcome),
    _route("POST", "runs/<int:run>/undelivered", _keep_undelivered),
    _route("POST", "runs/<int:run>/redelivery", _redeliver),
    _route("POST", "runs/<int:run>/work", _save_work),
    _route("GET", "runs/<int:run>/earlier-work", _saved_work),
    _route("GET", "requests/<int:agent_request>/bundle", _request_bundle),
    _route("POST", "requests/<int:agent_request>/answer", _answer),
]
