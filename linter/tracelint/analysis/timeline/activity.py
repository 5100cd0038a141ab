"""A trace's span, and when its GPUs work."""

import numpy as np

from tracelint.analysis.timeline.intervals import Intervals
from tracelint.model.profile import NONE, Indices, Records, distinct, per_profile
from tracelint.model.trace import Trace, starts_and_ends
from tracelint.vocabulary import calls
from tracelint.vocabulary.kinds import GPU_WORK, HOST, Kind, Role


@per_profile
def span(trace: Trace) -> Intervals:
    """The span runs from the first host or GPU work to the last.

    Python frames count only where there is nothing else: those that are open when the profiler
    starts or stops cover its own set-up and tear-down.
    """
    work = [trace.select(kind) for kind in (*HOST, *GPU_WORK)]
    if not any(work):
        work = [trace.select(Kind.PYTHON) or unclassed_work(trace)]
    first, last = np.inf, -np.inf
    for events in filter(None, work):
        starts, ends = starts_and_ends(events)
        if events.first().kind is Kind.ANNOTATION and (
            window := trace.with_role(Role.RECORDING_WINDOW)
        ):
            # A label that is open when recording stops is closed only later, on export.
            stop = trace.ends[window.indices].max()
            ends[(starts < stop) & (ends > stop)] = stop
        first, last = min(first, starts.min()), max(last, ends.max())
    return Intervals.between(first, last)


def unclassed_work(trace: Trace) -> Records:
    """Events that take time but that no vocabulary knows, as in another tool's trace."""
    other = trace.select(Kind.OTHER) - trace.with_role(Role.RECORDING_WINDOW)
    return other.where(other.times_us > 0)


@per_profile
def busy_by_device(trace: Trace) -> dict[object, Intervals]:
    devices = trace.by_device(trace.select(*GPU_WORK))
    return {device: Intervals.of(work) for device, work in devices.items()}


@per_profile
def busy(trace: Trace) -> Intervals:
    """The time during which at least one GPU works."""
    return Intervals.any_of(*busy_by_device(trace).values())


@per_profile
def _work_by_launch(trace: Trace) -> tuple[Indices, Indices]:
    work = trace.select(*GPU_WORK).indices
    work = work[np.argsort(trace.launches[work], kind="stable")]
    return trace.launches[work], work


def launched_by(trace: Trace, launches: Indices) -> Indices:
    """The first GPU record of each runtime call, or NONE."""
    keys, work = _work_by_launch(trace)
    if not len(work):
        return np.full(len(launches), NONE, np.int32)
    slots = np.minimum(np.searchsorted(keys, launches), len(work) - 1)
    return np.where((keys[slots] == launches) & (launches >= 0), work[slots], NONE)


@per_profile
def runtime_calls(trace: Trace) -> Records:
    """The runtime calls in order of thread and time, without the driver calls inside them."""
    return trace.outermost_in_order(Kind.RUNTIME)


@per_profile
def launching_threads(trace: Trace) -> Indices:
    """The threads that feed the GPU, whose calls or whose ops launch kernels."""
    launches = trace.select(Kind.RUNTIME).named(calls.LAUNCH).indices
    owners = trace.parents[launches]
    return distinct(trace.lanes(np.concatenate([launches, owners[owners >= 0]])))


def on_launching_threads(trace: Trace, events: Records) -> Records:
    """The events on threads that feed the GPU. A watchdog's waiting holds no kernel back."""
    threads = launching_threads(trace)
    if not len(threads):
        return events
    feeding = np.zeros(len(trace.tracks), bool)
    feeding[threads] = True
    return events.where(feeding[trace.lanes(events.indices)])
