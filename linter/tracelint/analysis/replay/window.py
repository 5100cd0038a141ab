"""The parts of a trace that are replayed: its steady steps, or enough to stand for the rest."""

import numpy as np
from msgspec import Struct

from tracelint.analysis.accounting.totals import steady_time
from tracelint.analysis.replay.sampling import sample
from tracelint.analysis.replay.streams import Streams
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.activity import span
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.steps import steps
from tracelint.analysis.timeline.waits import host_waits
from tracelint.model.profile import NONE, Indices, Mask, Times
from tracelint.model.trace import Trace

# A trace with more kernels and copies than the first figure is sampled down to the second. One
# without steps is less alike from part to part, so more of it is kept.
_MOST_WORK, _SAMPLED_WORK = 20_000, 8_000
_MOST_WORK_WITHOUT_STEPS = 50_000
_LEAST_SAMPLED = 4
_WORK_IN_A_PART = 500
_LEAST_STEADY_SHARE = 0.9
_BETWEEN_MARKERS = 0.05


class Window(Struct, frozen=True):
    """Parts of the host's time, in order. GPU work belongs to the part that issued it."""

    starts: Times
    ends: Times
    weights: Times
    """How much of the result each part stands for. For steps, these add up to 1."""
    recorded_us: float
    """The weighted sum of the parts' times, each until its GPU work is over."""
    repeats: bool
    """Whether the parts are steps of a loop, so that the first follows the last."""
    unsteady: Intervals
    """Warm-up and time without GPU records, which is cut out of every thread and stream."""

    def part_at(self, instants: Times) -> Indices:
        """The part that holds each instant, or NONE."""
        parts = np.searchsorted(self.starts, instants, "right") - 1
        return np.where((parts >= 0) & (instants < self.ends[parts]), parts, NONE)

    def holding(self, events: Indices, instants: Times) -> Indices:
        """Those of a long trace's `events` whose instants lie in some part."""
        near = np.flatnonzero((instants >= self.starts[0]) & (instants < self.ends[-1]))
        return events.take(near[self.part_at(instants.take(near)) >= 0])


def choose_window(trace: Trace, streams: Streams) -> Window:
    unsteady = span(trace) - steady_time(trace)
    repeats = _has_loop(trace)
    bounds = _step_bounds(trace) if repeats else _stretch_bounds(trace, streams)
    done = streams.done_by(bounds)
    times = np.diff(done) - unsteady.within(done[:-1], done[1:])
    parts = np.flatnonzero(_usable(trace, bounds, done, times) if repeats else times >= 0)
    issued, waited = (
        np.diff(np.searchsorted(np.sort(instants), bounds))[parts]
        for instants in (streams.issued, host_waits(trace).starts)
    )
    most, sampled = (_MOST_WORK, _SAMPLED_WORK) if repeats else (_MOST_WORK_WITHOUT_STEPS,) * 2
    wanted = max(_LEAST_SAMPLED, len(parts) * sampled // max(int(issued.sum()), 1))
    weights = np.ones(len(parts))
    if issued.sum() > most and len(parts) > wanted:
        weights = sample(times[parts], waited, wanted, in_a_loop=repeats)
    weights /= len(parts) if repeats else 1
    parts, weights = parts[weights > 0], weights[weights > 0]
    recorded = float((times[parts] * weights).sum())
    return Window(bounds[parts], bounds[parts + 1], weights, recorded, repeats, unsteady)


def _has_loop(trace: Trace) -> bool:
    """Whether the steps stand for the run. Inferred ones must hold a good part of steady time."""
    marked, steady = steps(trace), steady_time(trace)
    if not marked:
        return False
    before = steady.before(marked.starts[:1])[0]
    inside = steady.within(marked.starts, marked.ends).sum()
    return bool(inside > 0 and (marked.declared or inside > before / 2))


def _step_bounds(trace: Trace) -> Times:
    marked = steps(trace)
    return np.append(marked.starts, marked.ends[-1]).clip(max=span(trace).ends[0])


def _stretch_bounds(trace: Trace, streams: Streams) -> Times:
    start, end = span(trace).starts[0], span(trace).ends[0]
    if len(streams) <= _MOST_WORK_WITHOUT_STEPS:
        return np.array([start, end])
    cuts = np.sort(streams.issued)[_WORK_IN_A_PART::_WORK_IN_A_PART]
    return np.concatenate([[start], cuts[cuts > start], [end]])


def _usable(trace: Trace, bounds: Times, done: Times, times: Times) -> Mask:
    """The steps that are steady and whole, or failing those, all."""
    usable: Mask = times >= _LEAST_STEADY_SHARE * np.diff(done)
    if not usable.any():
        usable = times > 0
    waits = host_waits(trace)
    holds_closing_sync = (waits.starts[waits.closing] < bounds[-1]).any()
    # A step lasts until the next starts, so the last one lacks whatever lies between two markers.
    between = np.diff(bounds)[:-1] - steps(trace).markers.times_us[:-1]
    typical = median(times[usable])
    cut_short = times[-1] < typical / 2 or median(between) > _BETWEEN_MARKERS * typical
    if usable[:-1].any() and (holds_closing_sync or cut_short):
        usable[-1] = False
    return usable
