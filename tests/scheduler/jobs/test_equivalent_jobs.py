"""Acting on many jobs at once must leave each as acting on it alone would."""

import pytest

from caraway.errors import Conflict
from scheduler.jobs.selection import Selection
from scheduler.models import Event, Job, Submission
from scheduler.models.jobs import in_cluster
from scheduler.operations.actions import Action, Request, act
from tests.support import action_model

CLUSTERS = {
    "all alike": "queue 29",
    "mixed": "queue 24\nhold = true\nqueue 3\nhold = false\nleave_in_queue = true\nqueue 2",
    "the first differs": "hold = true\nqueue\nhold = false\nqueue 28",
    "the last has a policy": "queue 28\nleave_in_queue = true\nqueue",
    "each has its own policy": "leave_in_queue = $(Process) > 9\nqueue 29",
}
SIZE = 29
DIFFERING = ("id", "cluster_id", "submission_id", "queued_at", "entered_state_at", "auto_cluster_id")


def record_of(cluster):
    jobs = [
        {name: value for name, value in job.items() if name not in DIFFERING}
        | {"left_at": bool(job["left_at"])}
        for job in Job.objects.filter(in_cluster(cluster)).order_by("id").values()
    ]
    events = Event.objects.filter(cluster=cluster).exclude(job=None).order_by("job", "id")
    return (
        jobs,
        list(events.values_list("kind", "state", "reason", "data")),
        Submission.objects.get(first_cluster=cluster).totals,
    )


@pytest.mark.parametrize("jobs", CLUSTERS.values(), ids=CLUSTERS)
def test_a_bulk_action_does_what_single_actions_do(grid, owner, jobs):
    text = f"executable = /bin/true\narguments = $(Process)\n{jobs}"
    together, singly = (grid.submit(text).cluster.id for _ in range(2))
    for action in ("hold", "release", "release", "hold", "remove"):
        outcome = act(owner, Request(Action(action)), Selection(ids=[str(together)]))
        changed = 0
        for proc in range(SIZE):
            label = f"{singly}.{proc}"
            if action_model.allows(action, grid.job(label)):
                grid.act(action, label)
                changed += 1
            else:
                with pytest.raises(Conflict):
                    grid.act(action, label)
        assert (outcome.matched, outcome.changed, outcome.skipped.total()) == (SIZE, changed, SIZE - changed)
        assert record_of(together) == record_of(singly)
