"""What the profiler did not record. Time without its GPU records never counts as idle."""

import numpy as np
from msgspec import Struct

from tracelint.analysis.timeline.activity import (
    busy,
    launched_by,
    runtime_calls,
    span,
    unclassed_work,
)
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import Reason, host_waits
from tracelint.analysis.warmup.compilation import capture_time
from tracelint.analysis.warmup.steady import cold_time
from tracelint.model.dispatch import Trace, by_kind
from tracelint.model.profile import Profile, Records, per_profile
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import GPU_WORK, HOST, Kind, Role

# A wait ends within microseconds of the work that it waits for. This much more is unexplained.
_UNEXPLAINED_US = 2000.0
_UNEXPLAINED_SHARE = 0.25
# From a launch's return to the start of its kernel, on an idle GPU.
_LAUNCH_LATENCY_US = 20.0


class Missing(Struct, frozen=True):
    launches: Records
    """Launches whose GPU work was not recorded, away from the window's edges."""
    after_launches: Intervals
    waits: Records
    """Downloads and syncs with no GPU work to explain them."""
    under_waits: Intervals
    late_work: Records
    """Work that was launched, and then started only long after the GPU seemed free."""
    before_late_work: Intervals

    @property
    def when(self) -> Intervals:
        return self.after_launches | self.under_waits | self.before_late_work


@per_profile
def missing(trace: Trace) -> Missing:
    unaccounted = span(trace) - busy(trace) - cold_time(trace)
    waits, under_waits = _unexplained_waits(trace, unaccounted)
    launches, after_launches = _lost_launches(trace, unaccounted - under_waits)
    late_work, queued = queued_gaps(trace)
    long = queued.lengths > _UNEXPLAINED_US
    before_late = (queued.where(long) & unaccounted) - under_waits - after_launches
    return Missing(launches, after_launches, waits, under_waits, late_work.where(long), before_late)


def missing_records(profile: Profile) -> Missing | None:
    """What is missing, or None for a table and for a trace with no GPU work at all."""
    return by_kind(profile, lambda trace: missing(trace) if busy(trace) else None, lambda _: None)


@per_profile
def queued_gaps(trace: Trace) -> tuple[Records, Intervals]:
    """The idle time during which the next work had been launched already, and that work."""
    work = trace.select(*GPU_WORK).indices
    work = work[trace.launches[work] >= 0]
    gaps = span(trace) - busy(trace)
    if not len(work) or not gaps:
        return trace.at([]), Intervals.none()
    work = work[np.argsort(trace.starts[work], kind="stable")]
    starts, launched = trace.starts[work], trace.ends[trace.launches[work]]
    # If even the promptest kernel starts late, the two clocks differ by that much.
    skew = max(0.0, float((starts - launched).min()))
    slots = np.minimum(np.searchsorted(starts, gaps.ends), len(work) - 1)
    due = np.maximum(gaps.starts, launched[slots] + skew + _LAUNCH_LATENCY_US)
    # Or the window opened on a full queue. Either way the wait for the first work is not idle.
    due[0] = max(gaps.starts[0], launched[slots[0]] + _LAUNCH_LATENCY_US)
    kept = (starts[slots] == gaps.ends) & (due < gaps.ends)
    return trace.at(work[slots[kept]]), Intervals(due[kept], gaps.ends[kept])


def unrecorded_launches(profile: Profile) -> Records:
    """Every launch, if the profile has launches and no GPU work at all."""
    launches = profile.select(Kind.RUNTIME).named(calls.LAUNCH)
    if profile.select(*GPU_WORK):
        return profile.at([])
    return by_kind(profile, _outside_graph_capture, lambda _, rows: rows, launches)


def _outside_graph_capture(trace: Trace, launches: Records) -> Records:
    return launches.where(~capture_time(trace).holds(trace.starts[launches.indices]))


def counts_hardware_events(profile: Profile) -> bool:
    return bool(profile.with_role(Role.COUNTER_RANGE))


def _unexplained_waits(trace: Trace, unaccounted: Intervals) -> tuple[Records, Intervals]:
    waits = host_waits(trace)
    if not busy(trace):
        return trace.at([]), Intervals.none()
    idle_us = unaccounted.within(waits.starts, waits.ends)
    # A slow upload is the host staging pageable memory.
    reads = (waits.reasons == Reason.DOWNLOAD) | (waits.reasons == Reason.SYNC)
    suspect = reads & (idle_us > _UNEXPLAINED_US)
    suspect &= idle_us > _UNEXPLAINED_SHARE * (waits.ends - waits.starts)
    # The gaps between queued kernels add up under a long wait, and hide nothing.
    queued = queued_gaps(trace)[1]
    unaccounted -= queued.where(queued.lengths <= _UNEXPLAINED_US)
    still_idle_us = unaccounted.within(waits.starts, waits.ends)
    suspect &= still_idle_us > np.maximum(_UNEXPLAINED_US, idle_us / 2)
    during = Intervals.union(waits.starts[suspect], waits.ends[suspect])
    return trace.at(waits.calls[suspect]), during & unaccounted


def _lost_launches(trace: Trace, unaccounted: Intervals) -> tuple[Records, Intervals]:
    launches = _outside_graph_capture(trace, runtime_calls(trace).named(calls.LAUNCH))
    work = trace.select(*GPU_WORK).indices
    inner = trace.launches[work][trace.launches[work] >= 0]
    recorded = launched_by(trace, launches.indices) >= 0
    recorded |= trace.at(trace.parents[inner][trace.parents[inner] >= 0]).holds(launches.indices)
    lost = launches.where(~recorded)
    if not lost or (len(work) and not len(inner)):  # Without any link, nothing shows as lost.
        return trace.at([]), Intervals.none()
    # The lost work ran some time before the first work that was launched after it.
    linked = work[trace.launches[work] >= 0]
    linked = linked[np.argsort(trace.starts[trace.launches[linked]], kind="stable")]
    starts = trace.starts[lost.indices]
    slots = np.searchsorted(trace.starts[trace.launches[linked]], starts, "right")
    until = np.append(trace.starts[linked], np.inf)[slots]
    return lost, Intervals.union(starts, until) & unaccounted


def is_empty(profile: Profile) -> bool:
    """Whether a trace holds nothing but the profiler's own markers and closing sync."""
    if profile.select(*GPU_WORK).not_named(own := f"{ops.STEP}|{calls.DEVICE_SYNC}"):
        return False
    if profile.select(*HOST).not_named(own) or profile.select(Kind.PYTHON) or untimed(profile):
        return False
    return by_kind(profile, lambda trace: not unclassed_work(trace), lambda _: False)


def untimed(profile: Profile) -> Records:
    """Work with a timestamp of 0 among real ones, a negative duration, or no times at all."""
    return by_kind(profile, lambda trace: trace.at(trace.untimed), lambda table: table.at([]))


def launch_count(profile: Profile) -> int:
    runtime = by_kind(profile, runtime_calls, lambda table: table.select(Kind.RUNTIME))
    return runtime.named(calls.LAUNCH).count
