"""Reads any event, or any field of many events, from a trace's JSON again when it is asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from tracelint.formats.chrome.blocks import LONGEST_PARSED, Block
from tracelint.formats.chrome.raw_fields import RawFields
from tracelint.formats.chrome.tracks import TRACK_FIELDS
from tracelint.model.columns import Coded, Column, Key, Numeric
from tracelint.model.event_store import EventStore
from tracelint.model.profile import Indices, Profile
from tracelint.source.buffer import Buffer
from tracelint.source.errors import Unreadable
from tracelint.source.positions import Span
from tracelint.vocabulary.keys import ARGS
from tracelint.vocabulary.kinds import Kind

if TYPE_CHECKING:
    from tracelint.formats.chrome.json_ast import Node

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode = msgspec.json.Decoder(float_hook=float).decode
_BETWEEN = frozenset(b", \t\n\r")
_NAME = rb'"name"\s*+:\s*+(?:"((?:[^"\\]++|\\.)*+)")?'
# What the decoder's columns make of a value that is absent or is not text.
_COERCED = r"(?:-?[\d.]+(?:E[+-]?\d+)?|True|False|\[(?:[\d'\"\[{TFND-].*)?\]|\{.*\})?"


class JsonEvents(EventStore):
    """An event's index in the array gives its block, and its ordinal in that block."""

    in_memory = (*EventStore.in_memory, *TRACK_FIELDS)

    def __init__(self, text: Buffer, blocks: Sequence[Block], tracks: Coded) -> None:
        self._tracks = tracks
        self._text = text
        self._blocks = blocks
        self._firsts = np.cumsum([0, *(block.events for block in blocks)])
        self._raw = RawFields(len(tracks.ids))
        self._last_split: tuple[int, list[msgspec.Raw], NDArray[np.int64]] | None = None

    def blocks_of(self, indices: Indices) -> Iterator[tuple[bytes, Indices]]:
        """Each block that holds some of the ascending `indices`, as JSON, and their ordinals."""
        edges = np.searchsorted(indices, self._firsts)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            wanted = indices[edges[number] : edges[number + 1]]
            yield self._json(number), wanted - self._firsts[number]

    def fields(self, index: int) -> dict[str, Any]:
        """The event as written; empty for an element that is not an object."""
        number, ordinal = self._address(index)
        try:
            value = _decode(self._elements(number)[0][ordinal])
        except msgspec.DecodeError:  # A number that no Python type will hold.
            node = self.node(index)
            value = node and node.value
        return value if isinstance(value, dict) else {}

    def span(self, index: int) -> Span:
        number, ordinal = self._address(index)
        return Span(*self._elements(number)[1][ordinal].tolist())

    def name_span(self, index: int) -> Span:
        start, end = self.span(index)
        # Building the grammar takes longer than most rules do, and valid JSON seldom needs it.
        is_valid = self._blocks[self._address(index)[0]].edits is None
        names = list(re.finditer(_NAME, self._text.read(start, min(end, start + LONGEST_PARSED))))
        if is_valid and len(names) == 1 and names[0][1] and "name" in self.fields(index):
            return Span(start + names[0].start(1), start + names[0].end(1))
        node = self.node(index)
        if node and (span := node.text_span("name")):
            return span
        return Span(start, start + 1)

    def node(self, index: int) -> "Node | None":
        """Lark's parse of the event, unless it is over a megabyte."""
        from tracelint.formats.chrome.json_ast import parse_value

        span = self.span(index)
        if span.end - span.start > LONGEST_PARSED:
            return None
        return parse_value(self._text.read(*span), span.start)

    def index_at(self, offset: int) -> int | None:
        number = int(np.searchsorted([block.start for block in self._blocks], offset, "right")) - 1
        if number < 0 or offset >= self._blocks[number].end:
            return None
        starts = self._elements(number)[1][:, 0]
        ordinal = max(0, int(np.searchsorted(starts, offset, "right")) - 1)
        index = int(self._firsts[number]) + ordinal
        return index if offset < self.span(index).end else None

    def prefetch(self, wanted: Mapping[Key, Sequence[Indices]]) -> None:
        self._raw.read(wanted, self.blocks_of)

    def column(self, trace: Profile, key: Key, indices: Indices) -> Column:
        match key:
            case ("dur",):
                return self._durations(trace, indices)
            case ("name",):
                return self._uncoerced(key, super().column(trace, key, indices).coded(), indices)
            case (name,) if name in TRACK_FIELDS:
                return self._uncoerced(key, self._track_field(name, indices), indices)
        return self._from_file(key, indices)

    def arguments(self, name: str, indices: Indices) -> list[Any]:
        """One argument of some events, as written; ABSENT where an event lacks it."""
        if not len(indices):
            return []
        column = self._from_file((ARGS, name), indices)
        return [column.values[each] for each in column.ids.tolist()]

    def _from_file(self, key: Key, indices: Indices) -> Coded:
        return self._raw.column(key, indices, self.blocks_of)

    def _track_field(self, name: str, indices: Indices) -> Coded:
        values = [track[TRACK_FIELDS.index(name)] for track in self._tracks.values]
        return Coded(values, self._tracks.ids.take(indices))

    def _durations(self, trace: Profile, indices: Indices) -> Numeric:
        times, phases = trace.times_us(indices).round(3), self._track_field("ph", indices)
        unknown = (times == 0) & (trace.kinds[indices] == Kind.OTHER)
        times[unknown] = np.nan
        # A B event has been given its E's time, and an impossible time has been dropped.
        changed = phases.where(lambda ph: ph == "B") | (unknown & phases.where(lambda p: p == "X"))
        if changed.any():
            times[changed] = self._from_file(("dur",), indices[changed]).floats()
        return Numeric(times)

    def _uncoerced(self, key: Key, decoded: Coded, indices: Indices) -> Coded:
        """`decoded`, with each value that the decoder may have turned into text read again."""
        suspect = re.compile(_COERCED, re.DOTALL).fullmatch
        # A pid or tid that is a whole number keeps its type.
        exempt = str.isdecimal if key[0] in ("pid", "tid") else lambda _: False
        unsure = decoded.where(lambda v: type(v) is str and suspect(v) and not exempt(v))
        if not unsure.any():
            return decoded
        exact = self._from_file(key, indices[unsure])
        ids = decoded.ids.copy()
        ids[unsure] = exact.ids + len(decoded.values)
        return Coded([*decoded.values, *exact.values], ids)

    def _address(self, index: int) -> tuple[int, int]:
        number = int(np.searchsorted(self._firsts, index, "right")) - 1
        return number, index - int(self._firsts[number])

    def _json(self, number: int) -> bytes:
        block = self._blocks[number]
        data = self._text.read(block.start, block.end)
        return b"[%b]" % (block.edits.apply(data) if block.edits else data)

    def _elements(self, number: int) -> tuple[list[msgspec.Raw], NDArray[np.int64]]:
        """A block's events as valid JSON, and the start and end of each in the text."""
        if self._last_split is None or self._last_split[0] != number:
            block, data = self._blocks[number], self._json(number)
            try:
                elements = _split(data)
            except msgspec.DecodeError:
                elements = []
            if len(elements) != block.events:
                raise Unreadable("changed while it was being read; run again when it is complete.")
            lengths, starts, offset = list(map(len, elements)), [], 1
            for length in lengths:
                while data[offset] in _BETWEEN:
                    offset += 1
                starts.append(offset - 1)
                offset += length
            bounds = np.array([starts, lengths]).cumsum(axis=0).T
            spans = block.edits.undo(bounds) if block.edits else bounds
            self._last_split = number, elements, block.start + spans
        return self._last_split[1:]
