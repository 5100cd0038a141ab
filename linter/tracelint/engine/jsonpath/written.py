"""Fields of a trace's events exactly as written, read again from the file as columns."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from tracelint.engine.jsonpath.columns import ABSENT, Coded
from tracelint.engine.jsonpath.fields import ARGS, Key
from tracelint.model.profile import Indices
from tracelint.model.trace import Trace
from tracelint.source.errors import Unreadable

_UNREAD = -1
_NOTHING = Raw()
_split = msgspec.json.Decoder(list[Raw]).decode


class _Field:
    def __init__(self, events: int) -> None:
        self.ids = np.full(events, _UNREAD, np.int32)
        self.texts: dict[bytes, int] = defaultdict(count(1).__next__, {b"": 0})
        self._values = [ABSENT]

    def values(self) -> list[Any]:
        if len(self._values) < len(self.texts):
            self._values += map(_parsed, list(self.texts)[len(self._values) :])
        return self._values


class WrittenFields:
    """Each field of each event is read at most once."""

    def __init__(self, trace: Trace) -> None:
        self._events = trace.events
        self._size = len(trace)
        self._fields: dict[Key, _Field] = {}

    def column(self, key: Key, indices: Indices) -> Coded:
        if not _is_decodable(key):
            outer = self.column(key[:-1], indices)
            inner = [v.get(key[-1], ABSENT) if type(v) is dict else ABSENT for v in outer.values]
            return Coded(inner, outer.ids)
        self.read({key: [indices]})
        field = self._fields[key]
        return Coded(field.values(), field.ids[indices])

    def read(self, wanted: Mapping[Key, Sequence[Indices]]) -> None:
        """All these fields of these events, in one pass over the blocks that hold them."""
        unread = {}
        for key in filter(_is_decodable, wanted):
            if key not in self._fields:
                self._fields[key] = _Field(self._size)
            asked = np.zeros(self._size, bool)
            for indices in wanted[key]:
                asked[indices] = True
            asked &= self._fields[key].ids == _UNREAD
            if asked.any():
                unread[key] = asked
        if not unread:
            return
        indices = np.flatnonzero(np.logical_or.reduce(list(unread.values())))
        readers = [_Reader([k for k in unread if len(k) == depth]) for depth in range(3)]
        done = 0
        for block, ordinals in self._events.blocks_of(indices):
            here = indices[done : done + len(ordinals)]
            done += len(here)
            try:
                elements = _split(block)
                events = [elements[ordinal] for ordinal in ordinals.tolist()]
            except (msgspec.DecodeError, IndexError):
                raise Unreadable("changed while it was being read.") from None
            for reader in readers:
                holders = reader.holders(events)
                for key, getter in reader.getters.items():
                    field, slots = self._fields[key], np.flatnonzero(unread[key][here])
                    texts = map(bytes, map(getter, map(holders.__getitem__, slots.tolist())))
                    field.ids[here[slots]] = list(map(field.texts.__getitem__, texts))


class _Reader:
    """Decodes only some keys, all of one depth, and leaves their values as JSON text."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._depth = len(keys[0]) if keys else 0
        self.getters: dict[Key, Callable[[Any], Any]] = {
            key: attrgetter(f"f{i}") if key else bytes for i, key in enumerate(keys)
        }
        if not self._depth:
            return
        self._holder: Any = msgspec.defstruct(
            "Holder",
            [(f"f{i}", Raw, _NOTHING) for i in range(len(keys))],
            rename={f"f{i}": key[-1] for i, key in enumerate(keys)},
            frozen=True,
            gc=False,
        )
        self._empty = self._holder()
        event = self._holder
        if self._depth == 2:
            event = msgspec.defstruct("Event", [(ARGS, _or_anything(event), None)], gc=False)
        self._decode = msgspec.json.Decoder(list[_or_anything(event)]).decode  # type: ignore[misc]

    def holders(self, events: list[Raw]) -> list[Any]:
        if not self._depth:
            return events
        found: list[Any] = self._decode(b"[%b]" % b",".join(events))
        if self._depth == 2:
            found = [getattr(event, ARGS, None) for event in found]
        holder, empty = self._holder, self._empty
        return [each if type(each) is holder else empty for each in found]


def _or_anything(struct: Any) -> Any:
    return struct | list[Raw] | str | float | bool | None


def _is_decodable(key: Key) -> bool:
    """msgspec refuses a field whose name JSON would escape."""
    return not key or not re.search(r'["\\\x00-\x1f\ud800-\udfff]', key[-1])


def _parsed(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):  # A stray byte, or a number out of range.
        return json.loads(text.decode(errors="replace"), parse_int=float)
