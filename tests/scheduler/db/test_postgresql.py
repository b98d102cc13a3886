"""What only the full stack's database does: kept plans, roomy indexes, and a writer in another process."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from django.db import connection, connections

from benchmarks.pools import until
from scheduler import db as database
from scheduler.db import by_id
from scheduler.models import Job, Machine

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="needs PostgreSQL")


def kept_plans():
    with connection.cursor() as cursor:
        cursor.execute("SELECT statement, generic_plans FROM pg_prepared_statements")
        return cursor.fetchall()


def test_reads_by_key_share_a_plan_and_other_queries_keep_none(db):
    for key in range(7):
        by_id(Machine, [key])
        list(Job.objects.filter(hold_reason=f"reason {key}"))
    assert any("scheduler_machine" in text and uses >= 7 for text, uses in kept_plans())
    assert not any('"hold_reason" = $1)' in text or "reason 1" in text for text, _ in kept_plans())


def write():
    try:
        with database.writing():
            return "written"
    finally:
        connections.close_all()


@pytest.mark.parametrize("copying", [False, True])
def test_a_frozen_writer_is_rolled_back_once_another_has_waited_for_it(transactional_db, copying):
    with ThreadPoolExecutor(1) as thread, pytest.raises(psycopg.Error), ExitStack() as frozen:
        other = frozen.enter_context(psycopg.connect(**connection.get_connection_params()))
        other.execute("SELECT pg_advisory_xact_lock(1)")
        if copying:
            frozen.enter_context(other.cursor().copy("COPY scheduler_event FROM STDIN"))
        assert not database.end_frozen_writer(0), "it holds up nobody"
        waiter = thread.submit(write)
        assert not database.end_frozen_writer(3600), "it may only be slow"
        until(lambda: database.end_frozen_writer(0))
        assert waiter.result(30) == "written"


def test_the_job_indexes_that_every_change_touches_have_room_for_it(db):
    """A migration that makes one anew must set this again."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT relname FROM pg_class WHERE 'fillfactor=45' = ANY(reloptions)")
        roomy = {name for (name,) in cursor.fetchall()}
    assert roomy == {"scheduler_job_pkey", "job_by_owner", "job_by_submission", "job_queue"}
