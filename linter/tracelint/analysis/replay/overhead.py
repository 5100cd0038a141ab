"""The share of the host's time that is the profiler's own."""

from collections.abc import Iterator

import numpy as np

from tracelint.analysis.accounting.evidence import has_call_stacks
from tracelint.analysis.replay.player import Edit, Player
from tracelint.model.profile import Indices, Times
from tracelint.model.trace import Trace
from tracelint.vocabulary.kinds import Kind

# What recording one event costs: the correction of arXiv 2201.07821. A frame is cheaper.
_EVENT_US = {Kind.OP: 2.0, Kind.ANNOTATION: 2.0, Kind.RUNTIME: 4.0, Kind.PYTHON: 1.0}
# Older profilers walk and format the whole Python stack in every op.
_CALL_STACK_US = 18.0
MOST_SLOWDOWN = 2.7
"""How many times slower the host runs with shapes, stacks and memory recorded, on small ops."""


def overhead_shares(player: Player) -> Times:
    """For each gap, the estimated cost of recording its events, as a share of its time."""
    trace, threads, gaps = player.graph.trace, player.graph.threads, player.gaps_us(Edit())
    cost = np.zeros(len(gaps))
    for events, event_us in _recording_costs(trace):
        events = player.graph.window.holding(events, trace.starts.take(events))
        events = events[threads.of(events) >= 0]
        places = np.sort(threads.place(threads.of(events), trace.starts[events]))
        cost += event_us * np.diff(np.searchsorted(places, player.points))
    shares: Times = np.divide(cost, gaps, where=gaps > 0, out=np.zeros(len(gaps)))
    return shares


def _recording_costs(trace: Trace) -> Iterator[tuple[Indices, float]]:
    for kind, event_us in _EVENT_US.items():
        yield trace.select(kind).indices, event_us
    if has_call_stacks(trace):
        yield trace.select(Kind.OP).indices, _CALL_STACK_US
