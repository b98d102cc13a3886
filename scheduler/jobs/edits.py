"""Which attributes a user may edit, and to what. `lifecycle.edit` applies the edits."""

from __future__ import annotations

from typing import Literal

from caraway.errors import BadInput
from caraway.language import classads
from caraway.language.values import Ad, constant, lowered
from scheduler.accounts import charges
from scheduler.jobs import amounts
from scheduler.jobs.ads import DERIVED, FROM_COLUMNS
from scheduler.jobs.policy_attributes import THROTTLES
from scheduler.models import User

_COUNTER_RANGE = (0, 10**9)  # leaves room in the column to go on counting
_PRIORITY_RANGE = (-(2**31), 2**31 - 1)
_FIXED = frozenset({"owner", "user", "osuser", "jobuniverse", "mytype", "dagmanjobid", "userlog", "iwd"})
_FIXED |= {"interactivejob", "interactivetimelimit"}

IntegerColumn = Literal["priority", "starts", "completions", "holds", "system_holds"]
# The editable attributes that are stored in columns of their own
INTEGER_COLUMNS: dict[str, IntegerColumn] = {
    "jobprio": "priority",
    "numjobstarts": "starts",
    "numjobcompletions": "completions",
    "numholds": "holds",
    "numsystemholds": "system_holds",
}


def is_free_attribute(name: str) -> bool:
    """Whether Caraway puts no restriction on an attribute, so that a job's owner may set it to anything."""
    restricted = (_FIXED, FROM_COLUMNS, INTEGER_COLUMNS, charges.CHARGING, THROTTLES)
    return not any(name.lower() in names for names in restricted)


def checked_edits(edits: Ad, by: User) -> Ad:
    """The edits in the form in which they are stored. Raises if this user could not make one to any job."""
    if not edits:
        raise BadInput("Name at least one attribute to set.")
    edits = {name: amounts.without_unit(name, text.strip()) for name, text in edits.items()}
    classads.check_ad(edits)
    for name, text in edits.items():
        amounts.check_range(name, text)
        key = name.lower()
        if key in INTEGER_COLUMNS:
            value = constant(text)
            least, most = _PRIORITY_RANGE if key == "jobprio" else _COUNTER_RANGE
            if type(value) is not int or not least <= value <= most:
                raise BadInput(f"{name} must be a whole number from {least:,} to {most:,}.")
        elif key in _FIXED or key in DERIVED:
            raise BadInput(f"{name} is kept by Caraway, and cannot be edited.")
        elif key in THROTTLES:
            raise BadInput(
                f"{name} cannot be edited: a cluster keeps the max_materialize and max_idle that it was "
                "submitted with. Remove the jobs that have not started, and submit them again."
            )
    stored = {name: classads.normalised(text) for name, text in edits.items()}
    charges.check_charging(by, lowered(stored))
    return stored
