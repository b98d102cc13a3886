"""The caller's own account and, for admins, everyone's."""

from typing import Any

from ninja import Body, Router, Status

from console.accounts.password_links import password_link
from console.common.rest.auth import ApiRequest
from console.common.rest.wire import Input, Key, Limit, Next, Output, page_of
from scheduler.accounts import access, time_zones, unix_accounts
from scheduler.models import User
from scheduler.operations import users
from scheduler.operations.users import Role

router = Router(tags=["Account"])


class Account(Output):
    username: str
    role: str
    unix_account: str
    time_zone: str
    """Empty for the pool's."""


class AccountChange(Input):
    time_zone: str


class NewUser(Input):
    username: str
    role: Role = "user"
    email: str = ""
    unix_account: str = ""
    """What their jobs run as. With none they cannot use their own files, and some machines refuse them."""
    proxy_name: str = ""
    """Whoever a sign-in proxy gives exactly this name is signed in to this account."""


class UserChange(Input):
    """What is left out stays as it is."""

    role: Role | None = None
    email: str | None = None
    unix_account: str | None = None
    proxy_name: str | None = None
    """Links the account to this name at a sign-in proxy. Changing it signs the user out."""
    may_charge_others: bool | None = None
    is_active: bool | None = None
    """False ends their sign-ins, sockets, streams and tokens, for good. Their jobs go on."""


class Person(Output):
    username: str
    role: Role
    email: str
    unix_account: str
    proxy_name: str
    may_charge_others: bool
    is_active: bool


class PersonPage(Output):
    users: list[Person]
    next: Next


class PasswordLink(Output):
    username: str
    link: str
    """For that person, who chooses a password with it. It works once, within three days."""


class UserInvitation(PasswordLink):
    note: str
    """What will happen to their jobs, given their Unix account or the lack of one."""


@router.get("/account", response=Account)
def get_account(request: ApiRequest) -> User:
    return request.user


@router.patch("/account", response=Account)
def change_account(request: ApiRequest, change: AccountChange) -> User:
    time_zones.set_time_zone(request.user, change.time_zone)
    return request.user


@router.get("/users", response=PersonPage, tags=["Users"])
def list_users(request: ApiRequest, limit: Limit = 1000, cursor: Key = 0) -> dict[str, Any]:
    access.require_admin(request.user)
    found, next_cursor = page_of(User.objects.filter(id__gt=cursor).order_by("id"), limit)
    return {"users": found, "next": next_cursor}


@router.post("/users", response={201: UserInvitation}, tags=["Users"])
def invite_user(request: ApiRequest, new: NewUser) -> Status[dict[str, str]]:
    access.require_admin(request.user)
    user = users.enrol(new.username, new.role, **new.model_dump(exclude={"username", "role"}))
    link = request.build_absolute_uri(password_link(user))
    return Status(201, {"username": user.username, "link": link, "note": unix_accounts.outlook(user)})


@router.patch("/users/{username}", response=Person, tags=["Users"])
def change_user(request: ApiRequest, username: str, change: Body[UserChange] = UserChange()) -> User:  # noqa: B008
    return users.change(request.user, username, **change.model_dump(exclude_none=True))


@router.post("/users/{username}/reset-password", response=PasswordLink, tags=["Users"])
def reset_password(request: ApiRequest, username: str) -> dict[str, str]:
    """Their password and their sign-ins stop working. Their tokens do not."""
    access.require_admin(request.user)
    user = users.find(username)
    users.reset_password(request.user, user)
    return {"username": username, "link": request.build_absolute_uri(password_link(user))}
