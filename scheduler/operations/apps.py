"""Starting an app, and finding the apps that a user has started."""

from __future__ import annotations

import io
from dataclasses import dataclass

import msgspec
from django.db.models import Max, Q, QuerySet

from caraway.errors import BadInput, Conflict, NotAllowed, NotFound
from caraway.language.submit import Description, parse
from caraway.language.values import is_true
from caraway.protocol.apps import Listens
from scheduler.config import knobs
from scheduler.execution.apps import NAME, WORK
from scheduler.files import space, spool
from scheduler.jobs.ads import JobAd, overlaid
from scheduler.jobs.ledger import Ledger, with_clusters
from scheduler.jobs.selection import find_job
from scheduler.models import App, AppJob, Cluster, Job, Machine, Upload, User
from scheduler.models.jobs import job_key
from scheduler.negotiation import why
from scheduler.operations.entry import Kind
from scheduler.submit import apps, clusters, uploads
from scheduler.submit.apps import HOME, LATEST, NEW, Choices

ENDED_SHOWN = 10
_NO_HOME_FITS = "No machine that can run it has your home folder, so its files are kept as the job's outputs."


@dataclass(frozen=True)
class Started:
    job: Job
    warnings: list[str]


def offered() -> list[App]:
    """Those that users may start: an admin can turn off each, all that serve pages, or all terminals."""
    settings = knobs()
    return [app for app in App.objects.filter(is_offered=True) if not _way_in(app).refusal(settings)]


def _way_in(app: App) -> Kind:
    return Kind.TERMINAL if app.listens == Listens.NOWHERE else Kind.APP


def find(name: str) -> App:
    for app in App.objects.filter(is_offered=True):
        if app.name == name:
            if refusal := _way_in(app).refusal(knobs()):
                raise refusal
            return app
    raise NotFound(f"This pool offers no app named {name[:40]!r}.")


def home_domains(user: User) -> list[str]:
    """The file systems that have the user's home: those of the access points, if jobs run on them too."""
    if not user.unix_account:
        return []
    machines = Machine.objects.exclude_removed()
    names = machines.filter(is_access_point=True).values_list("file_system_domain", "name")
    domains = {domain or name for domain, name in names}
    sharing = Q(file_system_domain__in=domains) | Q(file_system_domain="", name__in=domains)
    return sorted(domains) if domains and machines.filter(sharing, slots__retired=False).exists() else []


def usual_choices(user: User, offered_apps: list[App]) -> list[Choices]:
    """For each app, what the user chose last time, or else its defaults."""
    own = AppJob.objects.filter(owner=user)
    latest = own.filter(job_id__in=own.values("app").annotate(last=Max("job_id")).values("last"))
    remembered = dict(latest.values_list("app", "choices"))
    has_home = bool(home_domains(user))
    found = []
    for app in offered_apps:
        memory = f"{app.memory_mb} MB" if app.memory_mb % 1024 else f"{app.memory_mb // 1024} GB"
        defaults = {"cpus": app.cpus, "memory": memory, "gpus": app.gpus, "image": app.image}
        fields = defaults | {"folder": HOME} | remembered.get(app.name, {})
        # Whoever worked in a job's folder is to carry on from the files that it left
        folder = HOME if fields["folder"] == HOME and has_home else LATEST
        found.append(msgspec.convert(fields | {"folder": folder}, Choices))
    return found


def _jobs(user: User, **filters: str) -> QuerySet[Job]:
    keys = AppJob.objects.filter(owner=user, **filters).values("job_id")
    return Job.objects.filter(id__in=keys).order_by("-id")


def jobs_of(user: User) -> list[Job]:
    """The user's apps that have yet to end, and then the last few that have. Each part is newest first."""
    jobs = _jobs(user)
    return with_clusters([*jobs.filter(left_at=None), *jobs.exclude(left_at=None)[:ENDED_SHOWN]])


def runs_in_home(job: Job) -> bool:
    return is_true(JobAd(job).value("AppRunsInHome"))


def has_files(job: Job) -> bool:
    """Whether the job has ended, and the spool has files that it left."""
    return job.left_at is not None and job.run_id is None and (spool.outputs_folder(job) / "files").is_dir()


def start(user: User, app: App, choices: Choices, idempotency_key: str = "", digest: str = "") -> Started:
    """Queue the app's job, and remember the choices."""
    if earlier := clusters.earlier_receipt(user, idempotency_key, digest):
        job = find_job(f"{earlier.cluster.id}.0")
        if JobAd(job).text(NAME) != app.name:
            raise Conflict(f"This Idempotency-Key was used for job {job.label}. Send a new key.")
        return Started(job, [])

    def remember(ledger: Ledger, cluster: Cluster) -> None:
        AppJob.objects.filter(owner=user, app=app.name).exclude(job_id__in=_jobs(user).values("id")).delete()
        stored = msgspec.to_builtins(choices)
        AppJob.objects.create(job_id=job_key(cluster.id, 0), owner=user, app=app.name, choices=stored)

    upload = uploads.begin(user) if choices.packages else None
    try:
        if upload:
            name, text = apps.environment_file(app, choices.packages)
            data = text.encode(errors="replace")
            uploads.add(upload, name, io.BytesIO(data), len(data))
        domains = _domains_for(user, app, choices, upload)
        source = None if domains else _source_of_files(user, app, choices.folder)
        if source:
            upload = upload or uploads.begin(user)
            uploads.link_folder(upload, spool.outputs_folder(source) / "files", WORK)
        text = apps.submit_text(app, choices, domains, has_files=source is not None)
        receipt = clusters.submit(
            user,
            _description(text, upload),
            name=app.title,
            uploaded=_uploaded(upload),
            source=text,
            on_publish=clusters.in_turn(uploads.attaching(upload) if upload else None, remember),
            idempotency_key=idempotency_key,
            request_digest=digest,
            reason=f"From the files of job {source.label}" if source else "",
        )
    except BadInput as error:  # the user has not seen the submit file, so a line number would not help
        raise BadInput(error.cause) from None
    finally:
        if upload:
            uploads.discard(upload)
    warnings = [_NO_HOME_FITS] if choices.folder == HOME and not domains else []
    warnings += [] if domains else space.warnings_for(user.id)
    return Started(find_job(f"{receipt.cluster.id}.0"), warnings + receipt.warnings)


def _uploaded(upload: Upload | None) -> dict[str, int]:
    return uploads.names(upload) if upload else {}


def _description(text: str, upload: Upload | None) -> Description:
    return uploads.informed_by(upload, parse(text, uploaded=_uploaded(upload)))


def _domains_for(user: User, app: App, choices: Choices, upload: Upload | None) -> list[str]:
    """Where the job is to run in its owner's home. Empty if it is not to, or only other machines suit it."""
    if choices.folder != HOME:
        return []
    domains = home_domains(user)
    if not domains:
        raise BadInput("No machine shares your home folder. Start it in a new folder.")

    def can_run(on: list[str]) -> bool:
        description = _description(apps.submit_text(app, choices, on, has_files=False), upload)
        expansion, _ = clusters.preview(user, description, uploaded=_uploaded(upload))
        _, machines = why.preview(overlaid(expansion.cluster_ad, next(expansion.jobs)), user)
        return bool(machines)

    return domains if can_run(domains) or not can_run([]) else []


def _source_of_files(user: User, app: App, folder: str) -> Job | None:
    if folder == NEW:
        return None
    if folder in (LATEST, HOME):
        return _latest_with_files(user, app)
    job = find_job(folder)
    if job.owner_id != user.id:
        raise NotAllowed(f"Job {job.label} is not yours, so an app cannot start from its files.")
    if not has_files(job):
        raise Conflict(f"Job {job.label} has yet to end, or the spool has no files of it.")
    return job


def _latest_with_files(user: User, app: App) -> Job | None:
    for job in _jobs(user, app=app.name).select_related("run"):
        if job.run and job.run.stopping and not runs_in_home(job):
            raise Conflict(f"Job {job.label} is still saving its files. Start the app when it has ended.")
        if has_files(job):
            return job
    return None
