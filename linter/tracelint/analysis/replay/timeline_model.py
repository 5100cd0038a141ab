"""The replay of one trace, with whichever changes it is asked about."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from tracelint.analysis.accounting.ledger import loader_batches
from tracelint.analysis.accounting.totals import steady_time
from tracelint.analysis.replay.edits import edit_for, is_certain
from tracelint.analysis.replay.graph import Graph
from tracelint.analysis.replay.host_edges import waiting_calls
from tracelint.analysis.replay.outcome import Outcome, Outlook
from tracelint.analysis.replay.overhead import MOST_SLOWDOWN, overhead_shares
from tracelint.analysis.replay.player import Edit, Player
from tracelint.analysis.replay.resources import Engines, waits_for_workers
from tracelint.analysis.replay.selection import host_places
from tracelint.analysis.replay.streams import Streams
from tracelint.analysis.replay.window import choose_window
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.model.changes import Operation
from tracelint.model.finding import Limit
from tracelint.model.profile import Indices, Times
from tracelint.model.trace import Trace
from tracelint.vocabulary.kinds import HOST, Kind

# Every wait is held against every stream. Real jobs have some dozen streams, and a few threads.
_MOST_PAIRS = 20_000_000
_MOST_LANES = 2_000
# A resource that is in use for this much of a step is its limit.
_SATURATED = 0.85
_HALVINGS = 12


class Replay:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._player, self._engines = graph, Player(graph), Engines(graph)
        self._edits: dict[tuple[Operation, Outlook], Edit | None] = {}
        # A change is played with and without the profiler's overhead, one after the other.
        self._changed = lru_cache(maxsize=2)(self._with_gaps)
        self._laps_us: dict[object, float] = {}
        self._paced_us = 0.0
        window, gaps = graph.window, self._player.gaps_us(Edit())
        once = self._player.once(Edit(), gaps)
        self.error = abs(once / window.recorded_us - 1)
        """How far the unchanged replay is from the recording, as a share of the recorded time."""
        self.step_us = None
        if (
            window.repeats
        ):  # The recording also fills and drains the GPU's queue, which a step does not.
            self.step_us = window.recorded_us * self._player.in_a_loop(Edit(), gaps) / (once or 1)
        self._host_shares: Times | float = 1.0
        self._paced_outlooks = set(Outlook) if waits_for_workers(graph) else {Outlook.WORST}
        if waits_for_workers(graph, at_all=True):
            on_host = float((window.ends - window.starts) @ window.weights)
            self._paced_us = min(on_host, self._unchanged_us(gaps))
        unprofiled = graph.trace.unprofiled_step_us if window.repeats else None
        # No step is shorter than its GPU work, so a figure that is must be of something else.
        least_us = max(self._engines.loads_us(graph.work_us).values(), default=0.0)
        self.knows_overhead = unprofiled is not None and unprofiled > _SATURATED * least_us
        if unprofiled and self.knows_overhead:
            self._host_shares, self.step_us = self._fitted(unprofiled, gaps), unprofiled

    def play(
        self, operations: Sequence[Operation], outlook: Outlook, *, less_overhead: bool = False
    ) -> Outcome:
        edits = self._edits_for(operations, outlook)
        (edit, gaps_us), shares = self._changed(edits), self._host_shares
        if less_overhead:
            shares = np.maximum(1 - self._overhead, 1 / MOST_SLOWDOWN)
        gaps_us = gaps_us * shares
        if (key := (edits, less_overhead)) not in self._laps_us:
            self._laps_us[key] = self._lap_us(edit, gaps_us)
        return self._limited(self._laps_us[key], edit, gaps_us, outlook)

    @property
    def player(self) -> Player:
        return self._player

    def edit(self, operations: Sequence[Operation], outlook: Outlook) -> Edit:
        return sum(self._edits_for(operations, outlook), Edit())

    def _edits_for(self, operations: Sequence[Operation], outlook: Outlook) -> tuple[Edit, ...]:
        """Those that change something. Equal ones are the same objects, and are played once."""
        keys = [(each, Outlook.LIKELY if is_certain(each) else outlook) for each in operations]
        for key in keys:
            if key not in self._edits:
                self._edits[key] = edit_for(self._player, *key) or None
        return tuple(edit for key in keys if (edit := self._edits[key]) is not None)

    def _with_gaps(self, edits: Sequence[Edit]) -> tuple[Edit, Times]:
        edit = sum(edits[1:], edits[0]) if edits else Edit()
        return edit, self._player.gaps_us(edit)

    @cached_property
    def _overhead(self) -> Times:
        return overhead_shares(self._player)

    def _fitted(self, step_us: float, gaps_us: Times) -> Times:
        """The host's shares at which a step takes this long. Gaps with most events shrink most."""
        self._paced_us = min(self._paced_us, step_us)
        low, high = -12.0, 12.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            shares: Times = 1 / (1 + 2**middle * self._overhead)
            too_long = self._unchanged_us(gaps_us * shares) > step_us
            low, high = (middle, high) if too_long else (low, middle)
        return shares

    def _unchanged_us(self, gaps_us: Times) -> float:
        return self._limited(self._lap_us(Edit(), gaps_us), Edit(), gaps_us, Outlook.LIKELY).time_us

    def _lap_us(self, edit: Edit, gaps_us: Times) -> float:
        play = self._player.in_a_loop if self._graph.window.repeats else self._player.once
        return play(edit, gaps_us)

    def _limited(self, lap_us: float, edit: Edit, gaps_us: Times, outlook: Outlook) -> Outcome:
        """A lap's time, held to what the resources allow, and what limits it."""
        graph, player = self._graph, self._player
        work_us = graph.work_us * edit.kept
        loads = self._engines.loads_us(work_us)
        paced_us = self._paced_us if outlook in self._paced_outlooks else 0.0
        beside = max(edit.beside_us, paced_us / edit.loading_rate)
        # At best, work that took turns on several streams would fit side by side.
        floors = () if outlook is Outlook.BEST else loads.values()
        time = max(lap_us, beside, *floors)
        if beside >= time * (1 - 1e-6):
            return Outcome(time, Limit.OVERLAPPED if beside == edit.beside_us else Limit.LOADER)
        streams = np.bincount(graph.stream, (work_us + player.turns_us(edit)) * graph.weights)
        on_gpu = max(streams.max(initial=0), sum(loads.values()))
        on_host = self._host_load_us(gaps_us)
        if (
            max(on_gpu, on_host) < _SATURATED * time
            and (np.isfinite(graph.wait_lags - edit.released_us)).any()
        ):
            return Outcome(time, Limit.WAITS)
        if on_gpu > on_host:
            return Outcome(time, max(loads, key=loads.__getitem__))
        loading = (self._loading - edit.gone).total
        return Outcome(time, Limit.LOADER if loading > gaps_us.sum() / 2 else Limit.HOST)

    @cached_property
    def _loading(self) -> Intervals:
        return host_places(self._graph, loader_batches(self._graph.trace)) - self._graph.idle

    def _host_load_us(self, gaps_us: Times) -> float:
        """The time of the busiest process, whose threads mostly take turns."""
        mains, weights = self._gap_owners
        return float(np.bincount(mains, gaps_us * weights).max(initial=0))

    @cached_property
    def _gap_owners(self) -> tuple[Indices, Times]:
        """For each gap, the main thread of its process and the weight of its part."""
        threads, window, points = self._graph.threads, self._graph.window, self._player.points
        parts = np.maximum(np.searchsorted(window.starts, threads.instant_at(points[1:])) - 1, 0)
        return threads.mains[threads.thread_at(points[1:])], window.weights[parts]


def replay_of(trace: Trace) -> Replay | None:
    """None for a trace without host events or steady time, or whose work is tied to no launch."""
    if not trace.select(*HOST) or not steady_time(trace):
        return None
    streams = Streams(trace)
    calls = trace.select(Kind.RUNTIME).indices
    lanes = streams.count + np.count_nonzero(np.bincount(trace.lanes(calls)))
    if lanes > _MOST_LANES or lanes * len(waiting_calls(trace)) > _MOST_PAIRS:
        return None
    if len(streams) and not (streams.calls >= 0).any():
        return None
    window = choose_window(trace, streams)
    return Replay(Graph(trace, streams, window)) if window.recorded_us > 0 else None
