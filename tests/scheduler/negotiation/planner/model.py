"""A pool for the planner alone, with no database, and a clock that the test moves."""

from collections import Counter
from dataclasses import replace
from itertools import count

from scheduler.accounts.real_priority import decayed
from scheduler.negotiation.planner.cycle import negotiate
from scheduler.negotiation.planner.snapshot import (
    ROOT,
    AutoCluster,
    Batch,
    Policy,
    Run,
    Slot,
    Snapshot,
    Submitter,
)

DAY = 86400


class Model:
    def __init__(self, *groups, **policy):
        self.now, self.groups, self.policy = 0, groups, Policy(**policy)
        self.slots, self.auto_clusters, self.submitters, self.plan = {}, {}, {}, None
        self._ids = count(1)

    def machine(self, cpus, memory=10**6, static=False, resources=None, **attributes):
        total = {"cpus": cpus, "memory": memory, "disk": 10**9, **(resources or {})}
        ad = {"requirements": "Start", "start": "true", "rank": "0"} | attributes
        ad |= {name: str(amount) for name, amount in total.items()}
        key = next(self._ids)
        self.slots[key] = Slot(key, f"node{len(self.slots) + 1}", ad, total, partitionable=not static)
        return key

    def user(self, name, **terms):
        self.submitters[name] = Submitter(name, name.rpartition(".")[0] or ROOT, **terms)

    def queue(self, name, jobs=10**6, cpus=1, priority=0, **attributes):
        """Returns the auto-cluster's id. The submitter's group is what precedes the name's last dot."""
        if name not in self.submitters:
            self.user(name)
        key, ad = next(self._ids), {"requestcpus": str(cpus), "requestmemory": "128"} | attributes
        batch = Batch(jobs, priority, key * 10**7, key * 10**7 + jobs - 1)
        self.auto_clusters[key] = AutoCluster(key, name, ad, [batch], waiting_since=self.now)
        return key

    @property
    def snapshot(self):
        return Snapshot(
            self.now,
            list(self.slots.values()),
            list(self.auto_clusters.values()),
            list(self.submitters.values()),
            self.groups,
            self.policy,
            self.plan.reservations if self.plan else (),
        )

    @property
    def runs(self):
        return [run for slot in self.slots.values() for run in slot.runs]

    @property
    def usage(self):
        held = Counter()
        for run in self.runs:
            held[run.submitter] += run.weight
        return held

    def cycle(self):
        """Plan, and carry the plan out. The runs that the last one evicted end first."""
        evicted = {eviction.run for eviction in self.plan.evictions} if self.plan else ()
        self.end(lambda run: run.id in evicted, hand_on=False)
        self.planned = self.snapshot
        self.plan = plan = negotiate(self.planned)
        for it in plan.matches:
            run = Run(0, it.auto_cluster, "", it.resources, it.weight, it.limits, it.machine_rank)
            self._start(it.slot, run)
        for key, auto_cluster in self.auto_clusters.items():
            refusal = plan.refusals.get(key)
            self.auto_clusters[key] = replace(auto_cluster, passed_since=refusal and refusal.passed_since)
        return plan

    def _start(self, slot, like):
        auto_cluster = self.auto_clusters[like.auto_cluster]
        (batch,) = auto_cluster.idle
        rest = replace(batch, count=batch.count - 1, first_job=batch.first_job + 1)
        self.auto_clusters[auto_cluster.id] = replace(auto_cluster, idle=[rest] if rest.count else [])
        run = replace(
            like,
            id=next(self._ids),
            submitter=auto_cluster.submitter,
            started=self.now,
            start_order=batch.start_order(0),
        )
        self.slots[slot] = replace(self.slots[slot], runs=[*self.slots[slot].runs, run])

    def end(self, is_over, hand_on=True):
        """End some runs. Each one's slot goes to its auto-cluster's next job, if the last plan permits."""
        for key, slot in list(self.slots.items()):
            ended = [run for run in slot.runs if is_over(run)]
            self.slots[key] = replace(slot, runs=[run for run in slot.runs if run not in ended])
            for run in ended if hand_on else ():
                permit, idle = (
                    self.plan.permits.get(run.auto_cluster),
                    self.auto_clusters[run.auto_cluster].idle,
                )
                is_next = (
                    permit and idle and (permit.before is None or idle[0].start_order(0) < permit.before)
                )
                if is_next and key not in permit.barred_slots:
                    self._start(key, run)

    def wait(self, seconds):
        usage = self.usage
        self.now += seconds
        for name, it in self.submitters.items():
            real = decayed(it.real_priority, usage[name], seconds, DAY)
            self.submitters[name] = replace(it, real_priority=real)
