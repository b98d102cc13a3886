"""The socket on which a job's page gets what is added to a stream. static/output.js is its other end.

Each message is HTML that replaces the last one's `data-follow` element. That holds the unfinished line, and
the address from which a new socket would go on.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import cast

from channels.generic.websocket import AsyncWebsocketConsumer
from django import db
from django.template.loader import render_to_string

from caraway.errors import CarawayError, NotAllowed
from console.common.forms import PageForm, key_field
from console.jobs.pages.output import PIECE_BYTES, continued, decode
from console.live.asgi_types import Scope
from console.live.following import Cursor, Locate, Whereabouts, follow
from console.live.pages import Context
from console.live.sockets import PREFIX, RECONNECT, close_reason, is_own_origin, request_of, sign_in
from console.live.threads import in_reader_thread
from scheduler.files.places import Piece
from scheduler.jobs.queries import controlled_job
from scheduler.models import User
from scheduler.operations import output

MAX_SHOWN_BYTES = 16 * PIECE_BYTES  # then the page starts again from the end, to stay quick
MOST_BEHIND_BYTES = 4 * PIECE_BYTES  # then it grows faster than anyone reads
PAUSE_SECONDS = 0.1  # after each message


class PositionForm(PageForm):
    after = key_field()
    shown = key_field()
    """How many bytes the page already shows."""


class Screen:
    """What a page shows of a stream. Its methods return the HTML that brings the page up to date."""

    def __init__(self, address: str, after: int, shown: int) -> None:
        self._address = address
        self._shown = shown
        self._unfinished = Piece(offset=after)

    def add(self, piece: Piece) -> str:
        """A piece that does not join the last one means a skip, or a stream that has started again."""
        context: Context = {"piece": piece}
        unfinished = self._unfinished
        if not piece.data:
            piece = unfinished
        elif piece.offset < unfinished.end or self._shown > MAX_SHOWN_BYTES:
            context |= {"starts_over": True, "earlier": piece.offset}
            self._shown = 0
        elif piece.offset > unfinished.end:
            context["skipped"] = piece.offset - unfinished.offset
        else:
            piece = replace(piece, data=unfinished.data + piece.data, offset=unfinished.offset)
        context |= continued(self._address, piece, self._shown)
        used = context["used"]
        self._shown += used
        self._unfinished = Piece(piece.data[used:], piece.offset + used, note=context["piece"].note)
        return self._render(context)

    def finish(self) -> str:
        return self._render({"text": decode(self._unfinished.data, False)[0], "piece": self._unfinished})

    def _render(self, context: Context) -> str:
        return render_to_string("jobs/_output.html", context | {"address": self._address})


async def _messages(locator: Locate, name: str, screen: Screen, offset: int) -> AsyncGenerator[str, None]:
    while True:
        async with aclosing(follow(locator, {name: Cursor(offset)})) as arriving:
            async for news in arriving:
                if isinstance(news, Whereabouts):
                    yield await asyncio.to_thread(screen.finish)
                    return
                if news is None:
                    yield " "
                elif news[1].size - news[1].offset > MOST_BEHIND_BYTES:
                    break
                else:
                    yield await asyncio.to_thread(screen.add, news[1])
        offset = -PIECE_BYTES
        await asyncio.sleep(PAUSE_SECONDS)


def locate(scope: Scope, label: str, name: str) -> Whereabouts:
    """Raises unless the socket is from our own origin, and from a user who may read the job's output."""
    request = request_of(scope)
    if not (is_own_origin(request) and sign_in(request)):
        raise NotAllowed("You are not signed in.")
    user = cast(User, request.user)
    job = controlled_job(user, label)
    places = {name: output.place_of_stream(user, job, name)}
    return Whereabouts(places, job.state_word, is_final=job.run_id is None)


class OutputSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    channel_layer_alias = None
    sending: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        route = self.scope["url_route"]["kwargs"]
        locator = partial(locate, self.scope, route["label"], route["name"])
        request = request_of(self.scope)
        try:
            position = PositionForm(request.GET).checked()
            await in_reader_thread(locator)
        except (CarawayError, db.Error):
            await self.close()
            return
        await self.accept()
        after = position["after"] or 0
        screen = Screen(request.path.removeprefix(PREFIX), after, position["shown"] or 0)
        self.sending = asyncio.create_task(self._serve(_messages(locator, route["name"], screen, after)))

    async def disconnect(self, code: int) -> None:
        if self.sending:
            self.sending.cancel()

    async def _serve(self, messages: AsyncGenerator[str, None]) -> None:
        with suppress(OSError, RuntimeError):  # the browser has just left
            try:
                async with aclosing(messages):
                    async for message in messages:
                        await self.send(message)
                        await asyncio.sleep(PAUSE_SECONDS)
                await self.close()
            except CarawayError as error:
                await self.close(RECONNECT, close_reason(str(error)))
            except db.Error:
                await self.close(RECONNECT)
