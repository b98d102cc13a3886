"""Who is offered a terminal, and what its page says while there is no shell to be had."""

import pytest

from console.common.middleware import CONTENT_POLICY
from tests.support.fake_pool import SLEEPER

PAGE = "/jobs/1.0/terminal/"


@pytest.fixture
def running(grid):
    grid.join()
    grid.submit()
    grid.negotiate()
    return grid


def test_only_the_owner_is_offered_a_terminal(running, ada, client_of, admin):
    assert PAGE in ada.get("/jobs/1.0/").text
    assert f'data-run="{running.job("1.0").run_id}"' in ada.get(PAGE).text
    assert PAGE not in client_of(admin).get("/jobs/1.0/").text
    assert "Only its owner" in client_of(admin).get(PAGE).text


def test_nobody_is_offered_one_once_the_admin_has_turned_them_off(running, ada):
    running.configure("ENABLE_SSH_TO_JOB = false")
    assert PAGE not in ada.get("/jobs/1.0/").text
    answer = ada.get(PAGE)
    assert answer.status_code == 403
    assert "ENABLE_SSH_TO_JOB" in answer.text


@pytest.mark.parametrize(("line", "cause"), [("", "Why it waits"), ("hold = true", "submitted on hold")])
def test_the_page_says_why_a_job_has_not_started(grid, ada, line, cause):
    grid.submit(f"{SLEEPER}{line}\nqueue")
    assert PAGE not in ada.get("/jobs/1.0/").text
    text = ada.get(PAGE).text
    assert cause in text
    assert 'data-run=""' in text


def test_the_page_says_that_a_job_is_over(running, ada):
    running.finish("1.0")
    assert "it is completed" in ada.get(PAGE).text


def test_the_page_allows_inline_styles_and_nothing_else_that_other_pages_forbid(running, ada):
    policy = ada.get(PAGE)["Content-Security-Policy"]
    assert policy == f"{CONTENT_POLICY}; style-src 'self' 'unsafe-inline'"
