"""Formats numbers and quoted text for messages to users."""


def figure(number: float) -> str:
    """A number with separators and at most two decimals: 1,200 or 0.25."""
    return f"{number:,.2f}".rstrip("0").removesuffix(".")


def counted(number: float, noun: str) -> str:
    """A number and its noun: "1 job" or "1,200 jobs"."""
    return f"{figure(number)} {noun}{'' if number == 1 else 's'}"


def excerpt(text: str, length: int = 80) -> str:
    """The text, cut to `length` characters with "..." if it is longer."""
    return text if len(text) <= length else f"{text[: length - 3]}..."
