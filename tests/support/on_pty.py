"""A command in a terminal, as a person runs it."""

import os
import select
import subprocess
import termios
import time


class OnPty:
    """Use it in a `with`."""

    def __init__(self, *command, env, cwd=None, size=(24, 80)):
        self._master, self._slave = os.openpty()
        self.resize(*size)
        self._first_modes = termios.tcgetattr(self._slave)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        # Tests that are run in the background, or under nohup, would pass on ignored signals
        start = ["env", "--default-signal", "setsid", "--ctty"]
        self.process = subprocess.Popen([*start, *map(str, command)], env=env, cwd=cwd, **streams)
        self.shown = b""
        self._found_to = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def is_as_found(self):
        return termios.tcgetattr(self._slave) == self._first_modes

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def type(self, text):
        os.write(self._master, text.encode())

    def _until(self, check, seconds=60):
        deadline = time.monotonic() + seconds
        while not check():
            assert time.monotonic() < deadline, self.shown[-2000:]
            if select.select([self._master], [], [], 0.02)[0]:
                self.shown += os.read(self._master, 1 << 16)

    def expect(self, text):
        """Wait for the text, after the last that was expected."""
        self._until(lambda: text.encode() in self.shown[self._found_to :])
        self._found_to = self.shown.index(text.encode(), self._found_to) + len(text.encode())

    def wait(self):
        self._until(lambda: self.process.poll() is not None)
        return self.process.returncode
