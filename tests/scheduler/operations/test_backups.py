from scheduler.models.jobs import CLUSTERS_PER_SCHEDD
from scheduler.operations import backup
from scheduler.standby import cluster_gap


def test_a_later_restore_of_one_backup_skips_more_cluster_ids():
    assert [cluster_gap(50, age) for age in (-60, 0, 3600)] == [10_000, 10_000, 13_600]


def test_restores_never_reach_the_cluster_ids_of_attached_pools():
    last = 0
    for _ in range(500):
        last += cluster_gap(last, 1e9)
    assert last + 1 < CLUSTERS_PER_SCHEDD


def test_a_backup_leaves_out_the_lost_and_found_of_a_spool_on_its_own_disk(spool_folder):
    for name in ("lost+found", "uploads/1/lost+found"):
        (spool_folder / name).mkdir(parents=True)
    kept = [str(path.relative_to(spool_folder)) for path in backup._spool_entries({})]
    assert kept == ["uploads", "uploads/1", "uploads/1/lost+found"]
