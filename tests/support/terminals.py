"""A client of a terminal session, joined straight to a RealMachine's agent."""

import asyncio
import secrets

import msgspec

from caraway.errors import CarawayError
from caraway.protocol.multiplexing import Stream
from caraway.protocol.streams import TerminalRequest
from caraway.protocol.terminals import MOST_DATA, OFFSET, OFFSETS, Kind, TerminalExit, pack


class Terminal:
    """With a command it has pipes, and without one a pty. `fields` are those of TerminalRequest."""

    def __init__(self, machine, job, command="", acknowledges=True, **fields):
        self.machine, self.acknowledges = machine, acknowledges
        defaults = {"session": secrets.token_hex(8), "has_pty": not command, "window": 1 << 18}
        self.request = TerminalRequest(run=job.id, command=command, **defaults | fields)
        self.output, self.errors, self.notices = bytearray(), bytearray(), []
        self.offset = self.input_taken = 0
        self.exit = self.error = None
        machine.call(self._connect)

    def _connect(self):
        self._stream = Stream(1, lambda frame: agents.receive(frame))
        agents = Stream(1, self._stream.receive)
        self._tasks = [asyncio.create_task(self._serve(agents)), asyncio.create_task(self._read())]

    async def _serve(self, stream):
        try:
            await self.machine.agent.runs.terminals.serve(self.request, stream)
        except CarawayError as error:
            self.error = error
        stream.close()

    async def _read(self):
        while message := await self._stream.read():
            kind, body = message[0], message[1:]
            if kind == Kind.POSITION:
                self.offset, self.input_taken, _ = OFFSETS.unpack(body)
            elif kind == Kind.EXIT:
                self.exit = msgspec.json.decode(body, type=TerminalExit)
            elif kind == Kind.NOTICE:
                self.notices.append(body.decode())
            else:
                (self.output if kind == Kind.OUTPUT else self.errors).extend(body)
                self.offset += len(body)
                if self.acknowledges and not self._stream.is_closed:
                    await self._stream.write(pack(Kind.SEEN, OFFSET.pack(self.offset)))

    def send(self, kind, body=b""):
        sending = self.machine.call(asyncio.create_task, self._stream.write(pack(kind, body)))
        self.machine.until(sending.done)
        sending.result()

    def type(self, data):
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data), MOST_DATA):
            self.send(Kind.INPUT, data[start : start + MOST_DATA])

    def expect(self, text):
        self.machine.until(lambda: text.encode() in self.output or self.exit or self.error)
        assert text.encode() in self.output, (self.exit, self.error, self.output[-2000:], self.errors)

    def wait(self):
        """Its TerminalExit. Raises the agent's refusal."""
        self.machine.until(lambda: self.exit or self.error)
        if self.error:
            raise self.error
        return self.exit

    def result(self):
        """What it prints. It must succeed."""
        assert self.wait().code == 0, (self.exit, self.output, self.errors)
        return self.output.decode()

    def drop(self):
        """Lose the connection."""
        for task in self._tasks:
            self.machine.call(task.cancel)
        self.machine.until(lambda: all(task.done() for task in self._tasks))

    def again(self, job, **fields):
        """A new connection to the same session."""
        defaults = {"session": self.request.session, "must_exist": True, "offset": self.offset}
        return Terminal(self.machine, job, **defaults | fields)
