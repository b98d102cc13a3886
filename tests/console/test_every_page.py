"""Each page opens, empty or full, with a number of queries that the number of jobs does not change."""

import re
from collections import Counter

import pytest

from tests.support.fake_pool import SLEEPER

LISTS = {
    "/": 21,
    "/?span=month": 21,
    "/attention/?kind=held": 5,
    "/submissions/": 5,
    "/jobs/": 8,
    "/jobs/?state=queue": 13,
    "/jobs/?state=history&columns=Size,ExitCode": 11,
    "/jobs/?constraint=Size>2&sort=Size": 10,
    "/interactive/": 9,
    "/machines/": 6,
    "/slots/": 6,
    "/submit/": 8,
    "/account/": 11,
    "/search/?q=mix": 20,
}
DETAILS = {
    "/submissions/1/": 26,
    "/jobs/1.1/": 9,
    "/jobs/1.2/": 10,
    "/jobs/1.4/": 12,
    "/jobs/1.9/": 13,
    "/jobs/1.4/attributes/": 7,
    "/jobs/1.4/terminal/": 6,
    "/machines/node1/": 9,
}


def test_lists_open_on_an_empty_pool(ada):
    assert {ada.get(address).status_code for address in LISTS} == {200}


def test_an_empty_pool_says_what_to_do_next(ada):
    assert "Submit your first job" in ada.get("/").text


def test_more_jobs_take_no_more_queries(ada, busy, outsider, django_assert_max_num_queries):
    def open_each():
        for address, most in (LISTS | DETAILS).items():
            with django_assert_max_num_queries(most, info=address):
                assert ada.get(address).status_code == 200

    open_each()
    for number in range(6):
        busy.submit(f"{SLEEPER}hold = {number % 2 == 0}\nqueue 20", name="mixer")
        busy.submit(f"{SLEEPER}queue 20", by=outsider)
    busy.negotiate()
    open_each()


def test_no_page_uses_an_id_twice(ada, busy):
    """Scripts, pushes and labels would each find the wrong element."""
    for address in [*LISTS, *DETAILS, "/api/v1/docs", "/submit/dag/", "/sharing/", "/status/"]:
        answer = ada.get(address)
        assert answer.status_code == 200, address
        ids = Counter(re.findall(r'\sid="([^"]+)"', answer.text))
        assert [name for name, count in ids.items() if count > 1] == [], address


def test_each_pushed_part_has_its_place_in_its_page(ada, busy):
    pushing = set()
    for address in LISTS | DETAILS:
        answer = ada.get(address)
        match = answer.resolver_match
        if live := getattr(match.func, "live", None):
            for part in filter(None, live.render_parts(answer.wsgi_request, match.kwargs)):
                assert re.match(r'<\w+ id="[^"]+"', part)[0] in answer.text
                pushing.add(address)
    assert pushing >= {"/", "/submissions/1/", "/jobs/1.4/", "/machines/"}


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/nowhere/", 404, "No page has this address"),
        ("/jobs/7.0/", 404, "There is no job 7.0"),
        (f"/jobs/{'9' * 30}.0/", 404, "There is no job"),
        (f"/submissions/{'9' * 30}/", 404, "There is no submission"),
        ("/machines/gone/", 404, "gone"),
        ("/?span=year", 400, "year"),
        ("/search/?q=%00", 400, "Null characters"),
    ],
)
def test_an_error_page_looks_like_the_rest_and_names_the_cause(ada, address, status, cause):
    answer = ada.get(address)
    assert answer.status_code == status
    assert cause in answer.text
    assert 'aria-label="Main"' in answer.text
