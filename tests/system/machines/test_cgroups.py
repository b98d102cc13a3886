"""Each run has a cgroup, which holds all its processes and goes when it is of no more use."""

from tests.support.real_machine import cgroup_of

WAITING = "echo $$; exec sleep 100"


def test_each_run_has_a_cgroup_beneath_the_agents(machine):
    pids = [machine.start(WAITING, account=None).lines()[0] for _ in range(2)]
    for controller in ("cpu", "memory", "pids"):
        first, second = (cgroup_of(pid, controller) for pid in pids)
        assert first != second
        assert first.parent == second.parent
        assert str(first.parent.parent) == str(cgroup_of("self", controller)).removesuffix("/caraway-agent")
