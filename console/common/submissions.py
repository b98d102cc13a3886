"""What several features need of a submission: looking it up, and sending the browser to its page."""

from collections.abc import Iterable
from typing import cast

from django.contrib import messages
from django.db.models import Case, OuterRef, Subquery, When
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from caraway.errors import NotFound
from scheduler.accounts import access
from scheduler.files import holdings, space
from scheduler.models import Dag, Machine, Submission, User
from scheduler.models.submissions import SubmissionQuerySet


def described() -> SubmissionQuerySet:
    """Those that are visible, each with its owner, its `dag_exit_code` and its `spool_size`."""
    latest = Dag.objects.filter(submission=OuterRef("id"), parent=None).order_by("-id")
    code = latest.values(code=Case(When(ended_at__isnull=False, then="exit_code")))[:1]
    visible = Submission.objects.visible().select_related("owner")
    return visible.annotate(dag_exit_code=Subquery(code), spool_size=holdings.size_of_files())


def find_submission(key: int) -> Submission:
    for submission in described().filter(id=key):
        return submission
    raise NotFound(f"There is no submission {key}.")


def controlled_submission(user: User, key: int) -> Submission:
    submission = find_submission(key)
    access.require_control(user, submission)
    return submission


def find_access_point(name: str | None) -> Machine | None:
    return Machine.objects.filter(name__iexact=name, is_access_point=True).first() if name else None


def go_to_submission(request: HttpRequest, key: int, warnings: Iterable[str]) -> HttpResponse:
    """The answer to a form that queued something: its page, with the warnings at the top."""
    user_id = cast(User, request.user).id
    for warning in (*warnings, *space.warnings_for(user_id)):
        messages.warning(request, warning)
    return HttpResponseClientRedirect(reverse("submission", args=[key]))
