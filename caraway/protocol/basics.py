"""What all messages are made of."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Amount = Annotated[int, Meta(ge=0, lt=2**53)]
Small = Annotated[int, Meta(ge=0, lt=2**31)]
Seconds = Annotated[float, Meta(ge=0, lt=1e12)]
Text = Annotated[str, Meta(max_length=8192, pattern=r"^[^\x00]*$")]


class Message(Struct, tag=True, kw_only=True):
    pass
