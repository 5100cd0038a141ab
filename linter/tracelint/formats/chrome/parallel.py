"""Decodes one large event array on several cores.

Each stretch starts at a guessed event boundary. What was read of it is kept only if the one before
ends exactly there, so the result is always that of reading from the start.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from tracelint.formats.chrome.blocks import DENSE_FAULT_BYTES, EVENT_START, Scan, Scanner
from tracelint.pool import CAN_FORK, NoWorkers, Pool, WorkerDied, worker_pool
from tracelint.source.buffer import Buffer, FileBuffer
from tracelint.source.errors import TracelintError, Unreadable

STRETCH_BYTES = 6 << 20
LEAST_BYTES = (24 if CAN_FORK else 128) << 20
"""Below this, starting workers costs more than it saves."""
# More would add memory faster than speed, since one process joins their columns.
_MOST_CORES = 4
_GUESS = re.compile(rb'\}\s*,\s*(?=\{\s*"(?:ph|name|cat|pid|ts|args)")')

NewScanner = Callable[[Buffer, Scan], Scanner]
_text: Buffer | None = None


class _MustWait(Exception):
    """A stretch cannot be read ahead of its turn."""


class _InflatedSoFar(Buffer):
    """What a worker may read of a file that its parent may still be adding to."""

    def __init__(self, text: Buffer, length: int, complete: bool) -> None:
        self._text, self._length, self._complete = text, length, complete

    def read(self, start: int, stop: int) -> bytes:
        if stop > self._length and not self._complete:
            raise _MustWait
        return self._text.read(start, stop)

    def size(self) -> int:
        return self._length


def scan_array(
    text: Buffer, start: int, scanner: NewScanner, jobs: int, report: Callable[[int], None] | None
) -> Scan:
    scan = Scan(start)
    if jobs > 1 and _has_byte(text, start + LEAST_BYTES) and (prepare := _sharing(text)):
        workers = worker_pool(min(jobs, _MOST_CORES) - 1, prepare)
        with suppress(NoWorkers), workers as pool:
            for stretch in _in_order(pool, text, start, scanner):
                if (part := stretch.result()) and part.start == scan.position:
                    scan.extend(part)
                else:
                    scanner(text, scan).run(stretch.stop)
                if report:
                    report(scan.position)
                if scan.ending:
                    break
    return scanner(text, scan).run(report=report)


def _has_byte(text: Buffer, offset: int) -> bool:
    return bool(text.read(offset, offset + 1))


def _sharing(text: Buffer) -> Callable[[], None] | None:
    """How a worker gets at the text. One that is not forked needs a file with a name."""
    if CAN_FORK:
        file = text.on_disk()
        return partial(_adopt, file) if file else None
    if isinstance(text, FileBuffer) and (path := text.path()):
        return partial(_reopen, path, text.status())
    return None


def _adopt(file: Buffer) -> None:
    global _text
    _text = file


def _reopen(path: Path, status: os.stat_result) -> None:
    with suppress(OSError):
        file = FileBuffer(path.open("rb"))
        if os.path.samestat(status, file.status()):
            _adopt(file)


class _Stretch:
    """A stretch is read by a worker, unless this process has time for it first."""

    def __init__(self, pool: Pool, text: Buffer, scanner: NewScanner, start: int) -> None:
        near = start + STRETCH_BYTES
        guess = _GUESS.search(text.read(near, near + (1 << 16)))
        length = near + STRETCH_BYTES
        complete = not _has_byte(text, length)
        self.stop = near + guess.end() if guess else None if complete else near
        self._may_be_events = bool(EVENT_START.match(text.read(start, start + 64)))
        self._read = partial(_scan_stretch, scanner, start, self.stop, length, complete)
        self._pending = pool.submit(_in_worker, self._read)
        self._part: Scan | None = None

    def is_read(self) -> bool:
        return self._pending.done()

    def take_over(self, text: Buffer) -> None:
        """Reads it here. Text past the array's end is slow, and only a worker can be killed."""
        if self._may_be_events and not self.is_read() and self._pending.cancel():
            self._part = self._read(text, gives_up=True)

    def result(self) -> Scan | None:
        try:
            return self._part if self._pending.cancelled() else self._pending.result()
        except WorkerDied as death:
            raise Unreadable(f"was not read: a process decoding it {death}.") from death


def _in_order(pool: Pool, text: Buffer, start: int, scanner: NewScanner) -> Iterator[_Stretch]:
    """The stretches, with the workers kept some ahead. Later ones are read here, while waiting."""
    queue = deque([_Stretch(pool, text, scanner, start)])
    while queue:
        while queue[-1].stop is not None and len(queue) <= 2 * _MOST_CORES:
            queue.append(_Stretch(pool, text, scanner, queue[-1].stop))
        first, *later = queue
        for stretch in later:
            if not first.is_read():
                stretch.take_over(text)
        yield queue.popleft()


def _in_worker(read: Callable[[Buffer], Scan | None]) -> Scan | None:
    # There is no text if the file was removed or replaced, and only the parent still has it.
    return None if _text is None else read(_text)


def _scan_stretch(
    scanner: NewScanner,
    start: int,
    stop: int | None,
    length: int,
    complete: bool,
    text: Buffer,
    gives_up: bool = False,
) -> Scan | None:
    scan = Scan(start)

    def check(position: int) -> None:
        faults = sum(damage.count for damage in scan.damage.entries())
        if gives_up and (faults - 1) * DENSE_FAULT_BYTES > position - start:
            raise _MustWait

    try:
        return scanner(_InflatedSoFar(text, length, complete), scan).run(stop, check)
    except (_MustWait, TracelintError):  # It is read again in its turn, to know for sure.
        return None
