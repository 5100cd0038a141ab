"""What traces and tables have in common: named, classed, timed records."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, ClassVar, Literal, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tracelint.model.damage import Damage
from tracelint.model.hardware import Device, LaunchShape
from tracelint.source.positions import Span
from tracelint.source.text import Source
from tracelint.vocabulary.gpus import Peaks
from tracelint.vocabulary.kinds import Kind, Role
from tracelint.vocabulary.names import searched_parts, searcher

Indices = NDArray[np.signedinteger[Any]]
Times = NDArray[np.float64]
Mask = NDArray[np.bool_]
NONE = -1
"""In a column of indices: no such record."""

_P = TypeVar("_P", bound="Profile")
_T = TypeVar("_T")
_Numbers = TypeVar("_Numbers", Indices, Times)


class Profile(ABC):
    """A trace or a table. A record is one of its events or rows, known by its index."""

    kind: ClassVar[Literal["trace", "table"]]

    def __init__(
        self,
        source: Source,
        dialect: str,
        header: Span,
        damage: Sequence[Damage],
        names: Sequence[str],
        name_ids: Indices,
        kinds: NDArray[np.uint8],
    ) -> None:
        self.source = source
        self.dialect = dialect
        self.header = header
        self.damage = damage
        self.names = names
        self.name_ids = name_ids
        self.kinds = kinds
        self.devices: Mapping[object, Device] = {}
        self.configured_peaks: Mapping[str, Peaks] = {}
        self._analyses: dict[object, object] = {}
        self._of_kind: dict[frozenset[Kind], Records] = {}
        self._verdicts: dict[str, NDArray[np.int8]] = {}

    def __len__(self) -> int:
        return len(self.kinds)

    def use_peaks(self, configured: Mapping[str, Peaks]) -> None:
        """Internal. Takes a config's GPU peaks, and forgets what was worked out without them."""
        if configured != self.configured_peaks:
            self.configured_peaks = configured
            self._analyses.clear()

    def select(self, *kinds: Kind) -> "Records":
        """The records of these kinds, or all, in file order."""
        key = frozenset(kinds)
        if len(key) > 1:  # Those that differ only in kinds that are absent share their records.
            key = frozenset(filter(self.select, key)) or key
        if key not in self._of_kind:
            wanted = np.zeros(len(self), bool) if kinds else np.ones(len(self), bool)
            for kind in key:
                wanted |= self.kinds == kind.value
            self._of_kind[key] = self.at(np.flatnonzero(wanted))
        return self._of_kind[key]

    def at(self, indices: Indices | Sequence[int]) -> "Records":
        return Records(self, np.asarray(indices, np.int32))

    def name_matches(self, pattern: str, indices: Indices) -> Mask:
        """Which of these records' names match. NONE fails."""
        return Records(self, indices).matching(pattern)

    @cached_property
    def searched_names(self) -> Sequence[str]:
        """Internal. The part of each of `names` that a pattern is tried on."""
        return searched_parts(self.names)

    def _matching_names(self, pattern: str, name_ids: Indices) -> Mask:
        """For each name, whether it is among `name_ids` and matches. None is tested twice."""
        if pattern not in self._verdicts:
            self._verdicts[pattern] = np.full(len(self.names), -1, np.int8)
        verdicts = self._verdicts[pattern]
        if untested := name_ids[verdicts[name_ids] < 0].tolist():
            search = searcher(pattern)
            verdicts[untested] = [search(self.searched_names[i]) is not None for i in untested]
        matching = np.zeros(len(self.names), bool)
        matching[name_ids] = verdicts[name_ids] > 0
        return matching

    def with_role(self, role: Role) -> "Records":
        """The events on tracks with this role. A table has no tracks."""
        return self.at([])

    def enclosing(self, indices: Indices, among: "Records", *, outermost: bool = False) -> Indices:
        """Each record's caller in `among`, or NONE. A table shows no row inside another."""
        return np.full(len(indices), NONE, np.int32)

    def inside(self, records: "Records", among: "Records") -> "Records":
        """Those of `records` that were called or launched under one of `among`."""
        return records.where(self.enclosing(records.indices, among) >= 0)

    def outermost(self, records: "Records") -> "Records":
        """Those of `records` that are inside no other of them."""
        return records - self.inside(records, records)

    def device_of(self, index: int) -> Device | None:
        """The GPU that a kernel ran on, where its properties were recorded."""
        return None

    @abstractmethod
    def times_us(self, indices: Indices) -> Times:
        """Each record's time, with what is nested in it: host time, or GPU time for GPU work."""

    @abstractmethod
    def self_times_us(self, indices: Indices) -> Times:
        """The same, less what is nested in it."""

    @abstractmethod
    def calls(self, indices: Indices) -> Indices:
        """How many calls each record stands for: 1 for an event."""

    @abstractmethod
    def name_span(self, index: int) -> Span: ...

    @abstractmethod
    def index_at(self, offset: int) -> int | None:
        """The record whose text holds `offset`."""

    @abstractmethod
    def fields(self, index: int) -> Mapping[str, Any]:
        """An event as written, or a row's cells by column title."""

    @abstractmethod
    def node(self, index: int) -> object:
        """The record's AST."""

    @abstractmethod
    def shapes(self, index: int) -> list[Any] | None:
        """An op's input shapes, where they were recorded."""

    @abstractmethod
    def launch_shape(self, index: int) -> LaunchShape | None:
        """A kernel's grid and resources, where they were recorded."""


def per_profile(analyse: Callable[[_P], _T]) -> Callable[[_P], _T]:
    """Work an analysis out once for each profile."""

    @wraps(analyse)
    def remembered(profile: _P) -> _T:
        if analyse not in profile._analyses:
            profile._analyses[analyse] = analyse(profile)
        return cast(_T, profile._analyses[analyse])

    return remembered


class Record:
    """One event of a trace, or one row of a table."""

    def __init__(self, profile: Profile, index: int) -> None:
        self.profile = profile
        self.index = index

    @property
    def name(self) -> str:
        return self.profile.names[int(self.profile.name_ids[self.index])]

    @property
    def kind(self) -> Kind:
        return Kind(int(self.profile.kinds[self.index]))

    @property
    def time_us(self) -> float:
        return self.profile.at([self.index]).time_us

    @property
    def count(self) -> int:
        return self.profile.at([self.index]).count

    @property
    def fields(self) -> Mapping[str, Any]:
        """The event as written, or the row's cells by column title. Read from the file."""
        return self.profile.fields(self.index)

    @property
    def shapes(self) -> list[Any] | None:
        """An op's input shapes, where they were recorded."""
        return self.profile.shapes(self.index)

    @property
    def node(self) -> object:
        return self.profile.node(self.index)

    def __repr__(self) -> str:
        return f"<{self.kind.label} {self.name!r}>"


class Records:
    """Some records of one profile. Every method but iteration works on whole columns."""

    def __init__(self, profile: Profile, indices: Indices) -> None:
        self.profile = profile
        self.indices = indices

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[Record]:
        return (Record(self.profile, index) for index in self.indices.tolist())

    def __or__(self, other: "Records") -> "Records":
        return self.profile.at(distinct(np.concatenate([self.indices, other.indices])))

    def __sub__(self, other: "Records") -> "Records":
        return Records(self.profile, self.indices.compress(~other.holds(self.indices)))

    def __repr__(self) -> str:
        return f"<{len(self)} records>"

    @property
    def count(self) -> int:
        """Calls: the events, or the sum of the rows' call counts."""
        return int(self.profile.calls(self.indices).sum())

    @property
    def times_us(self) -> Times:
        return self.profile.times_us(self.indices)

    @property
    def time_us(self) -> float:
        return float(self.times_us.sum())

    @property
    def self_us(self) -> float:
        return float(self.profile.self_times_us(self.indices).sum())

    def holds(self, indices: Indices) -> Mask:
        """Which of `indices` are among these records. NONE is not."""
        member = np.zeros(len(self.profile) + 1, bool)
        member[self.indices.astype(np.intp)] = True
        member[NONE] = False
        return member.take(indices)

    def where(self, mask: Mask) -> "Records":
        return Records(self.profile, self.indices[mask])

    def matching(self, pattern: str) -> Mask:
        names = self.profile._matching_names(pattern, self._name_ids)
        if not names.any():
            return np.zeros(self.indices.shape, bool)
        return names.take(self.profile.name_ids.take(self.indices)) & (self.indices >= 0)

    @cached_property
    def _name_ids(self) -> Indices:
        """The distinct ones. Most patterns match none of them, and then cost next to nothing."""
        present = np.zeros(len(self.profile.names), bool)
        present[self.profile.name_ids.take(self.indices).astype(np.intp)] = True
        return np.flatnonzero(present)

    def named(self, pattern: str) -> "Records":
        """Those whose name matches a regular expression, anywhere in it."""
        return Records(self.profile, self.indices.compress(self.matching(pattern)))

    def not_named(self, pattern: str) -> "Records":
        matches = self.matching(pattern)
        return Records(self.profile, self.indices.compress(~matches)) if matches.any() else self

    def longest(self) -> Record:
        return Record(self.profile, int(self.indices[self.times_us.argmax()]))

    def first(self) -> Record:
        return Record(self.profile, int(self.indices[0]))

    def by_name(self) -> dict[str, "Records"]:
        """Grouped by name, the most time first."""
        groups = self.grouped(self.profile.name_ids[self.indices])
        return {self.profile.names[key]: group for key, group in groups.items()}

    def grouped(self, keys: Indices) -> dict[int, "Records"]:
        """Grouped by one integer for each record, the most time first."""
        if not len(self):
            return {}
        order = np.argsort(narrowed(keys), kind="stable")
        starts = np.flatnonzero(np.diff(keys[order], prepend=keys.min() - 1))
        totals = np.add.reduceat(self.times_us[order], starts)
        ordered, found = self.indices.take(order), keys.take(order.take(starts)).tolist()
        bounds = [*starts.tolist(), len(order)]
        return {
            int(found[i]): Records(self.profile, ordered[bounds[i] : bounds[i + 1]])
            for i in np.argsort(-totals, kind="stable").tolist()
        }


def narrowed(keys: Indices) -> Indices:
    """Small integers in a type that NumPy sorts by radix, and other keys as they are."""
    is_small = keys.dtype.kind == "i" and keys.min(initial=0) >= NONE
    return keys.astype(np.int16) if is_small and keys.max(initial=0) < 1 << 15 else keys


def distinct(values: _Numbers) -> _Numbers:
    """Sorted distinct values. `np.unique` imports numpy.ma, which costs more than a small lint."""
    ordered = np.sort(values, kind="stable")  # Most values come in a few sorted runs.
    new: Mask = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    return ordered.compress(new[: len(ordered)])
