"""Template tags for a user's account."""

from __future__ import annotations

from typing import Any

from django import template

from scheduler.accounts import unix_accounts
from scheduler.models import User

register = template.Library()


@register.inclusion_tag("accounts/_unix_account.html")
def unix_account_notice(person: User, whose: str = "") -> dict[str, Any]:
    """A notice of what will happen to the person's jobs. `whose` is "Your" on their own pages."""
    return {"person": person, "outlook": unix_accounts.outlook(person, whose)}
