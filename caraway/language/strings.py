"""Lists and quoted values, as knobs, submit commands and attributes all write them."""


def words(text: str) -> list[str]:
    """The items of a list, which commas or spaces may separate."""
    return text.replace(",", " ").split()


def without_quotes(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] == '"' else value
