"""Each page opens, empty or full, with a number of queries that the number of jobs does not change."""

import pytest

from tests.cast import SLEEPER

LISTS = {
    "/": 0,
    "/?span=month": 0,
    "/submissions/": 0,
    "/jobs/": 0,
    "/jobs/?state=queue": 0,
    "/jobs/?state=history&columns=Size,ExitCode": 0,
    "/jobs/?constraint=Size>2&sort=Size": 0,
    "/machines/": 0,
    "/slots/": 0,
    "/submit/": 0,
    "/account/": 0,
    "/search/?q=mix": 0,
}
DETAILS = {
    "/submissions/1/": 0,
    "/jobs/1.1/": 0,
    "/jobs/1.2/": 0,
    "/jobs/1.4/": 0,
    "/jobs/1.9/": 0,
    "/jobs/1.4/attributes/": 0,
    "/machines/node1/": 0,
}


def test_lists_open_on_an_empty_pool(ada):
    assert {ada.get(address).status_code for address in LISTS} == {200}


def test_an_empty_pool_says_what_to_do_next(ada):
    assert "Submit your first job" in ada.get("/").text


def test_query_counts_are_fixed(ada, busy, outsider, django_assert_max_num_queries):
    def count(address):
        ada.get(address)  # so that what is cached for a while counts neither time
        with django_assert_max_num_queries(100) as queries:
            assert ada.get(address).status_code == 200
        return len(queries)

    assert {address: count(address) for address in LISTS | DETAILS} == LISTS | DETAILS
    for number in range(6):
        busy.submit(f"{SLEEPER}hold = {number % 2 == 0}\nqueue 20", name="mixer")
        busy.submit(f"{SLEEPER}queue 20", by=outsider)
    busy.negotiate()
    assert {address: count(address) for address in LISTS | DETAILS} == LISTS | DETAILS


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
