"""Numbers and quoted text, as a message to a person writes them."""


def figure(number: float) -> str:
    """With separators, and at most two decimals: 1,200 or 0.25."""
    return f"{number:,.2f}".rstrip("0").removesuffix(".")


def counted(number: float, noun: str) -> str:
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


def excerpt(text: str, length: int = 80) -> str:
    """Enough of the user's text to recognise it."""
    return text if len(text) <= length else f"{text[: length - 3]}..."
