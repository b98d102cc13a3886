"""The attributes by which an app's job finds a machine that has the app."""

MACHINE_PREFIX = "HasApp_"


def machine_attribute(app: str) -> str:
    return f"{MACHINE_PREFIX}{app}"


def app_of(attribute: str) -> str:
    """The app that a machine's attribute, in lower case, stands for. Empty for any other attribute."""
    prefix = MACHINE_PREFIX.lower()
    return attribute.removeprefix(prefix) if attribute.startswith(prefix) else ""
