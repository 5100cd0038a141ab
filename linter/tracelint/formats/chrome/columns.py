"""Decodes blocks of valid JSON events into NumPy columns, for a fixed core of fields."""

import math
import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import count
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct, field
from numpy.typing import NDArray

from tracelint.formats.chrome.tracks import LearningDecoder, TrackIds
from tracelint.vocabulary import keys

NO_TIME = -(1 << 62)
NO_ID = -1
# Below this a double holds a time in microseconds to the nanosecond.
_EXACT_FLOATS = float(1 << 43)
_ABSENT = Raw(b"null")

_NO_DETAIL = b"null"

DTYPES: dict[str, type[np.generic]] = {
    "track": np.int32,
    "name": np.int32,
    "detail": np.int32,
    "ts_us": np.int64,
    "ts_ns": np.int16,
    "dur": np.float64,
    "correlation": np.int64,
    "external": np.int64,
}
_INTERNED = ("track", "name", "detail")


class _Details(Struct, gc=False, frozen=True):
    dims: Raw = field(name=keys.INPUT_DIMS, default=_ABSENT)
    dims_2020: Raw = field(name=keys.INPUT_DIMS_2020, default=_ABSENT)
    types: Raw = field(name=keys.INPUT_TYPE, default=_ABSENT)
    grid: Raw = field(name=keys.GRID, default=_ABSENT)
    block: Raw = field(name=keys.BLOCK, default=_ABSENT)
    registers: Raw = field(name=keys.REGISTERS, default=_ABSENT)
    shared: Raw = field(name=keys.SHARED_MEMORY, default=_ABSENT)
    warps: Raw = field(name=keys.WARPS_PER_SM, default=_ABSENT)
    occupancy: Raw = field(name=keys.OCCUPANCY, default=_ABSENT)


class _Args(_Details, gc=False, frozen=True):
    correlation: int = field(name=keys.CORRELATION, default=NO_ID)
    external: int = field(name=keys.EXTERNAL_ID, default=NO_ID)
    external_2021: int = field(name=keys.EXTERNAL_ID_2021, default=NO_ID)


_NO_ARGS = _Args()


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = ""
    tid: int | str = ""
    ts: int | float = NO_TIME
    dur: float = math.nan
    args: _Args = _NO_ARGS


# The same fields, for valid JSON whose types are unexpected.
class _LooseArgs(_Details, gc=False, frozen=True):
    correlation: Any = field(name=keys.CORRELATION, default=None)
    external: Any = field(name=keys.EXTERNAL_ID, default=None)
    external_2021: Any = field(name=keys.EXTERNAL_ID_2021, default=None)


class _LooseEvent(Struct, gc=False):
    ph: Any = ""
    cat: Any = ""
    name: Any = ""
    pid: Any = ""
    tid: Any = ""
    ts: Any = None
    dur: Any = None
    args: _LooseArgs | list[Raw] | str | float | bool | None = None


_encode = msgspec.json.Encoder().encode
_decode = LearningDecoder(_Event)
_decode_loosely = msgspec.json.Decoder(
    list[_LooseEvent | list[Raw] | str | float | bool | None], float_hook=Decimal
).decode


class Columns:
    """The columns grow by a block at a time. Names, tracks and details are interned."""

    def __init__(self) -> None:
        self.length = 0
        self._data = {name: bytearray() for name in DTYPES}
        self._ids: dict[str, Any] = {
            "track": TrackIds(),
            "name": defaultdict(count().__next__),
            "detail": defaultdict(count().__next__),
        }
        self._ids["detail"][_NO_DETAIL]  # Takes the id 0.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ids": {name: list(ids) for name, ids in self._ids.items()}}

    def values(self, column: str) -> list[Any]:
        """What the ids in an interned column stand for."""
        return list(self._ids[column])

    def peek(self, column: str) -> NDArray[Any]:
        """A view of a column, which can then grow no more."""
        return np.frombuffer(self._data[column], DTYPES[column])

    def take(self, column: str) -> NDArray[Any]:
        """Hand a column over, so that its memory goes when the caller has done with it."""
        return np.frombuffer(self._data.pop(column), DTYPES[column])

    def add(self, block: bytes) -> None:
        """Add a JSON array of events, whole or not at all; msgspec says why not."""
        try:
            self._add_typed(_decode(block))
        except (msgspec.ValidationError, OverflowError, struct.error):
            self._add_loose(_decode_loosely(block))

    def extend(self, other: "Columns") -> None:
        for column in DTYPES:
            values = other.take(column)
            if column in _INTERNED:
                ids = self._ids[column]
                own_ids = np.array([ids[value] for value in other.values(column)], np.int32)
                values = own_ids.take(values)
            self._data[column] += values.data
        self.length += other.length

    def _add_typed(self, events: list[_Event]) -> None:
        whole, nanoseconds = _timestamps([e.ts for e in events])
        args = [e.args for e in events]
        self._append(
            events,
            args,
            ts_us=whole,
            ts_ns=nanoseconds,
            dur=[e.dur for e in events],
            correlation=[a.correlation for a in args],
            external=[a.external if a.external_2021 < 0 else a.external_2021 for a in args],
        )

    def _add_loose(self, elements: list[Any]) -> None:
        events = [e if isinstance(e, _LooseEvent) else _LooseEvent() for e in elements]
        args = [e.args if isinstance(e.args, _LooseArgs) else _LooseArgs() for e in events]
        stamps = [_timestamp(e.ts) for e in events]
        self._append(
            [
                _Event(_label(e.ph), _label(e.cat), _label(e.name), _place(e.pid), _place(e.tid))
                for e in events
            ],
            args,
            ts_us=[whole for whole, _ in stamps],
            ts_ns=[nanoseconds for _, nanoseconds in stamps],
            dur=[math.nan if (dur := _number(e.dur)) is None else float(dur) for e in events],
            correlation=[_id(a.correlation) for a in args],
            external=[_id(a.external_2021 if a.external is None else a.external) for a in args],
        )

    def _append(
        self, events: list[_Event], args: Sequence[_Details], **numbers: list[Any] | NDArray[Any]
    ) -> None:
        # Numbers come first, since one that is out of range must leave nothing interned.
        packed = {column: _packed(values, column) for column, values in numbers.items()}
        tracks, names, details = (self._ids[column] for column in _INTERNED)
        packed["track"] = _packed(tracks.of(events), "track")
        packed["name"] = _packed([names[e.name] for e in events], "name")
        packed["detail"] = _packed(_detail_ids(args, details), "detail")
        for column, values in packed.items():
            self._data[column] += values
        self.length += len(events)


def _packed(values: list[Any] | NDArray[Any], column: str) -> bytes:
    """`struct` takes a list in faster than NumPy does."""
    if isinstance(values, np.ndarray):
        return values.tobytes()
    return struct.Struct(f"{len(values)}{np.dtype(DTYPES[column]).char}").pack(*values)


def _detail_ids(args: Sequence[_Details], ids: dict[bytes, int]) -> list[int]:
    """A detail is a JSON array: an op's dims and types, or a kernel's grid, block, registers,
    shared memory, warps for each SM and occupancy."""
    return [
        ids[_encode((a.dims, a.types))]
        if a.dims is not _ABSENT
        else ids[_encode((a.grid, a.block, a.registers, a.shared, a.warps, a.occupancy))]
        if a.grid is not _ABSENT
        else ids[_encode((a.dims_2020, a.types))]
        if a.dims_2020 is not _ABSENT
        else 0
        for a in args
    ]


def _timestamps(written: list[int | float]) -> tuple[NDArray[np.int64], NDArray[np.int16]]:
    """Whole microseconds, and nanoseconds. Raises OverflowError where those would not be exact."""
    with suppress(struct.error):  # Some are floats, or too large.
        whole = np.frombuffer(_packed(written, "ts_us"), np.int64)
        if whole.min(initial=0) >= NO_TIME and whole.max(initial=0) <= -NO_TIME:
            return whole, np.zeros(len(whole), np.int16)
    stamps = np.fromiter(written, np.float64, len(written))
    if not ((np.abs(stamps) < _EXACT_FLOATS) | (stamps == NO_TIME)).all():
        raise OverflowError
    floors = np.floor(stamps)
    return floors.astype(np.int64), np.rint((stamps - floors) * 1000).astype(np.int16)


def _label(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else str(value)


def _place(value: object) -> int | str:
    return value if type(value) is int else _label(value)


def _number(value: object) -> int | Decimal | None:
    """Ascend writes its times as strings."""
    if isinstance(value, str):
        try:
            value = Decimal(value)
        except ArithmeticError:
            return None
    if type(value) is int or (isinstance(value, Decimal) and value.is_finite()):
        return value if NO_TIME < value < -NO_TIME else None
    return None


def _timestamp(value: object) -> tuple[int, int]:
    number = _number(value)
    return (NO_TIME, 0) if number is None else divmod(round(number * 1000), 1000)


def _id(value: object) -> int:
    if type(value) is int:
        # Unsigned 64-bit ids fold into the signed range and stay distinct.
        return (value + (1 << 63)) % (1 << 64) - (1 << 63)
    number = _number(value)
    return NO_ID if number is None else int(number)
