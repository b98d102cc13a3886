"""The end of a session's output, in a ring of fixed size.

The ring is a file in memory, which the supervisor holds open too, so the next agent finds it as it was.
"""

import os
import struct

LEAST_BYTES = 1 << 20
_COUNTS = struct.Struct("QQ")  # at the file's start: the bytes of output so far, and of input


class Scrollback:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.capacity = os.fstat(descriptor).st_size - _COUNTS.size
        counts: tuple[int, int] = _COUNTS.unpack(os.pread(descriptor, _COUNTS.size, 0))
        self.end, self.input_taken = counts

    @classmethod
    def make(cls, window: int = 0) -> "Scrollback":
        """One that holds all that a client may have yet to see. It takes memory only as it fills."""
        descriptor = os.memfd_create("scrollback")
        os.fchmod(descriptor, 0)  # or any job could have the agent open it for it, as /proc/self/fd/N
        os.ftruncate(descriptor, _COUNTS.size + max(window, LEAST_BYTES))
        return cls(descriptor)

    @property
    def start(self) -> int:
        return max(self.end - self.capacity, 0)

    def append(self, data: bytes) -> None:
        at = self.end % self.capacity
        os.pwrite(self.descriptor, data[: self.capacity - at], _COUNTS.size + at)
        if wrapped := data[self.capacity - at :]:
            os.pwrite(self.descriptor, wrapped, _COUNTS.size)
        self.end += len(data)
        self._save_counts()

    def count_input(self, size: int) -> None:
        self.input_taken += size
        self._save_counts()

    def _save_counts(self) -> None:
        os.pwrite(self.descriptor, _COUNTS.pack(self.end, self.input_taken), 0)

    def read(self, offset: int, most: int) -> bytes:
        """Some of the output from an offset that is still kept."""
        at = offset % self.capacity
        return os.pread(self.descriptor, min(most, self.end - offset, self.capacity - at), _COUNTS.size + at)

    def close(self) -> None:
        os.close(self.descriptor)
