"""The events of a trace that are far slower the first time than later."""

import numpy as np

from tracelint.analysis.statistics import group_numbers, median
from tracelint.analysis.timeline.activity import busy, launched_by, runtime_calls
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import host_waits
from tracelint.analysis.warmup.compilation import LEAST_SPIKE_US, SPIKE_RATIO, compile_time
from tracelint.analysis.warmup.opening import (
    in_opening,
    launch_new_kernels,
    same_names,
    steps_before,
)
from tracelint.model.profile import NONE, Indices, Mask, Records, Times, distinct
from tracelint.model.trace import Trace
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import Kind, Role

# No allocation or query takes this long on an idle GPU unless it starts something up.
START_UP_US = 100_000.0
LIBRARY_LOAD_US = 10_000.0
# An op that loops spends up to this long itself on each call that it makes.
PER_CALL_US = 20.0
# Without shapes, a first call must also stand out from the slowest later one, or it may just be
# the largest input.
_OVER_SLOWEST = 3.0
# A delay that comes again at this share of its length is a stall, and warming up will not end it.
_RECURS = 0.5


UsualTimes = dict[int, float]
"""For each slow first call, the median time of the later ones."""


def outside_compilation(trace: Trace, events: Records) -> Records:
    return events.where(~compile_time(trace).holds(trace.starts[events.indices]))


def slow_calls(trace: Trace) -> Records:
    """The runtime calls that load a kernel or start something up."""
    events = runtime_calls(trace).named(calls.RUNTIME_CALL).not_named(calls.SYNC)
    events = outside_compilation(trace, events)
    if trace.with_role(Role.COUNTER_RANGE):  # Every launch is slow, since it is replayed.
        events = events.not_named(calls.LAUNCH)
    long = events.where(events.times_us > LEAST_SPIKE_US)
    # A call that is slow while the GPU works is waiting for it, or for room in its queue.
    idle = long.times_us - busy(trace).under(long)
    long = long.where((idle > LEAST_SPIKE_US) & (idle > long.times_us / 2))
    long = long.where(~long.matching(calls.COPY_CALL) | _create_context(trace, long))
    loading = long.matching(calls.SETUP_CALL) | _load_kernels(trace, long.indices)
    long = long.where(in_opening(trace, long.indices) | loading)
    peers = same_names(trace, events, long).indices
    work, parents = launched_by(trace, peers), trace.parents[peers]
    purpose = np.where(work >= 0, work, np.where(trace.kinds[parents] == Kind.OP, parents, NONE))
    purposes = np.where(purpose >= 0, trace.name_ids[purpose], NONE)
    groups = group_numbers(trace.name_ids[peers], purposes)
    firsts = _slow_firsts(trace, peers, groups, trace.times_us(peers), long, alone=True)
    certain = (long.times_us > START_UP_US) & in_opening(trace, long.indices)
    recurring = trace.at(peers[~in_opening(trace, peers)])
    recurring = recurring.where(recurring.times_us > START_UP_US / SPIKE_RATIO)
    certain &= ~same_names(trace, long, recurring).holds(long.indices)
    certain |= long.matching(calls.SETUP_CALL)
    return trace.at(list(firsts)) | long.where(certain)


def _create_context(trace: Trace, copies: Records) -> Mask:
    """Which copy calls are long before the GPU has done anything, so that they wait for nothing."""
    starts, records = trace.starts[copies.indices], launched_by(trace, copies.indices)
    delayed = (records >= 0) & (trace.starts[records] - starts > START_UP_US)
    creating: Mask = delayed & (busy(trace).before(trace.starts[records]) == 0)
    return creating & ~trace.name_matches(calls.DOWNLOAD, records)


def _load_kernels(trace: Trace, launches: Indices) -> Mask:
    """Which runtime calls the trace shows to load their kernel, which can happen in any step."""
    loads = trace.select(Kind.OVERHEAD).named(calls.MODULE_LOADING)
    loads |= trace.select(Kind.RUNTIME).named(calls.LOAD_CALL)
    recorded = Intervals.of(loads).under(trace.at(launches)) > 0
    loading = recorded | launch_new_kernels(trace, launches)
    return loading & trace.name_matches(calls.KERNEL_LAUNCH, launches)


def autotuned(trace: Trace) -> Records:
    """The opening's convolutions in which cuDNN's benchmark mode times algorithms with events."""
    timers = runtime_calls(trace).named(calls.EVENT_SYNC).indices
    owners = trace.enclosing(timers, trace.select(Kind.OP).named(ops.CONVOLUTION_OP))
    owners = distinct(owners[owners >= 0])
    return outside_compilation(trace, trace.at(owners[in_opening(trace, owners)]))


def slow_ops(trace: Trace) -> tuple[UsualTimes, UsualTimes]:
    """First calls that are slow in their own time, and ops that are slow with what they call."""
    events = trace.select(Kind.OP, Kind.ANNOTATION)
    long = events.where(events.times_us > LEAST_SPIKE_US)
    loading, stalling = _slow_to_launch(trace, long)
    long = (long.where(in_opening(trace, long.indices)) | loading) - stalling
    long = outside_compilation(trace, long)
    if steps_before(trace):
        long = long.not_named(ops.DATA_LOADER)  # Its workers have started, and now lag.
    long = long.not_named(f"{ops.COMPILE_WRAPPER}|{ops.STEP}")
    if not trace.select(Kind.RUNTIME):  # Then a wait for the GPU shows as the op's own time.
        long = long.not_named(ops.MAY_WAIT)
    copying = Intervals.of(runtime_calls(trace).named(calls.COPY_CALL))
    waiting = host_waits(trace).intervals() | copying
    long = long.where((busy(trace) | waiting).under(long) < long.times_us / 2)
    peers = same_names(trace, events, long).indices
    groups = group_numbers(trace.name_ids[peers], trace.details.ids[peers])
    own = _slow_firsts(trace, peers, groups, trace.self_times_us(peers), long, alone=False)
    quiet = long.named(ops.ATEN)
    quiet = quiet.where(waiting.under(quiet) == 0) - trace.inside(quiet, quiet)
    whole = _slow_firsts(trace, peers, groups, trace.times_us(peers), quiet, alone=False)
    # An op that only launches kernels needs no later call to show that this is not its usual time.
    called_once = np.bincount(trace.name_ids[peers], minlength=len(trace.names)) == 1
    alone = long.holds(loading.indices) & called_once[trace.name_ids[loading.indices]]
    return own | dict.fromkeys(loading.indices[alone].tolist(), 0.0), whole


def _slow_to_launch(trace: Trace, long: Records) -> tuple[Records, Records]:
    """The ops that take long to launch: those that load a library, and those that do so again."""
    launches = runtime_calls(trace).named(calls.KERNEL_LAUNCH).indices
    slow = long.where(long.times_us > LIBRARY_LOAD_US).named(ops.ATEN).not_named(ops.TRANSFER_OP)
    slow = slow.where(trace.at(trace.parents[launches]).holds(slow.indices))
    slow = slow.where(trace.self_times_us(slow.indices) > LIBRARY_LOAD_US)
    if not slow:
        return slow, slow
    inner_calls = np.bincount(trace.parents[trace.parents >= 0], minlength=len(trace))
    slow = slow.where(trace.self_times_us(slow.indices) > PER_CALL_US * inner_calls[slow.indices])
    names, times = trace.name_ids[slow.indices], trace.self_times_us(slow.indices)
    late = ~in_opening(trace, slow.indices)
    longest_late = np.zeros(len(trace.names))
    np.maximum.at(longest_late, names[late], times[late])
    # A late call counts itself, so it takes two of them.
    again = np.where(
        late, np.bincount(names, late)[names] > 1, longest_late[names] > _RECURS * times
    )
    loaders = trace.at(trace.parents[launches[_load_kernels(trace, launches)]])
    return slow.where(~again & (~late | loaders.holds(slow.indices))), slow.where(again)


def _slow_firsts(
    trace: Trace, peers: Indices, groups: Indices, times: Times, suspects: Records, *, alone: bool
) -> UsualTimes:
    """The suspects that are first in their group and far slower. With `alone`, groups of 1 too."""
    order = np.lexsort((trace.starts[peers], groups))
    peers, times = peers[order], times[order]
    edges = np.append(np.flatnonzero(np.diff(groups[order], prepend=-1)), len(peers))
    found = {}
    for slot in np.flatnonzero(suspects.holds(peers[edges[:-1]])).tolist():
        first, later = times[edges[slot]], times[edges[slot] + 1 : edges[slot + 1]]
        usual = median(later)
        has_shapes = any(trace.shapes(int(peers[edges[slot]])) or ())
        over_slowest = 1 / _RECURS if has_shapes else _OVER_SLOWEST
        bar = max(LEAST_SPIKE_US, SPIKE_RATIO * usual, over_slowest * later.max(initial=0))
        if first > bar and (len(later) or alone):
            found[int(peers[edges[slot]])] = usual
    return found
