"""Erases what jobs copied from their submitter's environment, which may hold secrets.

A cluster names those variables in CopiedVariables. Once their values are gone it names them in
ErasedVariables, so that nothing runs again without them by mistake.
"""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from caraway.errors import BadInput
from caraway.language.arguments import environment_text, job_environment, join_new, split_new
from caraway.language.values import Ad, constant, quote
from scheduler import clock_steps, db
from scheduler.config import knobs
from scheduler.models import AutoCluster, Cluster, Dag, Event, Job, Run
from scheduler.models.jobs import in_cluster

COPIED = "CopiedVariables"
ERASED = "ErasedVariables"
RETENTION = "COPIED_ENVIRONMENT_RETENTION_DAYS"
EVERY_VARIABLE = "*"  # stands for the names in a stored cluster that has no list of them
BATCH_SIZE = 250  # rows in one transaction
_ATTRIBUTES = ("env", "environment")
_SETS_ENVIRONMENT = re.compile(r"(?im)^[ \t]*(\+|my\.)?env(ironment)?[ \t]*=")


def marked(names: Iterable[str] | None) -> Ad:
    """The CopiedVariables attribute for a new cluster that has copied these variables."""
    return {COPIED: quote(join_new(sorted(names)))} if names else {}


def erase_expired(now: float, deadline: float) -> None:
    """Erase the variables whose retention is over, until `time.monotonic()` reaches `deadline`."""
    if (seconds := knobs().days_in_seconds(RETENTION)) is None:
        return
    before = clock_steps.ago(seconds, now)
    expired = Cluster.objects.filter(keeps_environment=True, submission__finished_at__lt=before)
    keys = list(expired.values_list("id", flat=True)[:10_000])
    for key in keys:
        if time.monotonic() >= deadline:
            break
        if cluster := expired.filter(id=key).first():
            _erase(cluster)
    if keys:
        erase_leftovers()


def _erase(cluster: Cluster) -> None:
    """The cluster's own row is changed last, so that an erasure which is interrupted is done again."""
    names = _copied_names(cluster)
    _erase_from_jobs(cluster, names)
    _erase_from_edits(cluster, names)
    ad = _without(cluster.ad, names)
    with db.writing():
        in_dag = Dag.objects.filter(controller=cluster).exclude(environment={}).update(environment={})
        if in_dag or ad != cluster.ad:
            ad[ERASED] = cluster.lowered_ad[COPIED.lower()]
        Cluster.objects.filter(id=cluster.id).update(
            ad={name: text for name, text in ad.items() if name.lower() != COPIED.lower()},
            source=_kept_source(cluster.source) if COPIED in cluster.source else cluster.source,
            keeps_environment=False,
        )


def _copied_names(cluster: Cluster) -> set[str]:
    with suppress(BadInput):  # a user may have written the attribute
        if isinstance(listed := constant(cluster.lowered_ad[COPIED.lower()]), str):
            return set(split_new(listed))
    return {EVERY_VARIABLE}


def _erase_from_jobs(cluster: Cluster, names: Collection[str]) -> None:
    jobs = Job.objects.filter(in_cluster(cluster.id), attributes__icontains='"env')
    for keys in db.chunks(list(jobs.values_list("id", flat=True)), BATCH_SIZE):
        with db.writing():
            rows = Job.objects.filter(id__in=keys).values_list("id", "attributes")
            changes = {key: {"attributes": db.as_json(_without(own, names))} for key, own in rows}
            db.update(Job, changes)


def _erase_from_edits(cluster: Cluster, names: Collection[str]) -> None:
    """An edit's event holds the attribute's value before and after."""
    jobs = Job.objects.filter(in_cluster(cluster.id))
    edits = Event.objects.filter(job__in=jobs, kind=Event.Kind.EDITED, data__icontains='"env')
    for keys in db.chunks(list(edits.values_list("id", flat=True)), BATCH_SIZE):
        with db.writing():
            for event in Event.objects.filter(id__in=keys):
                event.data["changes"] = {
                    name: [text and _without({name: text}, names)[name] for text in texts]
                    for name, texts in event.data["changes"].items()
                }
                event.save(update_fields=["data"])


def _without(ad: Ad, names: Collection[str]) -> Ad:
    return {
        name: _value_without(name.lower(), text, names) if name.lower() in _ATTRIBUTES else text
        for name, text in ad.items()
    }


def _value_without(attribute: str, text: str, names: Collection[str]) -> str:
    """The value of Env or of Environment, less these variables."""
    if not isinstance(value := constant(text), str) or not value:
        return text
    if EVERY_VARIABLE in names:
        return '""'
    try:
        variables = job_environment(value, None) if attribute == "env" else job_environment(None, value)
    except BadInput:
        return '""'
    rest = {name: variables[name] for name in variables if name not in names}
    if rest == variables:
        return text
    if attribute == "env":
        return quote(";".join(f"{name}={rest[name]}" for name in rest))
    return quote(environment_text(rest))


def _kept_source(source: str) -> str:
    """The submit file, or nothing if it sets the environment, as one from "Submit again" does.

    Keeping only its other lines would give a file that runs differently.
    """
    return "" if _SETS_ENVIRONMENT.search(source) else source


def empty_clusters(keys: Collection[int]) -> None:
    """Erase the whole ad of clusters whose last jobs are pruned. Call with the writer's lock.

    $ENV can put a secret in any attribute, so erasing Env and Environment is not enough.
    """
    clusters = Cluster.objects.filter(id__in=keys)
    with_environment = [
        key for key, text in clusters.values_list("id", "source") if text != _kept_source(text)
    ]
    clusters.update(ad={}, keeps_environment=False)
    Cluster.objects.filter(id__in=with_environment).update(source="")


def erase_leftovers() -> None:
    """Erase the copies in auto-clusters and in the database's free pages. Call after erasing clusters."""
    _erase_from_auto_clusters()
    db.drop_old_pages()


def _erase_from_auto_clusters() -> None:
    """Empty the unused auto-clusters that hold an environment. A new digest keeps jobs from them."""
    holding = AutoCluster.objects.filter(ad__has_any_keys=_ATTRIBUTES)
    for key in list(holding.values_list("id", flat=True)):
        with db.writing():
            jobs = Job.objects.filter(auto_cluster=key)
            runs = Run.objects.unended().filter(auto_cluster=key)
            if not jobs.exists() and not runs.exists():
                AutoCluster.objects.filter(id=key).update(ad={}, digest=f"erased {key}")
