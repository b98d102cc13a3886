"""Reads the group and the user that a job's ad asks to charge, and checks the right to ask for them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from caraway.errors import BadInput, NotAllowed
from caraway.language import classads
from caraway.language.submitters import GroupNames, SubmitterName, ending_in, endings_of, person_in
from caraway.language.values import constant
from scheduler.accounts import access
from scheduler.models import AccountingGroup, User

CHARGING = ("accountinggroup", "acctgroupuser", "acctgroup")
MAX_CHARGED_NAME = 400  # usage is indexed by it, and PostgreSQL refuses a long key


def listed_groups() -> GroupNames:
    return GroupNames(AccountingGroup.objects.values_list("name", flat=True))


def usernames_among(names: Iterable[str]) -> set[str]:
    """The usernames among these names that could also be read as `group.user`."""
    dotted = {name for name in names if "." in name}
    if not dotted:
        return set()
    return set(User.objects.filter(username__in=dotted).values_list("username", flat=True))


def submitters_named(names: Collection[str]) -> dict[str, SubmitterName]:
    """The submitter that an admin means by each of these names."""
    groups = listed_groups()
    usernames = usernames_among(names)
    return {name: groups.read(name, usernames) for name in names}


def people_behind(charged: Iterable[str]) -> dict[str, str]:
    """For each user that usage is charged to, the name without any unlisted group that it starts with."""
    charged = set(charged)
    endings = [ending for name in charged if "." in name for ending in endings_of(name)]
    usernames = set(User.objects.filter(username__in=endings).values_list("username", flat=True))
    return {name: person_in(name, usernames) for name in charged}


def without_account(names: Collection[str]) -> set[str]:
    """Those that are no user's, as `accounting_group_user` may be."""
    return set(names).difference(User.objects.filter(username__in=names).values_list("username", flat=True))


def charged_for(asked: SubmitterName, owner: User, groups: GroupNames) -> SubmitterName:
    """The submitter that is charged for the owner's job, given the groups that are listed now."""
    names_another = asked.user != owner.username  # only one who may charge others could have submitted that
    return groups.charged(asked, keeps_unlisted=names_another or access.may_charge_others(owner))


def asked_by(ad: Mapping[str, str]) -> SubmitterName:
    """The group, as the job spells it, and the user that a job asks to charge.

    The group need not be configured. The negotiator compares it with those that are.
    """
    values = (classads.attribute(name, ad) for name in ("AccountingGroup", "AcctGroupUser", "Owner"))
    written, user, owner = (value if isinstance(value, str) else "" for value in values)
    return _split(written, user, owner)


def _split(written: str, user: str, owner: str) -> SubmitterName:
    """Split an AccountingGroup value into group and user. Either name may itself contain dots."""
    if not written:
        return SubmitterName("", owner)
    if name := ending_in(written, user or owner) or ending_in(written, owner):
        return name
    if written in listed_groups():
        return SubmitterName(written, owner)
    group, _, last = written.rpartition(".")
    return SubmitterName(group, last)


def check_charging(by: User, ad: Mapping[str, str]) -> None:
    """Raise unless the user may charge what a new job's ad, or an edit's attributes, ask to charge."""
    written, user, label = (constant(ad.get(name, "undefined")) for name in CHARGING)
    if not (
        isinstance(written, str | None) and isinstance(user, str | None) and isinstance(label, str | None)
    ):
        raise BadInput("AccountingGroup, AcctGroup and AcctGroupUser must each be a string in double quotes.")
    if not (written or user or label):
        return
    written = written or ""
    if len(written) > MAX_CHARGED_NAME:
        raise BadInput(f"An accounting group with its user has at most {MAX_CHARGED_NAME} characters.")
    if access.may_charge_others(by):
        group = written  # a later edit of AcctGroupUser could make any prefix of it the group
    else:
        group, charged_user = _split(written, user or "", by.username)
        if charged_user != by.username or user not in (None, by.username):
            raise NotAllowed(
                f"You may not charge usage to {written if charged_user != by.username else user}. Leave "
                "accounting_group_user out, or ask an admin for the right to charge others."
            )
    if not access.operates(by):
        _check_membership(by, group, label or "")  # AcctGroup too, since a machine's START may test it


def groups_open_to(user: User) -> list[str]:
    """The names of the listed groups that the user may submit to."""
    names = list(AccountingGroup.objects.order_by("name").values_list("name", flat=True))
    closed = _closed_groups(user) if names and not access.operates(user) else []
    return [name for name in names if not any(_is_within(name, group) for group in closed)]


def _check_membership(user: User, *written: str) -> None:
    """Raise if any of the names is in or under a members-only group that the user is not in."""
    for group in _closed_groups(user):
        if any(_is_within(text, group) for text in written):
            raise NotAllowed(f"Only its members may use the accounting group {group}.")


def _closed_groups(user: User) -> list[str]:
    closed = AccountingGroup.objects.filter(restricted=True).exclude(members=user)
    return list(closed.values_list("name", flat=True))


def _is_within(name: str, group: str) -> bool:
    return f"{name}.".lower().startswith(f"{group}.".lower())
