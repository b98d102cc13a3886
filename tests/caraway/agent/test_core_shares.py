"""How a run's weight and its limit on processes are worked out."""

from unittest.mock import Mock

import pytest

from caraway.agent.supervisor.cgroups.process_limits import limit_for_all, limit_for_run
from caraway.agent.supervisor.cpu_allowance import CpuAllowance
from caraway.resources import Resources


@pytest.mark.parametrize(
    ("cores_used", "yielded"),
    [
        ([2, 2.1, 1.9, 2], [False, False, False, False]),
        ([8, 2, 2, 2], [True, True, True, True]),  # it is still ahead
        ([8, 8, 8, 0, 0], [True, True, True, True, False]),  # a long excess costs it no more than a short one
        ([0, 0, 0, 3], [False, False, False, True]),  # and a long rest earns it nothing
    ],
)
def test_a_run_yields_while_it_has_had_more_than_its_two_cores(cores_used, yielded):
    cgroup = Mock(usual_weight=2)
    allowance = CpuAllowance(cgroup, cpus=2, began=0)
    for second in range(1, len(cores_used) + 1):
        allowance.check(sum(cores_used[:second]), second)
    assert [call.args[0] < 2 for call in cgroup.set_cpu_weight.call_args_list] == yielded


@pytest.mark.parametrize(
    ("resources", "for_all", "limit"),
    [
        (Resources(cpus=4, share_of_cpus=0.5), 3_000_000, 8192),
        (Resources(cpus=1, share_of_cpus=1 / 32), 24_576, 768),
        (Resources(cpus=1, share_of_cpus=1 / 1000), 24_576, 256),
        (Resources(), 3000, 1500),
        (Resources(cpus=1, max_processes=10**9), 24_576, 1 << 22),
    ],
)
def test_a_runs_limit_on_processes_leaves_room_for_the_other_runs(resources, for_all, limit):
    assert limit_for_run(resources, for_all) == limit


def test_all_runs_stay_below_the_limit_of_the_cgroup_that_the_agent_is_in(tmp_path):
    (tmp_path / "service").mkdir()
    for folder, limit in ((tmp_path, "400"), (tmp_path / "service", "max")):
        (folder / "cgroup.procs").touch()
        (folder / "pids.max").write_text(f"{limit}\n")
    assert limit_for_all(f"{tmp_path}/service/jobs") == 300
