"""An agent and a stand-in for its server. Two things that happen while it is frozen reach it at once."""

import getpass
import queue
import select
import signal
import socket
import threading
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from websockets.sync.server import serve

from benchmarks.pools import until
from benchmarks.pools.caraway import CARAWAY
from benchmarks.pools.pool import clean_environment
from benchmarks.pools.process import Process
from caraway import protocol

WELCOME = protocol.encode(
    protocol.Welcome(name="second", lease_seconds=600, heartbeat_seconds=200, given_up=[], pool="ours")
)


class Site:
    def __init__(self, folder, closing):
        self.callers, over = queue.Queue(), threading.Event()

        def hold(connection):
            self.callers.put(connection)
            over.wait()

        def stall(connection, request):
            if self.stalls:
                self.stalls -= 1
                over.wait()
            if not self.statuses:
                return None
            response = connection.respond(self.statuses.pop(), "This is a proxy.")
            response.headers["Location"] = self.elsewhere
            return response

        self.stalls, self.statuses, self.elsewhere = 0, [], ""
        server = closing.enter_context(serve(hold, "127.0.0.1", 0, process_request=stall))
        closing.callback(over.set)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        command = [CARAWAY, "agent", "--url", url, "--token", "any", "--home", folder / "agent"]
        self.agent = Process(
            [*command, "--scratch", folder, "--allow-root"], clean_environment(), folder / "log"
        )
        closing.callback(self.agent.close)  # its supervisor would wait for the next agent
        closing.callback(self.agent.kill)

    def hello(self):
        connection = self.callers.get(timeout=30)
        self.last_hello = protocol.decode_from_agent(connection.recv(30))
        assert isinstance(self.last_hello, protocol.Hello)
        return connection

    def busy(self):
        """A connection on which the agent has started run 7, and that run's process."""
        connection = self.joined()
        spec = protocol.RunSpec(
            id=7, job="1.0", account=getpass.getuser(), executable="/bin/sleep", arguments=["600"]
        )
        connection.send(protocol.encode(protocol.Orders(start=[spec])))
        assert isinstance(protocol.decode_from_agent(connection.recv(30)).items[0], protocol.Started)
        family = psutil.Process(self.agent.pid).children(recursive=True)
        return connection, next(each for each in family if each.name() == "sleep")

    def joined(self):
        connection = self.hello()
        connection.send(WELCOME)
        send_entries(connection)
        assert isinstance(protocol.decode_from_agent(connection.recv(30)), protocol.LogWritten)
        return connection

    @contextmanager
    def frozen(self):
        process = psutil.Process(self.agent.pid)
        until(lambda: process.status() == psutil.STATUS_SLEEPING)
        process.suspend()
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield process
        process.resume()


@pytest.fixture
def site(reachable_folder):
    with ExitStack() as closing:
        yield Site(reachable_folder, closing)


def drop(connection):
    connection.socket.shutdown(socket.SHUT_RDWR)


def refuse(connection):
    connection.send(protocol.encode(protocol.Refused(reason="its lease has ended", retry=True)))


def send_entries(connection):
    connection.send(protocol.encode(protocol.LogEntries(entries=[])))


def test_it_obeys_sigterm_that_comes_with_its_welcome(site):
    connection = site.hello()
    with site.frozen() as agent:
        connection.send(WELCOME)
        agent.send_signal(signal.SIGTERM)
    until(lambda: not site.agent.alive, 20)


@pytest.mark.parametrize("event", [drop, refuse, send_entries])
def test_it_obeys_sigterm_that_comes_with_news(site, event):
    connection = site.joined()
    with site.frozen() as agent:
        event(connection)
        agent.send_signal(signal.SIGTERM)
    until(lambda: not site.agent.alive, 20)


@pytest.mark.parametrize("ending", [drop, refuse])
def test_it_calls_again_if_log_entries_come_with_the_connections_end(site, ending):
    connection = site.joined()
    with site.frozen():
        send_entries(connection)
        ending(connection)
    site.joined()


def test_it_calls_again_if_a_call_after_a_lost_connection_gets_no_answer(site):
    connection = site.joined()
    site.stalls = 1
    drop(connection)
    site.joined()
    assert site.stalls == 0


def test_its_jobs_outlast_every_refusal_but_that_of_a_revoked_token(site):
    connection, job = site.busy()
    with socket.create_server(("127.0.0.1", 0)) as other:
        site.elsewhere = f"ws://127.0.0.1:{other.getsockname()[1]}/agent"
        site.statuses = [301, 307, 401, 403, 404]
        connection.send(protocol.encode(protocol.Refused(reason="its token is unknown")))
        site.hello().send(protocol.encode(protocol.Refused(reason="it speaks protocol 1")))
        site.hello().send("<html>")
        connection = site.hello()
        assert select.select([other], [], [], 0)[0] == []
    assert (site.last_hello.runs, site.last_hello.pool, job.is_running()) == ([7], "ours", True)
    assert "follows no redirect" in site.agent.output()

    connection.send(WELCOME)
    connection.send(protocol.encode(protocol.Refused(reason="its token was revoked", revoked=True)))
    until(lambda: not site.agent.alive and not job.is_running())


def test_a_refusal_ends_it_only_if_its_token_has_never_been_taken(site):
    unknown = protocol.encode(protocol.Refused(reason="its token is unknown"))
    site.hello().send(unknown)
    until(lambda: not site.agent.alive)
    assert "caraway agent: The server refused this machine: its token is unknown" in site.agent.output()

    site.agent.start()
    site.joined()
    site.agent.kill()
    site.agent.start()
    site.hello().send(unknown)
    site.joined()


def test_it_reads_a_nodes_file_afresh_if_its_answer_was_lost_with_the_connection(site, reachable_folder):
    request = protocol.ResolveSubmit(file="node.sub", directory=str(reachable_folder))
    agent_requests = protocol.AgentRequests(
        new=[protocol.AgentRequest(id=7, account=getpass.getuser(), request=request)], open=[7]
    )
    for word in ("before", "afterwards"):
        (reachable_folder / "node.sub").write_text(f"executable = /bin/echo\narguments = {word}\nqueue")
        connection = site.joined()
        connection.send(protocol.encode(agent_requests))
        answer = protocol.decode_from_agent(connection.recv(30))
        assert (answer.agent_request, word in answer.text) == (7, True)
        drop(connection)
