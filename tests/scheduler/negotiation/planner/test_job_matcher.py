"""How the planner reads a job's ad against a machine's."""

from dataclasses import replace

from tests.scheduler.negotiation.planner.model import Model


def test_references_are_followed_back_and_forth_between_job_and_machine():
    pool = Model()
    pool.machine(8, price="TARGET.Size * 2", rack="1")
    pool.machine(8, price="TARGET.Size * 2", rack="5")
    asking = {"requirements": "TARGET.Price < 7", "requestcpus": "TARGET.Price"}
    cheap = pool.queue("ann", 9, size="TARGET.Rack + 1", **asking)
    dear = pool.queue("ann", 9, size="4", **asking)
    plan = pool.cycle()
    assert [(it.auto_cluster, it.slot, it.weight) for it in plan.matches] == [(cheap, 1, 4)] * 2
    assert plan.refusals[dear].cause == "requirements"


def test_a_job_matches_a_machine_that_has_just_what_it_has():
    pool = Model()
    pool.machine(1, rack="5")
    pool.queue("ann", 1, rack="5", requirements="TARGET.Rack == MY.Rack")
    assert pool.cycle().matches


def test_an_expression_error_that_shows_only_on_a_full_machine_does_not_stop_the_cycle():
    pool = Model()
    pool.machine(4, licence='"tool"')
    pool.machine(8, licence="7")
    pool.queue("ann")
    pool.cycle()
    large = pool.queue("bob", jobs=1, cpus=4, concurrencylimits="TARGET.Licence")
    pool.slots = {key: replace(slot, runs=slot.runs * (key != 1)) for key, slot in pool.slots.items()}
    pool.slots[1] = replace(pool.slots[1], runs=[replace(pool.runs[0], id=99, started=-1)])
    pool.auto_clusters = {
        key: replace(it, idle=it.idle * (key == large)) for key, it in pool.auto_clusters.items()
    }
    assert "ConcurrencyLimits" in pool.cycle().errors[large]
