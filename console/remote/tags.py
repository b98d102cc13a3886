"""Template tags for attached pools and grid jobs."""

from __future__ import annotations

from typing import Any

from django import template
from django.template.loader import render_to_string

from console.common.tags import shown_pool
from scheduler.accounts import keys
from scheduler.jobs.ads import JobAd
from scheduler.models import Job, RemoteCluster
from scheduler.models.attached import ALL_POOLS
from scheduler.models.jobs import job_key, schedd_of_key
from scheduler.models.submissions import Universe
from scheduler.remote.attached import health

register = template.Library()
register.simple_tag(health.stale_schedd_ids)
register.filter("ec2_keys_saved_at", keys.saved_at)

# For each kind of grid resource: the title of the job's card, and the label of the resource's address
_HEADINGS = {"ec2": ("Its EC2 instance", "Endpoint"), "condor": ("In HTCondor", "Schedd")}
_DEFAULT_HEADINGS = ("Its grid resource", "Address")
# The attributes that the card shows if the job has them, by label
_SHOWN_ATTRIBUTES = {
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


@register.inclusion_tag("remote/_job.html")
def where_it_runs(job: Job) -> dict[str, Any]:
    """A card about the job at the other end. Empty for a job that runs on this pool's own machines."""
    if job.is_mirrored:
        return _mirrored_card(job)
    if job.cluster.universe == Universe.GRID:
        return _grid_card(job)
    return {}


def _mirrored_card(job: Job) -> dict[str, Any]:
    remote = RemoteCluster.objects.select_related("schedd__pool", "owner").get(cluster=job.cluster_id)
    facts = {
        "Pool": remote.schedd.pool,
        "Schedd": remote.schedd,
        "Job there": f"{remote.number}.{job.proc}",
        "Owner there": remote.owner.name,
        "Slot": job.host,
    }
    return {"title": "In HTCondor", "facts": [(label, text) for label, text in facts.items() if text]}


def _grid_card(job: Job) -> dict[str, Any]:
    ad = JobAd(job)
    launch = job.launches.order_by("id").last()
    kind, _, address = (ad.text("GridResource") or "").partition(" ")
    title, address_label = _HEADINGS.get(kind, _DEFAULT_HEADINGS)
    facts: list[tuple[str, str | None]] = [(address_label, address)]
    if launch and kind != "ec2":  # an instance's id is among the job's attributes
        facts.append(("Job there", launch.remote_id))
    facts += [(label, ad.text(name)) for label, name in _SHOWN_ATTRIBUTES.items()]
    return {
        "job": job,
        "title": title,
        "facts": [(label, text) for label, text in facts if text],
        "launch": launch if launch and not launch.ended_at else None,
    }


@register.simple_tag(takes_context=True)
def pool_switch(context: template.Context, with_all: bool = False) -> str:
    """Links to the same page for each pool. Empty unless a pool is mirrored."""
    names = health.mirrored_names()
    if not names:
        return ""
    choices = {"": "This pool"} | {name: name for name in names}
    if with_all:
        choices[ALL_POOLS] = "All"
    shown = shown_pool(context)
    return render_to_string(
        "remote/_switch.html", {"choices": choices, "shown": shown if shown in choices else ""}
    )


@register.simple_tag(takes_context=True)
def staleness(context: template.Context, job: Job | None = None) -> str:
    """A warning if the pool that is shown does not answer. Put it in a part of the page that is live.

    With a job, the schedds that do not have it are left out.
    """
    name = shown_pool(context)
    daemons = health.stale(name) if name else []
    if job:
        daemons = [daemon for daemon in daemons if daemon.schedd_id in (None, schedd_of_key(job.id))]
    return render_to_string("remote/_stale.html", {"daemons": daemons}) if daemons else ""


@register.filter
def schedd_id(label: str) -> int:
    """The id of the schedd that has job `label`, or 0 for a job of this pool."""
    cluster, proc = map(int, label.split("."))
    return schedd_of_key(job_key(cluster, proc))
