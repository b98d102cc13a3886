"""The `grid` fixture, a pool in this process whose agents run nothing, and the users that tests act as."""

import pytest
from django.db import connection
from msgspec.structs import replace

from benchmarks.hello import first_hello
from caraway import protocol
from caraway.language.submit import parse
from scheduler.config import site_rules
from scheduler.execution.registration import enrol
from scheduler.execution.session import open_all, renew_all
from scheduler.jobs.ads import JobAd
from scheduler.jobs.selection import find_job
from scheduler.maintenance.invariants import violations
from scheduler.models import Job, Run, State, User
from scheduler.negotiation.cycle import run_cycle
from scheduler.operations import actions
from scheduler.operations.config.imports import import_text
from scheduler.policy import periodic, throttles
from scheduler.policy.verdicts import Site
from scheduler.submit import clusters
from tests.support.isolation import rounds

SLEEPER = "executable = /bin/sleep\narguments = 600\n"
LOCKING = 2 if connection.vendor == "postgresql" else 0  # the queries that taking a named lock adds


def _only_result(answers):
    """The result of a batch of one, which is raised if it is an error."""
    answer = answers[0]
    if isinstance(answer, Exception):
        raise answer
    return answer


class FakeAgent:
    """Talks to a real Session, and runs nothing. `runs` holds the specs that it was told to start."""

    def __init__(self, name, cpus, memory_mb, **fields):
        self.machine, self.secret = enrol(name, **fields)
        self.hardware = protocol.Hardware(cpus=cpus, memory_mb=memory_mb, disk_kb=10**9, arch="X86_64")
        self.runs = {}
        self.checks = []
        self.newest_run = 0
        self.session = None
        self.connect()

    def connect(self, **changes):
        """Say Hello as a real agent would at this point, but for the `changes`."""
        hello = replace(
            first_hello(self.hardware, protocol.Accounts(own="root", can_switch=True)),
            runs=list(self.runs),
            just_started=self.session is None,
            pool=self.session.welcome.pool if self.session else "",
            newest_run=self.newest_run,
        )
        self.hello = protocol.decode_hello(protocol.encode(replace(hello, **changes)))
        self.session = _only_result(open_all([(self.secret, self.hello)]))
        self.machine = self.session.machine

    def beat(self):
        """Send a heartbeat."""
        return _only_result(renew_all([(self.session, protocol.Heartbeat(sent=0))]))

    def advertise(self, **capabilities):
        self.hardware.capabilities = capabilities
        self.session.set_capabilities(capabilities)

    def _receive(self, orders):
        orders = orders or protocol.Orders()
        self.runs |= {spec.id: spec for spec in orders.start}
        self.newest_run = max([self.newest_run, *self.runs])
        self.checks += orders.check
        return orders

    def listen(self):
        """Fetch the server's orders, and return them."""
        return self._receive(self.session.orders())

    def report(self, *items):
        """Send these reports, and return the orders that come back."""
        for item in items:
            if isinstance(item, protocol.Ended):
                self.runs.pop(item.run, None)
        return self._receive(self.session.record(protocol.Reports(items=list(items))))

    def obey(self):
        """Start what is new, answer checks and stop what is unwanted, until there is nothing more to do.

        Prefetched runs that still wait for their slots are given back, as a real agent does after a second.
        """
        self.listen()
        for _ in rounds():
            known = Run.objects.open().filter(id__in=self.runs)
            items = [
                protocol.Ended(run=run.id, ending=protocol.Ending.STOPPED)
                if run.stopping or run.is_prefetched
                else protocol.Started(run=run.id)
                for run in known
                if run.stopping or run.started_at is None
            ]
            if not (items or self.checks):
                return
            self.report(*items)
            self.answer_checks()

    def answer_checks(self):
        asked = self.checks
        self.checks = []
        if asked:
            self.report(*(protocol.Progress(run=run, usage=protocol.Usage()) for run in asked))


class Grid:
    """Nothing happens by itself: a test calls `negotiate`, `sweep` and `finish`. A label is "5.0"."""

    def __init__(self, owner, admin):
        self.owner = owner
        self.admin = admin
        self.agents = {}

    def configure(self, text):
        import_text(text, self.admin)

    def join(self, name="node1", cpus=4, memory_mb=8192, **fields):
        self.agents[name] = FakeAgent(name, cpus, memory_mb, **fields)
        return self.agents[name]

    def submit(self, text=f"{SLEEPER}queue", by=None, **options):
        return clusters.submit(by or self.owner, parse(text), **options)

    def negotiate(self):
        """Run a negotiation cycle. The agents follow their orders before and after it."""
        for agent in self.agents.values():
            agent.obey()
        run_cycle()
        for agent in self.agents.values():
            agent.obey()

    def sweep(self):
        """Evaluate periodic policy, and have the agents send the usage that it asks for."""
        throttles.admit_all()
        periodic.sweep(Site.load())
        awaited = Run.objects.open().filter(checked_at__isnull=False).exclude(machine__connection="")
        for name in set(awaited.values_list("machine__name", flat=True)):
            self.agents[name].listen()
            self.agents[name].answer_checks()

    def job(self, label):
        return find_job(label)

    def value(self, label, name):
        return JobAd(find_job(label)).value(name)

    def act(self, action, label, by=None, **details):
        request = actions.Request(actions.Action(action), **details)
        return actions.act_on_job(by or self.owner, request, label)

    def finish(self, label, exit_code=0, signal=None, **details):
        """Have the job's agent report that it has exited."""
        run = find_job(label).run
        agent = self.agents[run.machine.name]
        code = None if signal else exit_code
        ending = {"ending": protocol.Ending.EXITED, "duration": 0, "exit_code": code, "signal": signal}
        agent.report(protocol.Ended(run=run.id, **ending | details))
        agent.obey()


def queue_counted_job_by_job():
    states = list(Job.objects.queue().values_list("state", flat=True))
    return {state.word: states.count(state) for state in State}


def _user(name, **fields):
    return User.objects.create_user(name, password=name, **fields)


@pytest.fixture
def owner(db):
    return _user("ada", unix_account="ada")


@pytest.fixture
def outsider(db):
    return _user("bob")


@pytest.fixture
def operator(db):
    return _user("olga", is_operator=True)


@pytest.fixture
def admin(db):
    return _user("admin", is_superuser=True)


@pytest.fixture
def grid(owner, admin, monkeypatch):
    # Without its timed cache, so that the number of queries does not depend on the clock
    monkeypatch.setattr(site_rules, "_site_has_rules", site_rules._site_has_rules.__wrapped__)
    with connection.cursor() as cursor:  # sequences outlast an earlier test's rows
        for table in (f"scheduler_{name}" for name in ("submission", "upload", "run", "event", "errand")):
            if connection.vendor == "postgresql":
                cursor.execute(f"SELECT setval('{table}_id_seq', 1, false)")
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
    yield Grid(owner, admin)
    assert violations() == []
