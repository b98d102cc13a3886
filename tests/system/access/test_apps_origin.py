"""The apps' origin has no routes for test_routes.py to walk. tests/system/apps calls it for real."""

import time

import pytest

from caraway.errors import Conflict, NotAllowed
from console.app_proxy import admission, passes
from console.common.error_statuses import NotSignedIn


def test_a_pass_admits_only_the_jobs_owner_with_their_own_session(world):
    runs = (world.arguments["run"],)
    owner = world.users["owner"]
    for who, user in world.users.items():
        session_key = world.client(who).session.session_key
        # The job is no app, which only its owner gets far enough to be told
        with pytest.raises(Conflict if user == owner else NotAllowed):
            admission.admit_holder(passes.Pass(user.id, session_key, runs, ""), "1.1")
        if user != owner:
            with pytest.raises(NotSignedIn):
                admission.admit_holder(passes.Pass(owner.id, session_key, runs, ""), "1.1")


def test_a_ticket_expires_and_is_no_pass():
    grants = passes.Pass(1, "session", (7,), "")
    fresh, old = (passes.seal(passes.Ticket(grants, "nonce", "/", time.time() - age)) for age in (0, 61))
    assert passes.unseal(fresh, passes.Pass) is None
    with pytest.raises(NotAllowed):
        passes.redeem(old, "nonce", None)
    of_another_session = passes.Pass(2, "other", (8,), "")
    assert passes.redeem(fresh, "nonce", of_another_session) == (grants, "/")
