"""Sets of instants, as sorted and disjoint intervals."""

from functools import cached_property

import numpy as np

from tracelint.model.profile import Mask, Records, Times
from tracelint.model.trace import starts_and_ends

# A million spans at once would take some 60 MB of working arrays.
_AT_ONCE = 1 << 15


class Intervals:
    def __init__(self, starts: Times, ends: Times) -> None:
        """`starts` and `ends` must be sorted and disjoint already; `union` takes any."""
        self.starts = starts
        self.ends = ends

    @classmethod
    def none(cls) -> "Intervals":
        return cls(np.zeros(0), np.zeros(0))

    @classmethod
    def between(cls, start: float, end: float) -> "Intervals":
        return cls.union(np.array([start], float), np.array([end], float))

    @classmethod
    def union(cls, starts: Times, ends: Times) -> "Intervals":
        starts, reach = _sorted_with_reach(starts, ends)[::2]
        if not len(starts):
            return cls.none()
        lasts = np.append(np.flatnonzero(starts[1:] > reach[:-1]), len(starts) - 1)
        return cls(starts.take(np.append(0, lasts[:-1] + 1)), reach.take(lasts))

    @classmethod
    def any_of(cls, *sets: "Intervals") -> "Intervals":
        if len(filled := [one for one in sets if one]) < 2:
            return filled[0] if filled else cls.none()
        starts, ends = zip(*((one.starts, one.ends) for one in filled), strict=True)
        return cls.union(np.concatenate(starts), np.concatenate(ends))

    @classmethod
    def of(cls, events: Records) -> "Intervals":
        """The time during which any of these events of a trace runs."""
        return cls.union(*starts_and_ends(events))

    @classmethod
    def overlaps_of(cls, events: Records) -> "Intervals":
        """The time during which two or more of these events run."""
        starts, ends, reach = _sorted_with_reach(*starts_and_ends(events))
        return cls.union(starts[1:], np.minimum(ends[1:], reach[:-1]))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def total(self) -> float:
        return float(self.lengths.sum())

    @property
    def lengths(self) -> Times:
        return self.ends - self.starts

    @cached_property
    def _reached(self) -> Times:
        return np.cumsum(self.lengths)

    def where(self, mask: Mask) -> "Intervals":
        return Intervals(self.starts[mask], self.ends[mask])

    def __or__(self, other: "Intervals") -> "Intervals":
        return Intervals.any_of(self, other)

    def __and__(self, other: "Intervals") -> "Intervals":
        if len(other) < len(self):
            return other & self  # The time taken follows the smaller set.
        first = np.searchsorted(other.ends, self.starts, "right")
        counts = np.searchsorted(other.starts, self.ends, "left") - first
        if len(self) == 1:  # As the span is, and most often the steady time.
            inside = slice(first[0], first[0] + counts[0])
            starts, ends = other.starts[inside], other.ends[inside]
            return Intervals(np.maximum(starts, self.starts), np.minimum(ends, self.ends))
        ours = np.repeat(np.arange(len(self)), counts)
        theirs = np.arange(len(ours)) - np.repeat(np.cumsum(counts) - counts - first, counts)
        del first, counts
        starts, ends = self.starts.take(ours), self.ends.take(ours)
        np.maximum(starts, other.starts.take(theirs), out=starts)
        np.minimum(ends, other.ends.take(theirs), out=ends)
        return Intervals(starts, ends)

    def __sub__(self, other: "Intervals") -> "Intervals":
        if not self or not other:
            return self
        near = slice(
            np.searchsorted(other.ends, self.starts[0], "right"),
            np.searchsorted(other.starts, self.ends[-1], "left"),
        )
        gaps = np.append(-np.inf, other.ends[near]), np.append(other.starts[near], np.inf)
        return self & Intervals(*gaps)

    def holds(self, instants: Times) -> Mask:
        if not self:
            return np.zeros(len(instants), bool)
        slots = np.searchsorted(self.starts, instants, "right") - 1
        held: Mask = (slots >= 0) & (instants < self.ends[slots])
        return held

    def before(self, instants: Times) -> Times:
        """How much of this set lies before each instant."""
        if not self:
            return np.zeros(len(instants))
        slots = np.maximum(np.searchsorted(self.starts, instants, "right") - 1, 0)
        starts = self.starts.take(slots)
        lengths = self.ends.take(slots) - starts
        amounts: Times = self._reached.take(slots) - lengths
        amounts += np.minimum(np.maximum(instants - starts, 0), lengths)
        return amounts

    def within(self, starts: Times, ends: Times) -> Times:
        """How much of this set lies inside each of some spans."""
        if not self:
            return np.zeros(len(starts))
        if len(starts) <= _AT_ONCE:
            return np.maximum(self.before(ends) - self.before(starts), 0)
        parts = (slice(first, first + _AT_ONCE) for first in range(0, len(starts), _AT_ONCE))
        return np.concatenate([self.within(starts[part], ends[part]) for part in parts])

    def under(self, events: Records) -> Times:
        return self.within(*starts_and_ends(events))

    def instant_after(self, amounts: Times) -> Times:
        """The inverse of `before`, for a set that is not empty."""
        reached = self._reached
        slots = np.minimum(np.searchsorted(reached, amounts, "left"), len(self) - 1)
        instants: Times = self.ends[slots] - np.maximum(reached[slots] - amounts, 0)
        return instants


def by_start(events: Records) -> Records:
    """A trace's events, the earliest first."""
    return events.profile.at(events.indices[np.argsort(starts_and_ends(events)[0], kind="stable")])


def _sorted_with_reach(starts: Times, ends: Times) -> tuple[Times, Times, Times]:
    order = np.argsort(starts, kind="stable")
    if not (is_kept := ends > starts).all():
        order = order.compress(is_kept.take(order))
    ends = ends.take(order)
    return starts.take(order), ends, np.maximum.accumulate(ends)
