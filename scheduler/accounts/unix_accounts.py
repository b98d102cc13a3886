"""What a user's Unix account, or the lack of one, means for their jobs on this pool's machines."""

from __future__ import annotations

import msgspec

from caraway.protocol import Accounts
from scheduler.models import Machine, User

_REMEDY = "An admin sets the Unix account under Users in the admin site."


def refusal(user: User) -> str:
    """Why no machine takes the user's jobs. Empty if one does, or if none has joined yet."""
    joined = Machine.objects.exclude_removed().filter(accounts__isnull=False)
    rules = joined.order_by().values_list("accounts", flat=True).distinct()
    causes = {msgspec.convert(each, Accounts).refusal(user.unix_account or None) or "" for each in rules}
    cause = min(causes, default="")
    if not cause:
        return ""
    account = f"the Unix account {user.unix_account}" if user.unix_account else "no Unix account"
    return f"They have {account}, and each machine refuses that: {cause}. {_REMEDY}"


def outlook(user: User, whose: str = "") -> str:
    """What will happen to the user's jobs. `whose` is "Your" where the user is the reader."""
    whose = whose or f"{user}'s"
    if cause := refusal(user):
        return f"{whose} jobs will wait, and never run. {cause}"
    if user.unix_account:
        return f"{whose} jobs run as the Unix account {user.unix_account}, which must exist on each machine."
    return (
        f"{whose} jobs need a Unix account to use a home folder, or a user log or a DAG on an access point. "
        "With none set, they run under a spare account with their uploaded files, on the machines that "
        f"allow it. {_REMEDY}"
    )
