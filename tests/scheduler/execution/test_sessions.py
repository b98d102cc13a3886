import asyncio
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from msgspec.structs import replace

from caraway import protocol
from caraway.errors import Conflict, NotAllowed
from console.live.threads import Batcher
from scheduler.execution import leases
from scheduler.execution.registration import Revoked
from scheduler.execution.session import Session, open_all, renew_all
from scheduler.models import Job, Machine, Run, State, Token
from scheduler.negotiation.cycle import run_cycle
from tests.support.agent_reports import exits, let_time_pass
from tests.support.fake_pool import SLEEPER


@pytest.fixture
def agent(grid):
    agent = grid.join()
    grid.submit()
    grid.negotiate()
    return agent


def test_a_finished_job_hands_its_slot_on_with_no_cycle_and_no_query_for_each_job(grid, clock):
    agent = grid.join(cpus=12)
    grid.submit(f"{SLEEPER}queue 40")
    grid.negotiate()
    clock.move(1)
    agent.report(*exits(list(agent.runs)[:1]))
    counts = []
    for size in (2, 12):
        clock.move(1)  # jobs that take so long are not prefetched
        with CaptureQueriesContext(connection) as seen:
            assert len(agent.report(*exits(list(agent.runs)[:size])).start) == size
        counts.append(len(seen))
    assert counts[1] <= counts[0] + 3  # a statement for each set of changed columns


def test_a_result_is_recorded_once(grid, agent):
    (ended,) = exits(agent.runs)
    agent.report(ended, ended)
    agent.connect(runs=[ended.run])
    agent.report(ended)
    assert grid.job("1.0").completions == 1


def test_jobs_go_on_through_a_lost_connection(grid, agent):
    (run,) = agent.runs
    agent.session.close(said_goodbye=False)
    agent.connect()
    assert agent.listen().start == [] and grid.job("1.0").run_id == run


def test_a_run_that_a_restarted_agent_lacks_is_requeued(grid, agent):
    agent.connect(runs=[])
    assert grid.job("1.0").state == State.IDLE


def test_a_run_that_never_reached_the_agent_is_sent_again(grid):
    agent = grid.join()
    grid.submit()
    run_cycle()
    (lost,) = agent.listen().start
    agent.connect(runs=[])
    assert [spec.id for spec in agent.listen().start] == [lost.id]


def test_a_run_that_a_restarted_agent_may_have_begun_is_not_sent_again(grid):
    agent = grid.join()
    grid.submit()
    run_cycle()
    (first,) = agent.listen().start
    agent.connect(runs=[], just_started=True)
    assert agent.listen().start == [] and grid.job("1.0").state == State.IDLE
    run_cycle()
    (second,) = agent.listen().start
    assert second.id != first.id


def test_a_silent_machine_keeps_its_jobs_until_its_lease_ends(grid, agent):
    (run,) = agent.runs
    let_time_pass(1100, heard=True)
    leases.expire()
    assert grid.job("1.0").state == State.RUNNING and not Machine.objects.present().exists()

    let_time_pass(200, heard=True)
    leases.expire()
    assert grid.job("1.0").state == State.IDLE and Machine.objects.get().lost
    agent.connect()
    assert agent.listen().kill == [run]


def test_the_servers_downtime_does_not_count_against_a_lease(grid, agent):
    let_time_pass(5000, heard=False)
    leases.expire()
    leases.pulse()
    leases.expire()
    assert grid.job("1.0").state == State.RUNNING


def test_a_goodbye_requeues_at_once(grid, agent):
    agent.session.close(said_goodbye=True)
    assert Job.objects.get().state == State.IDLE and not Run.objects.open().exists()


def test_an_older_connection_is_fenced_off(grid, agent):
    older = agent.session
    agent.connect()
    with pytest.raises(Conflict):
        older.orders()
    older.close(said_goodbye=True)
    assert grid.job("1.0").state == State.RUNNING and Machine.objects.get().connected


def test_a_second_agent_on_one_token_must_wait(agent):
    with pytest.raises(Conflict, match="another agent"):
        agent.connect(instance="two", runs=[])


def test_another_protocol_is_refused_by_name(agent):
    with pytest.raises(NotAllowed, match="protocol 99"):
        agent.connect(protocol=99)


def test_a_revoked_token_ends_the_connection(agent):
    Token.objects.update(revoked_at=time.time())
    for call in (agent.beat, agent.connect):
        with pytest.raises(Revoked):
            call()


def test_a_token_that_the_database_lacks_is_not_called_revoked(agent):
    Token.objects.all().delete()
    for call in (agent.beat, agent.connect):
        with pytest.raises(NotAllowed) as refusal:
            call()
        assert not isinstance(refusal.value, Revoked)


def test_an_agent_with_another_pools_runs_is_refused_and_one_with_none_starts_afresh(grid, agent):
    with pytest.raises(NotAllowed, match="results of pool elsewhere"):
        agent.connect(pool="elsewhere")
    assert grid.job("1.0").state == State.RUNNING
    agent.connect(pool=agent.session.welcome.pool, log_cursor=(7, 0))
    assert agent.session.log_cursor == (7, 0)
    agent.connect(pool="elsewhere", runs=[], log_cursor=(7, 0))
    assert agent.session.log_cursor == (0, 0)


def test_heartbeats_that_share_a_commit_are_judged_one_by_one(grid):
    sound, revoked, _ = agents = [grid.join(name) for name in ("sound", "revoked", "replaced")]
    revoked.machine.tokens.update(revoked_at=1)
    Machine.objects.filter(name="replaced").update(connection="newer")
    answers = renew_all([(each.session, protocol.Heartbeat(sent=7, load=3)) for each in agents])
    assert [type(answer) for answer in answers] == [protocol.Renewed, Revoked, Conflict]
    assert list(Machine.objects.filter(load=3)) == [sound.machine]


def test_agents_that_join_together_are_judged_one_by_one(grid, agent):
    other = grid.join("node2")
    restarted = replace(agent.hello, runs=[])
    stranger = replace(other.hello, instance="another")
    answers = open_all([(agent.secret, restarted), ("wrong", restarted), (other.secret, stranger)] * 2)
    assert [type(answer) for answer in answers] == [Session, NotAllowed, Conflict] * 2
    assert Machine.objects.get(name="node1").connection == answers[3].machine.connection
    assert answers[0].machine.connection != answers[3].machine.connection
    assert grid.job("1.0").state == State.IDLE


def test_an_item_that_breaks_a_batch_spoils_no_other():
    batches = []

    def invert(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def together():
        return await asyncio.gather(*map(Batcher(invert), (1, 0, 4)), return_exceptions=True)

    one, failed, four = asyncio.run(together())
    assert (batches[0], one, type(failed), four) == ([1, 0, 4], 1, ZeroDivisionError, 0.25)
