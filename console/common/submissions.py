"""Looking up a submission."""

from django.db.models import Case, OuterRef, Subquery, When

from caraway.errors import NotFound
from scheduler.accounts import access
from scheduler.files import holdings
from scheduler.models import Dag, Submission, User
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
