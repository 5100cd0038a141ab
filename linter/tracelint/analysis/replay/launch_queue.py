"""A stream's launch queue. When it is full, a launch waits for room, which is not host work."""

import numpy as np
from msgspec import Struct

from tracelint.analysis.replay.streams import Streams
from tracelint.analysis.timeline.waits import PROMPT_US
from tracelint.model.profile import Indices, Mask, Times
from tracelint.model.trace import Trace
from tracelint.vocabulary import calls

# CUDA's queue holds about this many launches. A trace that fills it shows its own depth.
_USUAL_DEPTH = 1024
_LEAST_DEPTH = 256
_HELD_UP_RATIO = 3.0


class LaunchQueue(Struct, frozen=True):
    takes_room: Mask
    """For each slot: whether it has a launch to itself, as a graph's later kernels do not."""
    depths: Indices
    """For each stream."""
    held_up: Indices
    """The launch calls that waited for room."""
    own_us: Times
    """What each of those takes when there is room."""


def launch_queue(trace: Trace, streams: Streams) -> LaunchQueue:
    launches = streams.calls
    takes_room = (launches < 0) | (launches != np.roll(launches, 1)) | streams.opens_stream
    slots = np.flatnonzero(takes_room & trace.name_matches(calls.LAUNCH, launches))
    launches, stream = launches[slots], streams.stream[slots]
    times, own = trace.times_us(launches), np.zeros(len(slots))
    for is_graph, most in ((False, PROMPT_US), (True, np.inf)):
        alike = trace.name_matches(calls.GRAPH_LAUNCH, launches) == is_graph
        if alike.any():
            own[alike] = min(np.sort(times[alike])[alike.sum() // 10], most)
    held = (times > _HELD_UP_RATIO * own) & (streams.free_from[slots] > trace.ends[launches])
    given = np.cumsum(takes_room, dtype=np.int32)
    next_up = streams.first_unstarted(trace.ends[launches], stream)
    waiting = given[slots] - given[np.minimum(next_up, slots)]
    most_waiting = np.zeros(streams.count, waiting.dtype)  # `at` is slow where it must convert.
    np.maximum.at(most_waiting, stream, waiting)
    at_the_brim = held & (waiting > 0.9 * most_waiting[stream])
    most_held = np.bincount(stream[at_the_brim], minlength=streams.count)
    filled = (most_waiting >= _LEAST_DEPTH) & (most_held > _LEAST_DEPTH // 8)
    depths = np.where(filled, most_waiting, np.maximum(most_waiting, _USUAL_DEPTH))
    return LaunchQueue(takes_room, depths, launches[held], own[held])
