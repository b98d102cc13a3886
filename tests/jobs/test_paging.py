import pytest
from django.db import connection

from scheduler.jobs.selection import Selection, candidates
from scheduler.models import Job
from scheduler.models.jobs import job_key
from tests.cast import SLEEPER


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL uses every bound on a key")
def test_a_late_page_starts_at_its_cursor(grid):
    grid.submit(f"{SLEEPER}queue 2000")
    for jobs in (candidates(Selection(), grid.admin), Job.objects.own()):
        steps = []
        connection.connection.set_progress_handler(lambda steps=steps: steps.append(1), 100)
        page = list(jobs.filter(id__lt=job_key(1, 3)).order_by("-id").values_list("id", flat=True))
        connection.connection.set_progress_handler(None, 0)
        assert page == [job_key(1, proc) for proc in (2, 1, 0)]
        assert len(steps) < 5
