"""Gives events their tracks. A million events share a few dozen, so both steps make use of that."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, Generic, Literal, TypeVar

import msgspec

RawTrack = tuple[str, str, int | str, int | str]
"""An event's ph, cat, pid and tid."""
TRACK_FIELDS = ("ph", "cat", "pid", "tid")

# Building a decoder takes as long as decoding this many events.
_WORTH_LEARNING = 500
_MOST_SPELLINGS = 256
_Event = TypeVar("_Event", bound=msgspec.Struct)


class LearningDecoder(Generic[_Event]):
    """Decodes a JSON array of events, and faster where it has met their tracks' fields before.

    For a `Literal`, msgspec hands out one object again and again, whose hash is known.
    """

    def __init__(self, event: type[_Event]) -> None:
        self._event = event
        self._any = msgspec.json.Decoder(list[event]).decode  # type: ignore[valid-type]
        self._known: Callable[[bytes], list[_Event]] | None = None
        self._met: dict[str, set[int | str]] = {}

    def __call__(self, block: bytes) -> list[_Event]:
        if self._known:
            with suppress(msgspec.ValidationError):
                return self._known(block)
        events: list[_Event] = self._any(block)
        if len(events) >= _WORTH_LEARNING:
            self._learn(events)
        return events

    def _learn(self, events: list[_Event]) -> None:
        met = {
            name: {getattr(event, name) for event in events}.union(self._met.get(name, ()))
            for name in TRACK_FIELDS
        }
        self._met, self._known = {}, None
        if max(map(len, met.values())) <= _MOST_SPELLINGS:
            with suppress(NotImplementedError):  # A number beyond 64 bits.
                fields = [(name, Literal[tuple(values)], "") for name, values in met.items()]
                known = msgspec.defstruct("Known", fields, bases=(self._event,))
                self._met, self._known = met, msgspec.json.Decoder(list[known]).decode  # type: ignore[valid-type]


class TrackIds:
    """Numbers tracks as they come. Looking up one field after another is faster than a tuple."""

    def __init__(self) -> None:
        level: Callable[[], Any] = count().__next__
        for _ in TRACK_FIELDS:
            level = partial(defaultdict, level)
        self._tree = level()

    def __getitem__(self, track: RawTrack) -> int:
        ph, cat, pid, tid = track
        number: int = self._tree[ph][cat][pid][tid]
        return number

    def __iter__(self) -> Iterator[RawTrack]:
        paths: list[tuple[Any, Any]] = [((), self._tree)]
        for _ in TRACK_FIELDS:
            paths = [((*path, key), below) for path, node in paths for key, below in node.items()]
        return (track for track, _ in sorted(paths, key=lambda path: path[1]))

    def of(self, events: Sequence[Any]) -> list[int]:
        tree = self._tree
        return [tree[e.ph][e.cat][e.pid][e.tid] for e in events]
