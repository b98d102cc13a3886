"""A live page that a site writes for itself, as CONTRIBUTING.md describes."""

import pytest
from django.urls import path

from console import urls
from console.live.pages import live_page
from scheduler.models import Job

PAGE = """{% extends "base.html" %}{% load caraway %}
{% block main %}<h1>Ours</h1>{% pool_switch %}
  <div id="ours">{% staleness %}{% job_badge job %}{% progress job.submission|outcomes %}
    {% most_upload_bytes as most %}{{ most|size }}
    {% include "parts/notice.html" with text="Mind the gap" level="warning" %}
    {% include "parts/pager.html" with next_page="?after=1" %}
  </div>
{% endblock %}"""


@live_page("ours.html", parts=[])
def ours(request, **context):
    return {"job": Job.objects.get(failed=True), **context}


urlpatterns = [path("ours/", ours), path("ours/<pool>/", ours), *urls.urlpatterns]


@pytest.fixture(autouse=True)
def our_site(settings, tmp_path):
    (tmp_path / "ours.html").write_text(PAGE)
    (backend,) = settings.TEMPLATES
    settings.TEMPLATES = [backend | {"DIRS": [tmp_path, *backend["DIRS"]]}]
    settings.ROOT_URLCONF = __name__


def test_one_library_has_every_shared_tag_and_the_parts_can_be_included(ada, busy):
    text = ada.get("/ours/").text
    for shown in ('class="badge failed"', "1 completed, 1 failed", "10 GB", "Mind the gap", "?after=1"):
        assert shown in text


def test_a_page_can_give_its_pool_by_name(ada, busy):
    assert 'href="/jobs/?pool=campus"' in ada.get("/ours/campus/").text
