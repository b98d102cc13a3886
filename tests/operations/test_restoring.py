from scheduler.models.jobs import CLUSTERS_PER_SCHEDD
from scheduler.upkeep.restoring import cluster_gap


def test_a_later_restore_of_one_backup_skips_more_cluster_ids():
    assert [cluster_gap(50, age) for age in (-60, 0, 3600)] == [10_000, 10_000, 13_600]


def test_restores_never_reach_the_cluster_ids_of_attached_pools():
    last = 0
    for _ in range(500):
        last += cluster_gap(last, 1e9)
    assert last + 1 < CLUSTERS_PER_SCHEDD
