"""Template tags for attached pools and grid jobs: {% load remote %}."""

from __future__ import annotations

from collections import Counter
from typing import Any

from django import template
from django.template.loader import render_to_string

from console.common.tags import shown_pool
from scheduler.accounts import keys
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, RemoteCluster
from scheduler.models.attached import ALL_POOLS
from scheduler.models.submissions import Universe
from scheduler.remote.attached import health

register = template.Library()
register.filter("ec2_keys_saved_at", keys.saved_at)

_FACTS = {
    "Instance": "EC2InstanceName",
    "State there": "GridJobStatus",
    "Address": "EC2RemoteVirtualMachineName",
    "Public IP": "EC2PublicIpAddress",
    "Private IP": "EC2PrivateIpAddress",
    "Image": "EC2AmiID",
    "Type": "EC2InstanceType",
    "Spot request": "EC2SpotRequestID",
}


@register.simple_tag
def destinations() -> list[str]:
    """Each as `pools.sent_to` takes it."""
    schedds = [source for source in health.sources() if source.schedd]
    counts = Counter(source.pool for source in schedds)
    return [it.pool if counts[it.pool] == 1 else f"{it.pool}/{it.schedd}" for it in schedds]


@register.filter
def is_instance(job: Job) -> bool:
    return "ec2amiid" in job.cluster.lowered_ad


@register.inclusion_tag("remote/_job.html")
def where_it_runs(job: Job) -> dict[str, Any]:
    """Empty for a job of this pool's own machines."""
    if job.is_mirrored:
        remote = RemoteCluster.objects.select_related("schedd__pool", "owner").get(cluster=job.cluster_id)
        there = {
            "Pool": remote.schedd.pool,
            "Schedd": remote.schedd,
            "Job there": f"{remote.number}.{job.proc}",
        }
        there |= {"Owner there": remote.owner.name, "Slot": job.host}
        return {"title": "In HTCondor", "facts": [(label, text) for label, text in there.items() if text]}
    if job.cluster.universe != Universe.GRID:
        return {}
    ad, launch = JobAd(job), job.launches.order_by("id").last()
    kind, _, place = (ad.text("GridResource") or "").partition(" ")
    facts: dict[str, object] = (
        {"Endpoint": place} if kind == "ec2" else {"Schedd": place, "Job there": launch and launch.remote_id}
    )
    facts |= {label: ad.text(name) for label, name in _FACTS.items()}
    return {
        "job": job,
        "title": "Its EC2 instance" if kind == "ec2" else "In HTCondor",
        "facts": [(label, text) for label, text in facts.items() if text],
        "launch": launch if launch and not launch.ended_at else None,
    }


@register.simple_tag(takes_context=True)
def pool_switch(context: template.Context, with_all: bool = False) -> str:
    """Empty unless a pool is attached."""
    if not (names := health.mirrored_names()):
        return ""
    choices = {"": "This pool", **{name: name for name in names}} | ({ALL_POOLS: "All"} if with_all else {})
    shown = shown_pool(context)
    return render_to_string(
        "remote/_switch.html", {"choices": choices, "shown": shown if shown in choices else ""}
    )


@register.simple_tag(takes_context=True)
def staleness(context: template.Context) -> str:
    """Says how old the data is of a pool that cannot be heard. It belongs in a live part."""
    name = shown_pool(context)
    sources = health.stale(name) if name else []
    return render_to_string("remote/_stale.html", {"sources": sources}) if sources else ""
