"""The host's threads, laid end to end on one axis, and the moments when they hand over."""

import numpy as np
from msgspec import Struct

from tracelint.analysis.replay.streams import TICK_US
from tracelint.analysis.replay.window import Window
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.steps import steps
from tracelint.model.profile import NONE, Indices, Mask, Records, Times, distinct
from tracelint.model.trace import Trace
from tracelint.vocabulary.kinds import HOST, Kind


class Bursts(Struct, frozen=True):
    """The stretches in which helper threads, such as autograd's, work for their main thread."""

    threads: Indices
    starts: Times
    ends: Times
    awaited: Mask
    """Whether the main thread does nothing meanwhile, and so is taken to wait for it."""


class Threads:
    """The threads that launch or wait, and the main thread of each of their processes.

    A *place* is an instant on one thread, as one number, so that `Intervals` can hold the time of
    all threads at once.
    """

    def __init__(self, trace: Trace, window: Window, calls: Indices) -> None:
        self._trace = trace
        self._origin = float(window.starts[0]) - 1
        self._width = float(window.ends[-1]) - self._origin + 1
        host = np.flatnonzero((trace.ends > window.starts[0]) & (trace.starts < window.ends[-1]))
        host = host[np.isin(trace.kinds[host], HOST, kind="table")]
        callers = self._owners(calls)
        events = trace.at(np.append(host, callers)) or trace.select(*HOST)
        leaders = _main_lanes(trace, events, distinct(trace.lanes(callers)))
        lanes = np.array(sorted(leaders), np.int64)
        self._numbers = np.full(len(trace.tracks), NONE)
        self._numbers[lanes] = np.arange(len(lanes))
        self.mains: Indices = self._numbers[[leaders[lane] for lane in lanes.tolist()]]
        """For each thread, the main thread of its process."""
        busy = trace.at(host[trace.kinds[host] != Kind.ANNOTATION])
        self.bursts = self._bursts(busy.where(window.part_at(trace.starts[busy.indices]) >= 0))
        self.idle = self._idle(window)
        """The places that take no time in a replay, unless a dependency holds the thread there."""

    def __len__(self) -> int:
        return len(self.mains)

    def of(self, events: Indices) -> Indices:
        """Each host event's thread, or NONE if that thread is not replayed."""
        return self._numbers[self._trace.lanes(self._owners(events))]

    def place(self, threads: Indices, instants: Times | float) -> Times:
        places: Times = threads * self._width + np.clip(instants - self._origin, 0, self._width - 1)
        return places

    def thread_at(self, places: Times) -> Indices:
        # Threads lie a microsecond apart, so half of one keeps rounding out of it.
        threads: Indices = np.floor((places + 0.5) / self._width).astype(np.int64)
        return threads

    def instant_at(self, places: Times) -> Times:
        return places - self.thread_at(places) * self._width + self._origin

    def during(self, threads: Indices, starts: Times, ends: Times) -> Intervals:
        on, threads = threads >= 0, threads[threads >= 0]
        return Intervals.union(self.place(threads, starts[on]), self.place(threads, ends[on]))

    def spent_in(self, events: Indices) -> Intervals:
        """The places of these host events, and of the bursts that they wait for."""
        starts, ends = self._trace.starts.take(events), self._trace.ends.take(events)
        near = (ends > self._origin) & (starts < self._origin + self._width)
        own = self.during(self.of(events[near]), starts[near], ends[near])
        bursts = self.bursts
        inside = bursts.awaited & own.holds(self.place(self.mains[bursts.threads], bursts.starts))
        return own | self.during(bursts.threads[inside], bursts.starts[inside], bursts.ends[inside])

    def across_process(self, mains: Indices, starts: Times, ends: Times) -> Intervals:
        """The same instants on every thread of each main thread's process."""
        rows, threads = np.nonzero(mains[:, None] == self.mains)
        return self.during(threads, starts[rows], ends[rows])

    def everywhere(self, when: Intervals) -> Intervals:
        """The same instants on every thread."""
        threads = np.repeat(np.arange(len(self)), len(when))
        return self.during(threads, np.tile(when.starts, len(self)), np.tile(when.ends, len(self)))

    def _owners(self, events: Indices) -> Indices:
        # Some backends record their runtime calls on a thread of their own, under their ops.
        parents = self._trace.parents[events]
        return np.where(parents >= 0, parents, events)

    def _bursts(self, busy: Records) -> Bursts:
        trace, threads = self._trace, self.of(busy.indices)
        found = [(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0, bool))]
        for helper in np.flatnonzero(self.mains != np.arange(len(self))).tolist():
            working = Intervals.of(busy.where(threads == helper))
            if not working:
                continue
            main = busy.indices[threads == self.mains[helper]]
            marks = np.sort(np.concatenate([trace.starts[main], trace.ends[main]]))
            opened = np.searchsorted(marks, working.starts, "right")
            closed = np.searchsorted(marks, working.ends, "left")
            firsts = np.append(True, opened[1:] > closed[:-1])
            lasts = np.append(firsts[1:], True)
            starts, ends = working.starts[firsts], working.ends[lasts]
            in_a_call = Intervals.of(trace.at(main[trace.kinds[main] == Kind.RUNTIME]))
            awaited = (closed[lasts] <= opened[firsts]) & ~in_a_call.holds(starts)
            found.append((np.full(len(starts), helper), starts, ends, awaited))
        return Bursts(*map(np.concatenate, zip(*found, strict=True)))

    def _idle(self, window: Window) -> Intervals:
        bursts, numbers = self.bursts, np.arange(len(self))
        played = self.everywhere(Intervals.union(window.starts, window.ends) - window.unsteady)
        leaders = numbers[self.mains == numbers]
        main = self.during(leaders, np.full(len(leaders), -np.inf), np.full(len(leaders), np.inf))
        awaited = np.where(bursts.awaited, self.mains[bursts.threads], NONE)
        working = main - self.during(awaited, bursts.starts, bursts.ends)
        working |= self.during(bursts.threads, bursts.starts, bursts.ends + TICK_US)
        return Intervals.between(0, len(self) * self._width) - (played & working)


def _main_lanes(trace: Trace, host: Records, calling: Indices) -> dict[int, int]:
    """For each lane that is replayed, that of its process's main thread.

    The main thread is the one that marks the steps, or else the one that works for longest.
    """
    marking = set(trace.lanes(steps(trace).markers.indices).tolist())
    wanted = set(calling.tolist())
    leaders: dict[int, int] = {}

    def claim(thread: tuple[int, Records]) -> tuple[bool, bool, float]:
        lane, events = thread[0], thread[1].indices
        extent = float(trace.ends[events].max() - trace.starts[events].min())
        return lane in marking, lane in wanted, extent

    for process in host.grouped(trace.processes(host.indices)).values():
        threads = process.grouped(trace.lanes(process.indices))
        main = max(threads.items(), key=claim)[0]
        if own := wanted & threads.keys():
            leaders |= dict.fromkeys([main, *own], main)
        elif not wanted and (main in marking or not leaders):
            leaders = {main: main}
    return leaders
