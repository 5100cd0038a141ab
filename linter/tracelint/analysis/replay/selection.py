"""Finds the places, the work and the waits in a graph that a change's records stand for."""

import numpy as np

from tracelint.analysis.replay.graph import Graph
from tracelint.analysis.replay.streams import TICK_US
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.model.profile import Mask, Records
from tracelint.vocabulary.kinds import HOST, Kind

_IS_ON_HOST = np.array([kind in (*HOST, Kind.PYTHON, Kind.OVERHEAD) for kind in sorted(Kind)])


def on_host(records: Records) -> Records:
    return records.where(_IS_ON_HOST.take(records.profile.kinds.take(records.indices)))


def host_places(graph: Graph, records: Records) -> Intervals:
    return graph.threads.spent_in(on_host(records).indices)


def launched_in(graph: Graph, records: Records) -> Mask:
    """For each piece of played work: whether it is one of the records, or launched inside one."""
    inside = host_places(graph, records).holds(graph.launch_places)
    return inside | records.holds(graph.work) | records.holds(graph.calls)


def waits_among(graph: Graph, records: Records) -> Mask:
    """For each wait: whether it is one of the records, is inside one, or is for a copy of them."""
    waits, trace = graph.waits, graph.trace
    spent = host_places(graph, records)
    copies = records.where(trace.kinds[records.indices] == Kind.COPY)
    return (
        spent.holds(graph.threads.place(graph.wait_threads, waits.blocked_from))
        # A blocking copy ends in a sync of its own, which stands for the whole wait too.
        | spent.holds(graph.threads.place(graph.wait_threads, waits.returned - TICK_US))
        | records.holds(waits.calls)
        | trace.at(trace.launches[copies.indices]).holds(waits.calls)
    )
