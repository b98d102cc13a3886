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
from scheduler.files import space, stored_files
from scheduler.models import Dag, Submission, User
from scheduler.models.submissions import SubmissionQuerySet


def with_details() -> SubmissionQuerySet:
    """The visible submissions, each with its owner, its `dag_exit_code` and its `spool_size`."""
    latest = Dag.objects.filter(submission=OuterRef("id"), parent=None).order_by("-id")
    code = latest.values(code=Case(When(ended_at__isnull=False, then="exit_code")))[:1]
    visible = Submission.objects.visible().select_related("owner")
    return visible.annotate(dag_exit_code=Subquery(code), spool_size=stored_files.size_of_files())


def find_submission(key: int) -> Submission:
    for submission in with_details().filter(id=key):
        return submission
    raise NotFound(f"There is no submission {key}.")


def controlled_submission(user: User, key: int) -> Submission:
    """The submission, if the user may change it."""
    submission = find_submission(key)
    access.require_control(user, submission)
    return submission


def go_to_submission(request: HttpRequest, key: int, warnings: Iterable[str]) -> HttpResponse:
    """The response to a form that queued something: the submission's page, with the warnings on top."""
    user_id = cast(User, request.user).id
    for warning in (*warnings, *space.warnings_for(user_id)):
        messages.warning(request, warning)
    return HttpResponseClientRedirect(reverse("submission", args=[key]))
