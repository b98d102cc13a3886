import pytest

PAGES = ["/", "/submissions/", "/jobs/", "/machines/", "/slots/", "/submit/", "/account/", "/search/?q=mix"]
OF_JOBS = [
    "/submissions/1/",
    "/jobs/1.2/",
    "/jobs/1.8/",
    "/jobs/1.1/",
    "/jobs/1.4/attributes/",
    "/machines/node1/",
]


@pytest.mark.parametrize("address", PAGES)
def test_a_page_opens_on_an_empty_pool(ada, address):
    assert ada.get(address).status_code == 200


@pytest.mark.parametrize("address", PAGES + OF_JOBS)
def test_a_page_opens_on_a_busy_pool(ada, busy, address):
    assert ada.get(address).status_code == 200
