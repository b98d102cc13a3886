"""Jobs that run elsewhere: {% load grid %}."""

from __future__ import annotations

from typing import Any

from django import template

from scheduler.grid import keys
from scheduler.jobs.ads import JobAd
from scheduler.models import Job
from scheduler.models.submissions import Universe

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


@register.filter
def is_instance(job: Job) -> bool:
    return "ec2amiid" in job.cluster.lowered_ad


@register.inclusion_tag("grid/_job.html")
def where_it_runs(job: Job) -> dict[str, Any]:
    """Empty for a job of this pool's own machines."""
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
