"""Bytes that can be read at any offset without holding a large file in memory."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tracelint.source import limits
from tracelint.source.errors import Unreadable

_SPOOL_IN_MEMORY = 8 << 20


class Buffer(ABC):
    @abstractmethod
    def read(self, start: int, stop: int) -> bytes:
        """The bytes from `start` to `stop`; fewer only at the end."""

    @abstractmethod
    def size(self) -> int:
        """The length. A stream is read to its end to learn it."""

    def on_disk(self) -> "Buffer | None":
        """The file behind what has been read so far, which a forked process can share."""
        return None

    def can_be_shared(self) -> bool:
        """Whether two threads may read it at once."""
        return False

    def path(self) -> Path | None:
        """The file that holds just these bytes, for a library that opens its input itself."""
        return None

    def chunks(self, start: int = 0, size: int = 1 << 20) -> Iterator[bytes]:
        while chunk := self.read(start, start + size):
            yield chunk
            start += len(chunk)


class MemoryBuffer(Buffer):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def read(self, start: int, stop: int) -> bytes:
        return self._data[start:stop]

    def size(self) -> int:
        return len(self._data)


class FileBuffer(Buffer):
    """A regular file, which it closes when dropped. Not mmap: mapped pages count as memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)

    def read(self, start: int, stop: int) -> bytes:
        length = max(0, min(stop, self.size()) - start)
        if hasattr(os, "pread"):  # Forked decoders share the file's position, so leave it alone.
            data: bytes = os.pread(self.file.fileno(), length, start)
            return data
        self.file.seek(start)
        return self.file.read(length)

    def size(self) -> int:
        return self.status().st_size

    def status(self) -> os.stat_result:
        return os.fstat(self.file.fileno())

    def on_disk(self) -> Buffer:
        return self

    def can_be_shared(self) -> bool:
        return hasattr(os, "pread")

    def path(self) -> Path | None:
        return Path(self.file.name).resolve()


class SpoolBuffer(Buffer):
    """A stream, pulled only as far as it is read, and kept in a temporary file once large."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._memory = bytearray()
        self._spilled: FileBuffer | None = None
        self._length = 0

    def read(self, start: int, stop: int) -> bytes:
        self._pull(stop)
        if self._spilled:
            return self._spilled.read(start, stop)
        return bytes(self._memory[start:stop])

    def size(self) -> int:
        self._pull(limits.MAX_BYTES + 1)
        return self._length

    def on_disk(self) -> Buffer | None:
        return self._spilled

    def _pull(self, stop: int) -> None:
        while self._length < stop and (chunk := next(self._chunks, None)) is not None:
            self._length += len(chunk)
            if self._length > limits.MAX_BYTES:
                raise limits.too_large()
            if self._length <= _SPOOL_IN_MEMORY:
                self._memory += chunk
            else:
                self._spill(chunk)

    def _spill(self, chunk: bytes) -> None:
        import tempfile

        try:
            if self._spilled is None:
                self._spilled = FileBuffer(tempfile.TemporaryFile())  # noqa: SIM115
                chunk, self._memory = bytes(self._memory) + chunk, bytearray()
            self._spilled.file.seek(0, os.SEEK_END)
            self._spilled.file.write(chunk)
            self._spilled.file.flush()
        except OSError as problem:
            raise Unreadable(
                f"cannot be unpacked into the temporary folder ({problem.strerror}); "
                "set TMPDIR to a folder with room."
            ) from problem
