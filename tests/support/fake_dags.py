"""The `flow` fixture: a DAG on the fake pool, whose access point reads real files and runs no script."""

import json
from pathlib import Path

import msgspec
import pytest

from caraway import protocol
from caraway.errors import CarawayError
from caraway.language.dag.local import gather
from caraway.language.dag.workflow import Options
from caraway.language.submit import LocalSide, parse
from caraway.language.text_files import read_text
from scheduler.dags import engine, submission
from scheduler.dags.attempts import outcome_of
from scheduler.files import agent_requests
from scheduler.jobs.ads import JobAd
from scheduler.jobs.ledger import with_clusters
from scheduler.maintenance.invariants import violations
from scheduler.models import AgentRequest, Dag, Job, State
from tests.support.isolation import rounds

STEP = "executable = /bin/true\ntransfer_executable = false\narguments = $(JOB) $(note)\n"


class Flow:
    def __init__(self, grid, folder):
        self.grid = grid
        self.folder = folder
        self.machine = grid.join(cpus=16, is_access_point=True).machine
        self.write("step.sub", f"{STEP}queue")
        self.write("three.sub", f"{STEP}queue 3")

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def accept(self, text=None, **options):
        if text:
            self.write("flow.dag", text)
        options = Options(**options)
        sources, _ = gather(["flow.dag"], str(self.folder), options)
        location = submission.DagLocation(self.machine, str(self.folder))
        return self.follow(submission.accept(self.grid.owner, sources, options, location))

    def follow(self, receipt):
        """Make this the DAG that the other methods are about."""
        self.submission = receipt.submission
        self.controller = f"{receipt.cluster.id}.0"
        self.dag_id = Dag.objects.get(controller=receipt.cluster).id
        return receipt

    def submit(self, text=None, **options):
        self.accept(text, **options)
        self.settle()

    def answer(self, request):
        """What the access point's agent would answer."""
        try:
            match request:
                case protocol.WriteFile(path=path, text=text):
                    with Path(path).open("a" if request.append else "w") as file:
                        file.write(text)
                    return protocol.Answer()
                case protocol.ReadDag():
                    options = Options(use_dag_dir=request.use_dag_dir, config=request.config)
                    sources, _ = gather(request.files, request.directory, options, request.rescue)
                    return protocol.Answer(text=msgspec.json.encode(sources).decode())
            text = request.text or read_text(request.file, request.directory)
            local = LocalSide(request.directory, request.environment)
            description = parse(
                text, local=local, file=request.file, before=request.before, append=request.append
            )
            return protocol.Answer(text=json.dumps(description.to_json()))
        except (CarawayError, OSError) as error:
            return protocol.Answer(error=str(error))

    def _open_agent_requests(self, scripts):
        unanswered = AgentRequest.objects.filter(answer__isnull=True).order_by("id")
        found = [
            (agent_request, msgspec.convert(agent_request.request, protocol.Request))
            for agent_request in unanswered
        ]
        return [pair for pair in found if isinstance(pair[1], protocol.RunScript) == scripts]

    def run_agent_requests(self):
        for agent_request, request in self._open_agent_requests(scripts=False):
            agent_requests.record_answer(agent_request, self.answer(request))

    def settle(self):
        """Run the pool until nothing more happens without a job or a script ending."""
        for _ in rounds():
            self.run_agent_requests()
            self.grid.negotiate()
            if not engine.has_work():
                break
            engine.advance()
        assert not Dag.objects.filter(postponed_until__gt=0).exists()
        assert violations() == []

    def scripts(self):
        return [" ".join(request.command[1:]) for _, request in self._open_agent_requests(scripts=True)]

    def end_script(self, arguments, code=0, **answer):
        agent_request, _ = self._open_agent_requests(scripts=True)[self.scripts().index(arguments)]
        agent_requests.record_answer(agent_request, protocol.Answer(exit_code=code, **answer))
        self.settle()

    def jobs(self):
        """Each node job so far, with its node's name."""
        found = with_clusters(Job.objects.filter(submission=self.submission).order_by("id"))
        return [(name, job) for job in found if (name := JobAd(job).text("DAGNodeName"))]

    def submitted(self):
        return [name for name, _ in self.jobs()]

    def running(self):
        return [name for name, job in self.jobs() if job.state == State.RUNNING]

    def label(self, name):
        return next(job.label for its, job in self.jobs() if its == name and job.state == State.RUNNING)

    def finish(self, name, code=0, **details):
        self.grid.finish(self.label(name), code, **details)
        self.settle()

    def act(self, action, label=None, **details):
        self.grid.act(action, label or self.controller, **details)
        self.settle()

    def values(self, names):
        return [self.grid.value(self.controller, name) for name in names.split()]

    @property
    def dag(self):
        return Dag.objects.get(id=self.dag_id)

    def states(self):
        return dict(self.dag.nodes.exclude(kind="join").values_list("name", "state"))

    def reason(self, name):
        return outcome_of(self.dag.nodes.get(name=name)).reason


@pytest.fixture
def flow(grid, tmp_path):
    return Flow(grid, tmp_path)
