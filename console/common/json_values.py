"""ClassAd values as JSON."""

import math

import msgspec

from caraway.language.values import Expr, literal


def encodable(value: object) -> object:
    """Turn an infinity or NaN into an expression. The encoder would write null, which means `undefined`."""
    return Expr(literal(value)) if type(value) is float and not math.isfinite(value) else value


def _expression(value: object) -> dict[str, str]:
    if not isinstance(value, Expr):
        raise NotImplementedError(f"{type(value).__name__} has no JSON form")
    return {"expr": value.text}


encode = msgspec.json.Encoder(enc_hook=_expression).encode
