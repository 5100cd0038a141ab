"""Streams an event array in blocks of whole events.

A cut is a true event boundary when the block before it decodes, so a string that holds `},{` is
safe. Only an event that is not valid JSON goes to Lark, and where those are many, `repairs` mends
a block of them at a time.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from tracelint.formats.chrome import faults
from tracelint.formats.chrome.columns import Columns
from tracelint.formats.chrome.edits import Edits
from tracelint.formats.chrome.envelope import find_events
from tracelint.formats.chrome.nesting_limit import may_nest_deeply, refuse_deep_nesting
from tracelint.model.damage import DamageLog
from tracelint.source import limits
from tracelint.source.buffer import Buffer
from tracelint.source.positions import Span
from tracelint.vocabulary import keys

BLOCK_BYTES = 512 << 10
LONGEST_PARSED = 1 << 20
"""Lark reads under 1 MB/s, so it is not given an event longer than this."""
# A block that fails is decoded twice, so blocks are smaller where there are faults.
_AFTER_FAULT_BYTES = 64 << 10
DENSE_FAULT_BYTES = 32 << 10
"""Where faults are closer than this, it is cheaper to repair blocks than to stop at each."""
_LOOKAHEAD = 4096
_GAP_BYTES = 256
"""The most white space between two events that a block is cut at."""

_BOUNDARY = re.compile(rb'\}\s*,\s*(?=\{\s*["}])')
_ANY_COMMA = re.compile(rb"[^\s,]\s*,")
_FILLER = b",} \t\n\r\f\v"
_KNOWN_KEY = b"|".join(key.encode() for key in keys.EVENT_KEYS)
EVENT_START = re.compile(rb'(?<![:{\s])\s*(\{)\s*"(?:' + _KNOWN_KEY + rb')"\s*:')
_PHASE = re.compile(rb'"ph"\s*:')
_ARRAY_END = re.compile(rb'\}\s*(\])\s*(?:,\s*"[^"]*"\s*:|\}|\Z)')
_BYTE = re.compile(r"\(byte (\d+)\)")
_UNDECODABLE = (msgspec.DecodeError, RecursionError, ArithmeticError)
_encode = msgspec.json.Encoder(decimal_format="number").encode
_skim = msgspec.json.Decoder(msgspec.Raw).decode


class Block(NamedTuple):
    """A block is a stretch of the text that holds `events` whole events."""

    start: int
    end: int
    events: int
    edits: Edits | None = None
    """What makes the stretch valid JSON, if it is not."""


class Ending(Enum):
    CLOSED = auto()
    BETWEEN_EVENTS = auto()
    INSIDE_EVENT = auto()


class Scan:
    """What was read of an event array, from `start` up to `position`."""

    def __init__(self, start: int) -> None:
        self.start = self.position = start
        self.columns = Columns()
        self.blocks: list[Block] = []
        self.damage = DamageLog()
        self.ending: Ending | None = None

    def extend(self, later: "Scan") -> None:
        self.columns.extend(later.columns)
        self.blocks += later.blocks
        self.damage = DamageLog(self.damage, later.damage)
        self.position, self.ending = later.position, later.ending


class Scanner:
    def __init__(self, text: Buffer, scan: Scan, depth: int, block_bytes: int = BLOCK_BYTES):
        self._text = text
        self._scan = scan
        self._depth = depth
        self._most_bytes = self._block_bytes = block_bytes
        self._commas_due: int | None = 0
        self._fault_ahead = False
        self._last_fault: int | None = None
        self._repair_bytes = 0
        """The size of the next block to repair; 0 while faults are rare."""

    def run(self, stop: int | None = None, report: Callable[[int], None] | None = None) -> Scan:
        """Read to the array's end, or to the first event that starts at or after `stop`."""
        scan = self._scan
        while self._reach_event() and (stop is None or scan.position < stop):
            room = self._block_bytes if stop is None else stop - scan.position
            at_fault, self._fault_ahead = self._fault_ahead, False
            if self._repair_bytes and self._repair_block(stop):
                pass
            elif at_fault or not self._take_block(min(self._block_bytes, room)):
                self._fault_ahead = False
                self._take_element()
                self._block_bytes = min(self._block_bytes, _AFTER_FAULT_BYTES)
            if report:
                report(scan.position)
        return scan

    def _reach_event(self) -> bool:
        """Step over what stands between events. False at the end of the array."""
        scan = self._scan
        while scan.ending is None:
            start, commas, stray = scan.position, 0, None
            size = 256
            while chunk := self._text.read(scan.position, scan.position + size):
                filler = chunk[: len(chunk) - len(chunk.lstrip(_FILLER))]
                commas += filler.count(b",")
                if stray is None and (marks := filler.lstrip()):
                    first = scan.position + len(filler) - len(marks)
                    stray = Span(first, first + 1)
                if b"}" in filler:
                    commas += 2
                scan.position += len(filler)
                if scan.position - start > limits.MAX_RECORD_BYTES:
                    raise limits.record_too_large("a stretch without events")
                if len(filler) < len(chunk):
                    break
                size = 1 << 20
            ahead = self._text.read(scan.position, scan.position + 1)
            if not ahead:
                scan.ending = Ending.BETWEEN_EVENTS
                break
            due = 0 if ahead == b"]" else self._commas_due
            if self._commas_due is not None and commas != due:
                here = Span(scan.position, scan.position + 1)
                self._note_fault()
                if self._depth:  # JSON lines need no commas.
                    scan.damage.add(faults.STRAY_PUNCTUATION, stray or here)
            if ahead != b"]":
                return True
            if self._events_follow(scan.position + 1):
                self._skip_unreadable()
            else:
                scan.position += 1
                scan.ending = Ending.CLOSED
        return False

    def _events_follow(self, offset: int) -> bool:
        """Whether a `]` is a fault, and not the array's end."""
        rest = self._text.read(offset, offset + _LOOKAHEAD * 16)
        if self._depth > 1 and re.match(rb'\s*(?:\}\s*(?![\s,])|,\s*"[^"]*"\s*:)', rest):
            # The envelope goes on. An event whose list lost its `[` can look the same.
            return False
        phase = _PHASE.search(rest)
        if phase is None:
            return False
        another = find_events(self._text, offset, mid_line=True)
        return another is None or another.array.start > offset + phase.start()

    def _take_block(self, limit: int) -> bool:
        """Whole events, of at most `limit` bytes together. False if there is not even one."""
        window = self._text.read(self._scan.position, self._scan.position + limit + _GAP_BYTES)
        limit = min(limit, _valid_length(window))
        while boundary := _last_boundary(window, limit):
            block = b"".join((b"[", memoryview(window)[: boundary.start() + 1], b"]"))
            try:
                self._add(block)
            except _UNDECODABLE as problem:
                fault = _error_offset(problem)
                # An error at the very end means that the cut was inside an event.
                self._fault_ahead = fault is not None and fault < boundary.start()
                limit = (fault or 0) if self._fault_ahead else boundary.start() * 3 // 4
                continue
            next_size = _AFTER_FAULT_BYTES if self._fault_ahead else self._block_bytes * 3 // 2 + 1
            self._block_bytes = min(self._most_bytes, next_size)
            return True
        return False

    def _note_fault(self) -> None:
        here, last = self._scan.position, self._last_fault
        if last is not None and here - last < DENSE_FAULT_BYTES:
            self._repair_bytes = self._repair_bytes or 2 * _LOOKAHEAD
        self._last_fault = here

    def _repair_block(self, stop: int | None) -> bool:
        """Many events, faulty or not. False if not even one can be repaired in this way."""
        from tracelint.formats.chrome.repairs import repair_events

        scan, start = self._scan, self._scan.position
        size, self._repair_bytes = min(self._repair_bytes, self._most_bytes), 0
        window = self._text.read(start, start + size if stop is None else min(start + size, stop))
        if not window.startswith(b"{"):
            return False
        length, edits, damage = repair_events(window, start, self._depth)
        if not length:
            return False
        try:
            self._add(b"[%b]" % edits.apply(window[:length]), length, edits or None)
        except _UNDECODABLE:
            return False
        scan.damage = DamageLog(scan.damage, damage)
        if len(edits) * DENSE_FAULT_BYTES >= length:
            self._repair_bytes = 2 * max(length, _LOOKAHEAD)
        return True

    def _add(self, block: bytes, length: int | None = None, edits: Edits | None = None) -> None:
        """Add a JSON array of events, which stands for the next `length` bytes of the text."""
        scan = self._scan
        if may_nest_deeply(block, self._depth - 1):
            try:
                _skim(block)  # Strings can be told from structure only in valid JSON.
            except RecursionError:
                raise limits.too_deep() from None
            refuse_deep_nesting(block, self._depth - 1)
        before = scan.columns.length
        scan.columns.add(block)
        end = scan.position + (length or len(block) - 2)
        scan.blocks.append(Block(scan.position, end, scan.columns.length - before, edits))
        scan.position = end
        self._commas_due = 1

    def _take_element(self) -> None:
        """One element: the array's last, one longer than a block, or a faulty one."""
        start, size = self._scan.position, _LOOKAHEAD
        while True:
            window = self._text.read(start, start + size)
            try:
                length = len(_skim(window))
            except RecursionError:
                raise limits.too_deep() from None
            except msgspec.DecodeError as problem:
                offset = _error_offset(problem)
                if offset is None and len(window) == size:
                    if size > limits.MAX_RECORD_BYTES:
                        refuse_deep_nesting(window, self._depth)
                        raise limits.record_too_large("one event") from None
                    size = min(size * 8, limits.MAX_RECORD_BYTES + 1)
                    continue
                length = offset - 1 if offset and "trailing characters" in str(problem) else 0
            break
        element = window[:length].rstrip()
        follows = self._text.read(start + length, start + length + 256).lstrip()[:1]
        whole = element.startswith(b"{") or follows in (b",", b"]")
        if element and whole and _valid_length(element) == len(element):
            try:
                return self._add(b"[%b]" % element)
            except _UNDECODABLE:
                pass
        return self._repair() if window.startswith(b"{") else self._skip_unreadable()

    def _repair(self) -> None:
        from tracelint.formats.chrome.json_ast import Truncated, parse_value

        scan, size = self._scan, _LOOKAHEAD
        while True:
            window = self._text.read(scan.position, scan.position + size)
            more = len(window) == size < LONGEST_PARSED
            try:
                node = parse_value(window, scan.position, self._depth, more=more)
                break
            except Truncated:
                size *= 16
        if node is None:
            return self._skip_unreadable()
        self._note_fault()
        length, edits = node.span.end - scan.position, Edits()
        try:
            edits.add(0, length, _encode(node.value))
            self._add(b"[%b]" % edits.apply(window[:length]), length, edits)
        except _UNDECODABLE:
            return self._skip_unreadable()
        for fault, span in dict(reversed(node.faults)).items():
            scan.damage.add(fault, span)
        return None

    def _skip_unreadable(self) -> None:
        """Resynchronise at the next event, or at the end of the array."""
        scan, size = self._scan, _LOOKAHEAD
        while True:
            window = self._text.read(scan.position, scan.position + size)
            if event := EVENT_START.search(window, 1):
                length = event.start(1)
                break
            if len(window) < size:
                closer = _ARRAY_END.search(window)
                if closer is None:
                    scan.ending = Ending.INSIDE_EVENT
                    return
                length = closer.start(1)
                break
            if size > limits.MAX_RECORD_BYTES:
                raise limits.record_too_large("a stretch without events")
            size = min(size * 8, limits.MAX_RECORD_BYTES + 1)
        lost = max(1, len(_PHASE.findall(window, 0, length)))
        scan.damage.add(faults.UNREADABLE_EVENT, Span(scan.position, scan.position + 1), lost)
        scan.position += length
        self._commas_due = None


def _last_boundary(window: bytes, limit: int) -> re.Match[bytes] | None:
    """The last place that looks like the end of an event and lies before `limit`."""
    pattern, reach = _BOUNDARY if window.startswith(b"{") else _ANY_COMMA, 1024
    while True:
        near = pattern.finditer(window, max(0, limit - reach), limit + _GAP_BYTES)
        if found := [match for match in near if match.start() < limit]:
            return found[-1]
        if reach >= limit:
            return None
        reach *= 8


def _valid_length(data: bytes) -> int:
    """How much is UTF-8. msgspec checks only the strings that it keeps."""
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as problem:
        return problem.start
    return len(data)


def _error_offset(problem: Exception) -> int | None:
    match = _BYTE.search(str(problem))
    return int(match[1]) if match else None
