"""Converts between byte offsets and the lines and columns that people see."""

import codecs
from bisect import bisect_left
from contextlib import suppress
from threading import Lock, Thread, main_thread
from typing import NamedTuple

from msgspec import Struct

from tracelint.source.buffer import Buffer

_CHUNK = 1 << 19
_EXCERPT_BYTES = 480


class Span(NamedTuple):
    """Byte offsets into a source's text; the end is exclusive."""

    start: int
    end: int

    def touches(self, offset: int) -> bool:
        """Whether a cursor at `offset` is inside the span or at either edge."""
        return self.start <= offset <= self.end


NOWHERE = Span(0, 0)
"""The place of whatever has none, as in a binary file: 1:1, with nothing to quote."""


class Location(Struct, frozen=True):
    """A place in the file as the user has it: from 1, in code points, the end exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Excerpt(Struct, frozen=True):
    """A bounded piece of one line, split around the place that it shows."""

    before: str
    marked: str
    after: str
    starts_line: bool
    ends_line: bool


def _text(data: bytes) -> str:
    """One character for each code point, and one for each invalid byte."""
    return data.decode("utf-8", "surrogateescape")


def _shown(data: bytes) -> str:
    return "".join("\ufffd" if "\udc80" <= c <= "\udcff" else c for c in _text(data))


class LineIndex:
    """Lines and columns of a buffer, indexed a chunk at a time and only as far as is asked.

    A line ends at LF. A lone CR ends one only in a file that has no LF near its start: in logs
    it is a progress bar redrawing itself.
    """

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        head = buffer.read(0, 1 << 16)
        self.newline = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
        self._offsets = [0]
        self._places = [(1, 1)]
        self._extending = Lock()

    def index_ahead(self) -> None:
        """Goes through a plain file in a thread. Reading and counting leave Python to the rest."""

        def index_all() -> None:
            with suppress(OSError):  # Whoever asks for that part meets the error again.
                while main_thread().is_alive() and self._extend():
                    pass

        if self._buffer.can_be_shared():
            Thread(target=index_all).start()

    def place(self, offset: int) -> tuple[int, int]:
        while self._offsets[-1] + _CHUNK < offset and self._extend():
            pass
        mark = max(0, bisect_left(self._offsets, offset) - 1)
        return self._advance(self._places[mark], self._buffer.read(self._offsets[mark], offset))

    def offset(self, line: int, column: int) -> int:
        """The inverse of `place`. A column past the end of its line means that end."""
        while self._places[-1] < (line, column) and self._extend():
            pass
        mark = max(0, bisect_left(self._places, (line, column)) - 1)
        at_line, at_column = self._places[mark]
        data = self._buffer.read(self._offsets[mark], self._offsets[mark] + _CHUNK)
        rest = data.split(self.newline, line - at_line)[-1] if line > at_line else data
        wanted = column - (at_column if line == at_line else 1)
        inside = _text(rest.partition(self.newline)[0])[: max(0, wanted)]
        skipped = len(data) - len(rest) + len(inside.encode("utf-8", "surrogateescape"))
        return self._offsets[mark] + skipped

    def excerpt(self, span: Span) -> Excerpt:
        if span == NOWHERE:
            return Excerpt("", "", "", starts_line=True, ends_line=True)
        start = max(0, span.start - _EXCERPT_BYTES)
        _, broke_before, before = self._buffer.read(start, span.start).rpartition(self.newline)
        ahead = self._buffer.read(span.start, span.start + 2 * _EXCERPT_BYTES)
        rest, broke_after, _ = ahead.partition(self.newline)
        rest = rest.rstrip(b"\r")
        length = span.end - span.start
        return Excerpt(
            _shown(before),
            _shown(rest[:length]),
            _shown(rest[length:]),
            starts_line=bool(broke_before) or start == 0,
            ends_line=bool(broke_after) or len(ahead) < 2 * _EXCERPT_BYTES,
        )

    def _extend(self) -> bool:
        with self._extending:
            data = self._buffer.read(self._offsets[-1], self._offsets[-1] + _CHUNK)
            if len(data) < _CHUNK:
                return False
            # Leave a character that the chunk cuts in two to the next chunk.
            tail = data[-3:]
            data = data[: len(data) - 3 + codecs.utf_8_decode(tail, "surrogateescape", False)[1]]
            self._places.append(self._advance(self._places[-1], data))
            self._offsets.append(self._offsets[-1] + len(data))
            return True

    def _advance(self, place: tuple[int, int], data: bytes) -> tuple[int, int]:
        import numpy as np

        last_break = data.rfind(self.newline)
        rest = data[last_break + 1 :]
        width = len(rest) if rest.isascii() else len(_text(rest))
        if last_break < 0:
            return place[0], place[1] + width
        # Several times faster than bytes.count.
        breaks = np.count_nonzero(np.frombuffer(data, np.uint8) == self.newline[0])
        return place[0] + int(breaks), 1 + width
