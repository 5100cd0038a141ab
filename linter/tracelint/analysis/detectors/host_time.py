"""What the host does while the GPU idles for no more particular reason."""

from enum import StrEnum

import numpy as np
from msgspec import Struct

from tracelint.analysis.accounting.kernel_time import compute_kernels
from tracelint.analysis.accounting.ledger import Cause, Ledger, ledger
from tracelint.analysis.accounting.table_waits import cold_rows
from tracelint.analysis.detectors.fills.needless import needless_fills
from tracelint.analysis.detectors.optimizers import unfused_optimizers
from tracelint.analysis.detectors.wait_sites import blocking_copies
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.activity import on_launching_threads, runtime_calls
from tracelint.analysis.timeline.call_sites import by_calling_op, calling_ops
from tracelint.analysis.timeline.framework import is_plain_cuda
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import PROMPT_US
from tracelint.analysis.warmup.steady import cold_us, steady
from tracelint.model.changes import Change, RemoveTime
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import Profile, Record, Records
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import GPU_WORK, Kind

# No launch overhead makes a gap this long: the host is doing something else.
_LONG_GAP_US = 2000.0
_LONGEST_DISPATCH_US = 300.0
_HAS_OWN_CAUSE = "|".join(
    (calls.LAUNCH, calls.COPY_OR_SYNC, calls.MEMSET_CALL, calls.ALLOCATION, calls.ORDERING)
)


class Activity(StrEnum):
    LAUNCHING = "launch calls"
    SLOW_CALLS = "slow runtime calls"
    ALLOCATING = "allocation"
    CPU_OPS = "ops that launch nothing"
    DISPATCH = "op dispatch"
    COMPILE_WRAPPERS = "guards and compile wrappers"
    PYTHON = "Python"
    HOST_CODE = "the host's own code"
    """This stands for Python in a trace without ops."""
    OPS = "ops and their dispatch"
    """This stands for all ops in a table, which does not show what each call launched."""


class SlowHost(Struct, frozen=True):
    idle_us: float
    launches: int
    """A graph launch counts once."""
    graph_launches: int
    kernel_us: float | None
    """The median kernel's time; in a table, the mean."""
    activities: list[tuple[Activity, float]]
    """Each activity's share of the idle time, the largest first."""
    place: Record | None
    cpu_op: str | None = None
    """The op that launches nothing and takes the most time."""
    blocking_copies: int = 0
    long_gaps: int = 0
    long_gap_us: float = 0.0
    all_of_it: Change = Change()
    """The removal of whatever the host does while the GPU waits for it."""
    slow_calls: Records | None = None
    """The runtime calls that give the GPU no work and do not wait for it, yet take long."""
    shown_share: float = 1.0
    """The share of the host's time that a table's rows hold. The row limit cut the rest."""

    def share_of(self, activity: Activity) -> float:
        return dict(self.activities).get(activity, 0.0)


def slow_host(profile: Profile) -> SlowHost | None:
    idle_ledger = ledger(profile)
    if idle_ledger is None:
        return None
    claimed = sum(optimizer.gpu_idle_us for optimizer in unfused_optimizers(profile))
    claimed += sum(group.idle_us for group in needless_fills(profile))
    return by_kind(profile, _of_trace, _of_table, idle_ledger, claimed)


def _slow_calls(runtime: Records) -> Records:
    """Queries of the device and their like, which are slow in call after call."""
    profile, others = runtime.profile, runtime.not_named(_HAS_OWN_CAUSE)
    # A median is slow only if half of the calls are, and that is quicker to find.
    names = profile.name_ids.take(others.indices)
    is_slow = others.times_us / profile.calls(others.indices) > PROMPT_US
    others = others.where((2 * np.bincount(names, is_slow) >= np.bincount(names))[names])
    slow = profile.at([])
    for group in others.by_name().values():
        each = median(group.times_us / profile.calls(group.indices))
        if each > PROMPT_US and group.count > 1:
            slow |= group
    return slow


def _ranked(times: dict[Activity, float], least_us: float = 0.0) -> list[tuple[Activity, float]]:
    whole = max(sum(times.values()), least_us) or 1.0
    return sorted(((name, time / whole) for name, time in times.items()), key=lambda a: -a[1])


def _of_trace(trace: Trace, idle_ledger: Ledger, claimed_us: float) -> SlowHost:
    idle = idle_ledger.when[Cause.HOST]
    for wait in blocking_copies(trace):
        idle -= Intervals.of(wait.packing())
    runtime = on_launching_threads(trace, runtime_calls(trace))
    slow_calls = _slow_calls(steady(runtime))
    launches = steady(runtime_calls(trace).named(calls.LAUNCH))
    host_ops = on_launching_threads(trace, trace.select(Kind.OP))
    wrappers = host_ops.named(ops.COMPILE_WRAPPER)
    real = host_ops.not_named(f"{ops.COMPILE_WRAPPER}|{ops.AUTOGRAD_WRAPPER}")
    outermost = trace.outermost(real)
    gpu_calls = runtime_calls(trace).named(f"{calls.LAUNCH}|{calls.COPY_CALL}|{calls.MEMSET_CALL}")
    feeding = trace.enclosing((gpu_calls | trace.select(*GPU_WORK)).indices, outermost)
    on_cpu = (outermost - trace.at(feeding)).not_named(f"{ops.VIEW_OP}|{ops.ALLOCATING_OP}")
    unclaimed, times = idle, {}
    for activity, events in (
        (Activity.SLOW_CALLS, slow_calls),
        (Activity.LAUNCHING, runtime),
        (Activity.ALLOCATING, host_ops.named(ops.ALLOCATING_OP)),
        (Activity.CPU_OPS, on_cpu),
        (Activity.DISPATCH, outermost),
        (Activity.COMPILE_WRAPPERS, wrappers),
    ):
        before, unclaimed = unclaimed.total, unclaimed - Intervals.of(events)
        times[activity] = before - unclaimed.total
    in_python = host_ops and not is_plain_cuda(trace)
    times[Activity.PYTHON if in_python else Activity.HOST_CODE] = unclaimed.total
    activities = _ranked(times)
    gaps = idle.where(idle.lengths > _LONG_GAP_US)
    cpu_ops = next(iter(steady(on_cpu).by_name().values()), None)
    if slow_calls and activities[0][0] is Activity.SLOW_CALLS:
        place: Record | None = slow_calls.longest()
    elif cpu_ops and activities[0][0] is Activity.CPU_OPS:
        place = cpu_ops.longest()
    elif gaps.total > idle.total / 2:
        place = _at_longest_gap(trace, gaps, outermost)
    else:
        place = _typical_launcher(trace, launches or gpu_calls)
    return SlowHost(
        idle_us=max(0.0, idle.total - claimed_us),
        launches=len(launches),
        graph_launches=len(launches.named(calls.GRAPH_LAUNCH)),
        kernel_us=median(compute_kernels(trace).times_us) or None,
        activities=activities,
        place=place,
        cpu_op=cpu_ops.first().name if cpu_ops else None,
        blocking_copies=sum(wait.count for wait in blocking_copies(trace)),
        long_gaps=len(gaps),
        long_gap_us=gaps.total,
        all_of_it=Change((RemoveTime(launches, idle.starts, idle.ends),)),
        slow_calls=slow_calls,
    )


def _at_longest_gap(trace: Trace, gaps: Intervals, outermost: Records) -> Record | None:
    """The tightest op or label that holds most of the gap, or else what comes after it."""
    longest = int(gaps.lengths.argmax())
    gap = Intervals.between(gaps.starts[longest], gaps.ends[longest])
    events = outermost | on_launching_threads(trace, trace.select(Kind.ANNOTATION, Kind.PYTHON))
    holders = events.where(gap.under(events) > gap.total / 2).not_named(ops.STEP)
    if holders:
        return Record(trace, int(holders.indices[holders.times_us.argmin()]))
    events = outermost | runtime_calls(trace)
    distances = np.abs(trace.starts[events.indices] - gap.ends)
    return Record(trace, int(events.indices[distances.argmin()])) if events else None


def _typical_launcher(trace: Trace, launches: Records) -> Record | None:
    """A call, from the middle of the run, of the op that launches most often."""
    if not launches:
        return None
    most = max(by_calling_op(launches).values(), key=len).indices
    middle = most[len(most) // 2 : len(most) // 2 + 1]
    caller = int(calling_ops(trace, middle)[0])
    return Record(trace, caller if caller >= 0 else int(middle[0]))


def _of_table(table: Table, idle_ledger: Ledger, claimed_us: float) -> SlowHost:
    idle_us = max(0.0, idle_ledger.idle_us[Cause.HOST] - claimed_us)
    cold = cold_rows(table)
    runtime, host_ops = table.select(Kind.RUNTIME), table.select(Kind.OP) - cold
    launches, work = runtime.named(calls.LAUNCH), table.select(Kind.KERNEL)
    on_cpu = _cpu_rows(table, host_ops)
    wrappers, allocating = host_ops.named(ops.COMPILE_WRAPPER), host_ops.named(ops.ALLOCATING_OP)
    other_causes = f"{ops.DATA_LOADER}|{ops.COMPILE_SPAN}|{ops.OPTIMIZER_STEP}"
    labels = table.select(Kind.ANNOTATION).not_named(other_causes)
    slow_calls = _slow_calls(runtime - cold)
    times = {
        Activity.SLOW_CALLS: slow_calls.self_us,
        Activity.LAUNCHING: (launches - cold).self_us,
        Activity.ALLOCATING: allocating.self_us,
        Activity.CPU_OPS: on_cpu.self_us,
        Activity.OPS: (host_ops - wrappers - allocating - on_cpu).self_us,
        Activity.COMPILE_WRAPPERS: wrappers.self_us,
        Activity.PYTHON: labels.self_us,
    }
    hosts = (host_ops | labels | (launches - cold) | slow_calls).indices
    steady_us = (table.host_total_us or 0.0) - cold_us(table)
    shown_us = max(0.0, steady_us - table.unlisted_host_us)
    busiest = Record(table, int(hosts[table.self_times_us(hosts).argmax()])) if len(hosts) else None
    # Rows beyond the table's limit are unknown, so shares are given only if most time is shown.
    return SlowHost(
        idle_us=idle_us,
        launches=launches.count or _launches_of_cut_calls(table, work),
        graph_launches=launches.named(calls.GRAPH_LAUNCH).count,
        kernel_us=_mean_kernel_us(table, work, launches),
        activities=_ranked(times, idle_us) if sum(times.values()) > idle_us / 2 else [],
        place=busiest,
        cpu_op=max(on_cpu, key=lambda op: table.rows[op.index].self_us).name if on_cpu else None,
        blocking_copies=_looped_copies(table, idle_us),
        all_of_it=Change((RemoveTime(launches, np.zeros(1), np.array([idle_us])),)),
        slow_calls=slow_calls,
        shown_share=shown_us / steady_us if steady_us > 0 else 1,
    )


def _launches_of_cut_calls(table: Table, shown: Records) -> int:
    """The short kernels shown, if about as many calls of ops show that each had its own launch."""
    launching = sum(
        op.count for op in table.select(Kind.OP).named(ops.ATEN) if table.rows[op.index].self_gpu_us
    )
    are_short = shown.time_us < PROMPT_US * shown.count
    return shown.count if are_short and 2 * launching >= shown.count else 0


def _looped_copies(table: Table, idle_us: float) -> int:
    """The blocking copies whose calls are listed, and whose ops hold the host's time."""
    return sum(
        wait.count
        for wait in blocking_copies(table)
        if wait.op and wait.op.time_us > idle_us / 2 and wait.calls.named(calls.RUNTIME_CALL)
    )


def _cpu_rows(table: Table, host_ops: Records) -> Records:
    """The ops that are too slow for dispatch, and launch nothing or copy within host memory."""
    if table.select(Kind.ANNOTATION).named(ops.LOADER_WITHOUT_WORKERS):
        return table.at([])  # They may well be the loader's.
    rows = host_ops.named(ops.ATEN).not_named(f"{ops.VIEW_OP}|{ops.ALLOCATING_OP}")
    own = table.self_times_us(rows.indices)
    rows = rows.where(own > _LONGEST_DISPATCH_US * table.calls(rows.indices))
    no_work = [op.index for op in rows if table.rows[op.index].gpu_total_us == 0]
    return table.at(no_work) | rows.named(ops.COPY_OP)


def _mean_kernel_us(table: Table, shown: Records, launches: Records) -> float | None:
    """The row limit leaves the longest kernels, so the totals come first where it has cut many."""
    if launches.count > 2 * shown.count and table.gpu_total_us:
        return table.gpu_total_us / launches.count
    return shown.time_us / shown.count if shown else None
