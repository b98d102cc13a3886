"""The admin site's pages, grouped by task. A model that is not listed here is among the raw records."""

from __future__ import annotations

from dataclasses import dataclass

from django.urls import reverse

from scheduler.config.catalogue import Section


@dataclass(frozen=True)
class Entry:
    label: str
    about: str
    view: str
    args: tuple[str, ...] = ()
    add_view: str = ""

    @property
    def url(self) -> str:
        return reverse(self.view, args=self.args)


@dataclass(frozen=True)
class Task:
    name: str
    icon: str
    entries: list[Entry]


def _table(label: str, model: str, about: str, *, adds: bool = True) -> Entry:
    views = f"admin:scheduler_{model}"
    return Entry(label, about, f"{views}_changelist", add_view=f"{views}_add" if adds else "")


def _settings(label: str, section: Section, about: str) -> Entry:
    return Entry(label, about, "admin:settings", (section.lower(),))


# fmt: off
TASKS = [
    Task("People", "users", [
        _table("Users", "user", "Invitations, roles, passwords and Unix accounts"),
        _table("Tokens", "token", "What scripts and agents sign in with"),
    ]),
    Task("Machines", "server", [
        _table("Machines", "machine", "Each one's tags, file system and tokens"),
        _table("Machine tags", "machinetag", "Attributes and policy for many at once"),
        _settings("Machine settings", Section.MACHINES, "Cores, memory and slots, for all of them"),
        _table("Apps", "app", "JupyterLab and the rest of the Interactive page"),
    ]),
    Task("Fair share", "scale", [
        _table("Accounting groups", "accountinggroup", "Quotas that divide the pool"),
        _table("User priorities", "userpriority", "One person's factor, floor and ceiling"),
        _table("Concurrency limits", "concurrencylimit", "Licences and other pool-wide caps"),
        _settings("Negotiation settings", Section.NEGOTIATION, "Matching, surplus and preemption"),
    ]),
    Task("Rules", "shield-check", [
        _table("Site rules", "siterule", "Hold, release, remove or refuse anyone's jobs"),
        _settings("Job settings", Section.JOBS, "Defaults and limits for every job"),
    ]),
    Task("Other pools", "network", [
        _table("HTCondor pools", "attachedpool", "Watch another pool, and send jobs to it"),
        _table("HTCondor owners", "poolowner", "Who each of its owners is here"),
    ]),
    Task("Configuration", "settings", [
        _settings("Pool settings", Section.POOL, "Storage, retention and allowed hosts"),
        _table("All that is set", "setting", "Every knob, with your own macros"),
        _table("Configuration changes", "configurationchange", "Who changed what, and when", adds=False),
        _table("Configuration snapshots", "configurationsnapshot", "Named copies to go back to"),
        Entry("Import and export", "A file in HTCondor's syntax", "admin:import"),
        Entry("Take over", "After restoring from a backup", "admin:take-over"),
    ]),
]
# fmt: on
RECORDS = Entry("Raw records", "Every other table, read-only, for tracing a fault", "admin:records")


def locate(path: str) -> tuple[Task | None, Entry]:
    """The task and the entry that the page at this path comes under."""
    for task in TASKS:
        for entry in task.entries:
            if path.startswith(entry.url):
                return task, entry
    return None, RECORDS
