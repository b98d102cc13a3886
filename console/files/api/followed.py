"""Following a job's output in one response, which lasts until the job has stopped."""

from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing
from typing import Annotated

import msgspec
from django import db
from django.http import HttpResponseBase, StreamingHttpResponse
from ninja import Router
from pydantic import Field

from caraway.errors import CarawayError, Conflict
from caraway.protocol import STREAMS
from console.common.error_statuses import DATABASE_AWAY, status_of
from console.common.rate_limit import ASKED_AGAIN
from console.common.rest.auth import QUERY, ApiRequest, authenticate_again
from console.common.rest.wire import Input, Key
from console.files.api.content import Offset, add_note, as_download
from console.live.following import Cursor, Locate, Whereabouts, follow
from scheduler.files.places import Place
from scheduler.jobs.selection import find_job
from scheduler.models import Job, User
from scheduler.operations import output

router = Router(tags=["Files"])

_STOPPED_STATES = ("completed", "removed", "unknown", "held")
_FILE = "file:"


class Position(Input):
    offset: Offset = 0
    run: Key = 0


class Followed(Input):
    positions: Annotated[dict[str, Position], Field(min_length=1, max_length=16)]
    """By the name of a stream, or `file:` and one of the job's transfer_output_files."""


def _place(user: User, job: Job, name: str) -> Place:
    if name in STREAMS:
        return output.place_of_stream(user, job, name)
    try:
        return output.place_of_running_file(user, job, name.removeprefix(_FILE))
    except Conflict as refusal:
        return Place(note=str(refusal))


def _locator(request: ApiRequest, label: str, names: list[str]) -> Locate:
    """It is tried at once, so that a refusal has its own status."""

    def whereabouts() -> Whereabouts:
        job = find_job(label)
        places = {name: _place(request.user, job, name) for name in names}
        return Whereabouts(places, job.state_word, job.state_word in _STOPPED_STATES)

    def locate() -> Whereabouts:
        authenticate_again(request)
        return whereabouts()

    whereabouts()
    request.META[ASKED_AGAIN] = True
    return locate


def _unbuffered(content: AsyncIterator[bytes], name: str) -> HttpResponseBase:
    return as_download(StreamingHttpResponse(content, headers={"X-Accel-Buffering": "no"}), name)


def plainly(request: ApiRequest, job: Job, stream: str, offset: int) -> HttpResponseBase:
    """Only the bytes. If they cannot all be sent, the response is cut short."""
    locate = _locator(request, job.label, [stream])

    async def content() -> AsyncIterator[bytes]:
        async with aclosing(follow(locate, {stream: Cursor(offset)})) as arriving:
            async for news in arriving:
                if isinstance(news, tuple) and news[1].data:
                    yield news[1].data

    response = _unbuffered(content(), f"{job.label}.{stream}.txt")
    add_note(response, _place(request.user, job, stream).note)
    return response


@router.post("/jobs/{job}/follow", auth=QUERY, include_in_schema=False)
def follow_output(request: ApiRequest, job: str, body: Followed) -> HttpResponseBase:
    """For condor_tail and `caraway run`: lines of JSON, of which one with a `length` precedes so many bytes.

    An empty object keeps the connection alive. The last has the job's `state`, or an `error`.
    """
    cursors = {name: Cursor(each.offset, each.run) for name, each in body.positions.items()}
    return _unbuffered(_framed(_locator(request, job, list(cursors)), cursors), f"{job}.followed")


async def _framed(locate: Locate, cursors: Mapping[str, Cursor]) -> AsyncIterator[bytes]:
    try:
        async with aclosing(follow(locate, cursors)) as arriving:
            async for news in arriving:
                if isinstance(news, tuple):
                    name, piece = news
                    where = {"name": name, "run": piece.run, "offset": piece.offset}
                    yield _line(**where, length=len(piece.data), note=piece.note) + piece.data
                else:
                    yield _line(state=news.state) if news else _line()
    except CarawayError as error:
        yield _line(error=str(error), status=status_of(error))
    except db.Error:
        yield _line(error=DATABASE_AWAY, status=503)


def _line(**fields: object) -> bytes:
    return msgspec.json.encode(fields) + b"\n"
