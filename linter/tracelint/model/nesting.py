"""Works out which event lies inside which, on whole columns."""

import numpy as np

from tracelint.model.profile import NONE, Indices, Mask, Times, narrowed

AT_ONCE = 1 << 16
"""The working arrays of so many events stay in the processor's cache."""


def innermost_holders(lanes: Indices, starts: Times, ends: Times) -> Indices:
    """For spans sorted by lane, then start, then longest first: the position of each one's parent.

    Clocks are rounded and the runtime's differs from the framework's, so a child may stick out
    of its parent by a microsecond.
    """
    parents = np.arange(-1, len(starts) - 1, dtype=np.int32)
    parents[np.flatnonzero(lanes[1:] != lanes[:-1]) + 1] = NONE
    for first in range(0, len(starts), AT_ONCE):
        part = slice(first, first + AT_ONCE)
        probes = ends[part] - np.minimum((ends[part] - starts[part]) / 4, 1.0)
        unsettled, candidates = np.arange(first, first + len(probes)), parents[part]
        # Start from the previous span, and jump to its candidate until one reaches far enough.
        while len(short := np.flatnonzero((ends.take(candidates) < probes) & (candidates >= 0))):
            unsettled, probes = unsettled.take(short), probes.take(short)
            parents[unsettled] = candidates = parents.take(candidates.take(short))
    return parents


def marked_ancestors(parents: Indices, marked: Mask, *, outermost: bool) -> Indices:
    """The nearest (or farthest) marked event among each event and its ancestors, or NONE.

    Each pass doubles how far up every event has looked, so deep nesting takes few passes.
    """
    found = np.where(marked, np.arange(len(parents)), NONE)
    reach = parents.copy()
    while len(climbing := np.flatnonzero(reach >= 0)):
        own, above = found[climbing], found[reach[climbing]]
        found[climbing] = np.where(above >= 0 if outermost else own < 0, above, own)
        reach[climbing] = reach[reach[climbing]]
    return found


def subtree_totals(parents: Indices, amounts: Times) -> Times:
    """Each event's amount, with those of all events nested in it."""
    totals, reach = amounts.copy(), parents.copy()
    while len(climbing := np.flatnonzero(reach >= 0)):
        totals += np.bincount(reach[climbing], totals[climbing], len(parents))
        reach[climbing] = reach[reach[climbing]]
    return totals


def outermost_of_group(parents: Indices, groups: Indices) -> Mask:
    """Which events have no ancestor in their own group."""
    sizes = subtree_totals(parents, np.ones(len(parents))).astype(np.int64)
    # Number the events depth first, so that each one's descendants follow it in one run.
    siblings = np.argsort(parents, kind="stable")
    before = np.cumsum(sizes[siblings]) - sizes[siblings]
    places = np.empty(len(parents), np.int64)
    places[siblings] = 1 + before - before[np.searchsorted(parents[siblings], parents[siblings])]
    reach = parents.copy()
    while len(climbing := np.flatnonzero(reach >= 0)):
        places[climbing] += places[reach[climbing]]
        reach[climbing] = reach[reach[climbing]]
    places += groups.astype(np.int64) * (len(parents) + 1)
    order = np.argsort(places)
    covered = np.maximum.accumulate((places + sizes)[order])
    outermost = np.ones(len(parents), bool)
    outermost[order[1:]] = places[order[1:]] >= covered[:-1]
    return outermost


def nesting_order(lanes: Indices, starts: Times, ends: Times, ranks: Indices) -> Indices:
    """The order that `innermost_holders` needs. Of equal spans, the lowest rank is outermost."""
    order = np.argsort(starts, kind="stable")  # Fast on nearly sorted input.
    lanes = narrowed(lanes)
    order = order.take(np.argsort(lanes.take(order), kind="stable"))
    # Few spans start together, so only those are sorted by the other keys.
    starts, by_lane = starts.take(order), lanes.take(order)
    follows = np.append(False, (starts[1:] == starts[:-1]) & (by_lane[1:] == by_lane[:-1]))
    slots = np.flatnonzero(follows | np.roll(follows, -1))
    tied = order.take(slots)
    order[slots] = tied[np.lexsort((ranks[tied], -ends[tied], np.cumsum(~follows[slots])))]
    return order
