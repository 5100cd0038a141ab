"""Plays a graph: each node happens as soon as all that it depends on has."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from tracelint.analysis.replay.graph import Graph
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.model.profile import Indices, Mask, Times, distinct


class Edit(Struct, frozen=True, eq=False):
    """Changes, in a graph's own terms. A plain number or flag holds for every entry."""

    gone: Intervals = Intervals.none()
    """The places on the host that take no time any more."""
    kept: Times | float = 1.0
    """For each piece of work, the share of its time that is left."""
    shares_launch: Mask | bool = False
    shares_kernel: Mask | bool = False
    released_us: Times | float = 0.0
    """For each wait, how much sooner than its work it may end: infinite if it no longer waits."""
    beside_us: float = 0.0
    """The time of the work that was moved beside the rest. No step can be shorter."""
    loading_rate: float = 1.0
    """How many times as fast as now a loader's workers deliver."""

    def __bool__(self) -> bool:
        others = (self.shares_launch, self.shares_kernel, self.released_us, self.beside_us)
        return bool(self.gone) or any(
            map(np.any, (self.kept != 1, self.loading_rate != 1, *others))
        )

    def __add__(self, other: "Edit") -> "Edit":
        return Edit(
            self.gone | other.gone,
            self.kept * other.kept,
            self.shares_launch | other.shares_launch,
            self.shares_kernel | other.shares_kernel,
            self.released_us + other.released_us,
            max(self.beside_us, other.beside_us),
            self.loading_rate * other.loading_rate,
        )


class Player:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.points = distinct(np.concatenate([graph.stops, graph.launch_places]))
        """The places whose times matter. The host's time between two of them is a *gap*."""
        self._stops = np.searchsorted(self.points, graph.stops)
        self._launches = np.searchsorted(self.points, graph.launch_places)
        threads = graph.threads.thread_at(self.points)
        self._gap_in_thread = threads[1:] == threads[:-1]
        # A lane's own order comes first, since a lone node reads its own time of the lap before.
        edges = (
            graph.thread_order,
            graph.stream_order,
            graph.launches,
            graph.host_waits,
            graph.stream_waits,
            graph.handovers,
            graph.arrivals,
        )
        self._sources = np.concatenate([kind.sources for kind in edges])
        targets = np.concatenate([*(kind.targets for kind in edges), graph.queue_stops])
        self._order = np.argsort(graph.ranks[targets], kind="stable")
        self._targets = targets[self._order].tolist()

    def gaps_us(self, edit: Edit) -> Times:
        return self._gaps_without(self.graph.idle | edit.gone) if edit.gone else self._recorded_gaps

    @cached_property
    def _recorded_gaps(self) -> Times:
        return self._gaps_without(self.graph.idle)

    def _gaps_without(self, free: Intervals) -> Times:
        clock = self.points - free.before(self.points)
        return np.where(self._gap_in_thread, np.maximum(np.diff(clock), 0), 0)

    def turns_us(self, edit: Edit) -> Times:
        is_gone = np.asarray(edit.shares_kernel | (edit.kept == 0))
        return np.where(is_gone, 0, self.graph.turn_us) if is_gone.any() else self.graph.turn_us

    def once(self, edit: Edit, gaps_us: Times) -> float:
        """The window's time as it was recorded: once through, behind the work that it found."""
        times = self._start()
        runs, backlog = self.graph.backlog()
        for run, left in zip(runs.tolist(), backlog.tolist(), strict=True):
            times[run] = left
        return self._lap(times, self._edges(edit, gaps_us), float(backlog.max(initial=0)))

    def in_a_loop(self, edit: Edit, gaps_us: Times) -> float:
        """A step's time in a long run. The first lap fills the queues, and the second is timed."""
        times, edges = self._start(), self._edges(edit, gaps_us)
        self._lap(times, edges, 0.0)
        return self._lap(times, edges, times[-1])

    def last_lap(self, edit: Edit, gaps_us: Times) -> tuple[Times, Times]:
        """Each node's time before the lap that is timed, and after it."""
        times, edges = self._start(), self._edges(edit, gaps_us)
        if self.graph.window.repeats:
            self._lap(times, edges, 0.0)
        else:
            for run, left in zip(*self.graph.backlog(), strict=True):
                times[run] = left
        before = np.array(times)
        self._lap(times, edges, 0.0)
        return before, np.array(times)

    def _start(self) -> list[float]:
        times = np.full(len(self.graph.ranks), -np.inf)
        times[self.graph.first_stops] = 0
        return list(times.tolist())

    def _lap(self, times: list[float], edges: tuple[list[int], list[float]], begun: float) -> float:
        """Update `times` in place, so that an edge from a later node reads the lap before."""
        for source, delay, target in zip(*edges, self._targets, strict=True):
            if (time := times[source] + delay) > times[target]:
                times[target] = time
        reached = np.maximum(times[self.graph.milestones[0] :], begun)
        return float(np.diff(reached, prepend=begun) @ self.graph.milestone_weights)

    def _edges(self, edit: Edit, gaps_us: Times) -> tuple[list[int], list[float]]:
        """Each edge's source and delay, in the order in which they are followed."""
        graph, clock = self.graph, np.append(0, np.cumsum(gaps_us))
        at_stops, turns = clock[self._stops], self.turns_us(edit)
        in_threads = np.maximum(at_stops - at_stops[graph.thread_order.sources], 0)
        taken = graph.work_us * edit.kept + turns
        runs = _by_run(np.add, taken, graph.run_starts)
        # From a piece's start to the end of its run, if nothing in the run holds the stream up.
        to_end = np.cumsum(runs)[graph.run_of] - np.cumsum(taken) + taken - turns
        launched = clock[self._launches] - at_stops[graph.governors] + graph.latency
        queue_sources, queue_delays = self._queue_edges(edit)
        delays = np.concatenate(
            [
                in_threads,
                runs,
                _by_run(np.maximum, launched + to_end, graph.run_starts),
                graph.wait_lags - edit.released_us,
                graph.stream_lag_us + to_end[graph.held_work],
                np.zeros(len(graph.handovers.sources) + len(graph.arrivals.sources)),
                queue_delays,
            ]
        )
        sources = np.append(self._sources, queue_sources)
        return sources[self._order].tolist(), delays[self._order].tolist()

    def _queue_edges(self, edit: Edit) -> tuple[Indices, Times]:
        """A launch waits for the work that is a queue's depth ahead of it, after the changes."""
        graph, checks = self.graph, self.graph.queue_checks
        if not len(checks):
            return checks, np.zeros(0)
        queued = graph.takes_room & ~np.asarray(edit.shares_launch) & (edit.kept > 0)
        counts, stream = np.append(0, np.cumsum(queued)), graph.stream[checks]
        first, last = (counts[np.searchsorted(graph.stream, stream, s)] for s in ("left", "right"))
        ahead = counts[checks] - graph.queue_depths[checks]
        lapped = ahead < first
        work = np.searchsorted(counts, ahead + lapped * (last - first), "right") - 1
        sources = graph.stream_order.targets[graph.run_of[np.clip(work, 0, len(queued) - 1)]]
        holds = queued[checks] & (last - first >= graph.queue_depths[checks])
        holds &= lapped == (graph.ranks[sources] > graph.ranks[graph.queue_stops])
        return sources, np.where(holds, 0, -np.inf)


def _by_run(reduce: np.ufunc, times: Times, starts: Indices) -> Times:
    reduced: Times = reduce.reduceat(times, starts) if len(times) else times
    return reduced
