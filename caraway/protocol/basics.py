"""The base class of messages, and field types whose bounds keep what an agent sends fit for the database."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Amount = Annotated[int, Meta(ge=0, lt=2**53)]
Small = Annotated[int, Meta(ge=0, lt=2**31)]
Seconds = Annotated[float, Meta(ge=0, lt=1e12)]
Text = Annotated[str, Meta(max_length=8192, pattern=r"^[^\x00]*$")]


class Message(Struct, tag=True, kw_only=True):
    """In JSON, the name of the subclass is the field `type`."""
