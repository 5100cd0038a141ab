import re
from collections.abc import Iterator

import numpy as np

from tracelint import Evidence, Finding, GradedRule, Kind, Profile, Records, Severity
from tracelint.analysis import (
    Change,
    compute_kernels,
    counted,
    duration,
    overview,
    price,
    remove,
    steady,
    unblock,
)
from tracelint.analysis.accounting.table_waits import table_waits
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.autograd import backward_nodes
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import PROMPT_US
from tracelint.model.changes import RemoveTime
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import NONE
from tracelint.testing import download, flags, host, kernel, op, passes, steps, sync
from tracelint.testing.recorder import Part, Recorder
from tracelint.vocabulary import calls, ops

STOP_DETECTING = (
    "Remove `torch.autograd.set_detect_anomaly(True)`, `detect_anomaly()` or your trainer's "
    "`detect_anomaly=True`, and profile again. To catch NaNs cheaply, test the loss now and then."
)
UNSET = "Unset {variables}, in the shell and in the program, and profile again."
CUDA_SWITCH = "`CUDA_LAUNCH_BLOCKING`"
ROCM_SWITCHES = "`HIP_LAUNCH_BLOCKING` and `AMD_SERIALIZE_KERNEL`"

# A shorter kernel may be over before even an asynchronous launch returns.
_TELLING_KERNEL_US = 20.0
_LEAST_LAUNCHES = 6
_NEARLY_ALL = 0.9
# What an op takes before its first inner call when it stores no traceback.
_DISPATCH_US = 5.0
# An op stores a traceback for its own node, and for those of a weight and a bias.
_MOST_NODES = 3


def _blocking_kernel(ms: float) -> Part:
    def play(recorder: Recorder) -> None:
        launch = recorder.call("cudaLaunchKernel", recorder.now + 5)
        recorder.queue("kernel", "work_kernel", ms, 7, {})
        recorder.spend(ms + 0.003)
        launch["dur"] = recorder.now - launch["ts"]

    return play


def _node(*after: Part) -> Part:
    product = op("MmBackward0", op("aten::mm", kernel(ms=0.2), ms=0.1))
    return op("autograd::engine::evaluate_function: MmBackward0", product, *after)


def _nan_check(reduction: str = "aten::_is_any_true") -> list[Part]:
    tests = [op(name, kernel(ms=0.002), ms=0.02) for name in ("aten::isnan", reduction)]
    return [*tests, op("aten::item", download())]


class DebugMode(GradedRule):
    """A debugging switch is on, and makes the host wait for the GPU throughout.

    ## Why it matters

    With `CUDA_LAUNCH_BLOCKING=1`, or `HIP_LAUNCH_BLOCKING=1` on ROCm, each launch lasts until its
    kernel ends, so the host and the GPU take turns. Anomaly detection stores a traceback for each
    forward op, and tests each gradient for NaN, with a download every time. Other rules leave
    the waits that either switch makes to this one. For anomaly detection, the gain counts only the
    tests and the tracebacks, so you may measure more.

    ## How to fix it

    ```python
    # Before
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
    torch.autograd.set_detect_anomaly(True)

    # After: only when asked for.
    if args.debug:
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        torch.autograd.set_detect_anomaly(True)
    ```

    ## When to ignore it

    While you look for the op behind a crash or a NaN. Do not judge speed by such a run.
    """

    name = "debug-mode"
    needs = Evidence.HOST_EVENTS
    supersedes = ("sync-bound-memcpy", "explicit-sync", "host-bound", "python-loop")

    def check(self, profile: Profile) -> Iterator[Finding]:
        if found := by_kind(profile, _nan_checks, _nan_check_rows):
            checks, change = found
            tests = checks.named(ops.NAN_TEST_OP)
            yield self.finding(
                checks,
                f"Autograd's anomaly detection is on: the backward pass tests "
                f"{counted(tests.count, 'gradient')} for NaN, which holds the host for "
                f"{duration(checks.time_us)}.",
                fix=STOP_DETECTING,
                subject="anomaly detection",
                severity=self._severity(profile, change),
                count=tests.count,
                at=tests.longest(),
                change=change,
                action="Turn anomaly detection off",
            )
        if found := by_kind(profile, _blocking_launches, _blocking_launch_rows):
            launches, change = found
            variables = ROCM_SWITCHES if launches.named(calls.ROCM_CALL) else CUDA_SWITCH
            yield self.finding(
                launches,
                f"{counted(launches.count, 'launch', 'launches')} each last until their kernel "
                f"ends, {duration(launches.time_us)} in all, so the host never runs ahead of the "
                "GPU. Launches are set to block.",
                fix=UNSET.format(variables=variables),
                subject="blocking launches",
                severity=self._severity(profile, change),
                change=change,
                action="Let launches return at once",
            )

    def _severity(self, profile: Profile, change: Change) -> Severity:
        """A switch that was left on is worth a word, however little it costs."""
        return self.grade(profile, 0, price(change)) or Severity.INFO

    examples = (
        flags(
            steps(3, *[_node(*_nan_check())] * 4),
            title="anomaly detection",
            severity="warning",
            count=12,
            says="set_detect_anomaly",
        ),
        flags(steps(3, *[_node(*_nan_check())] * 4), title="in a table", as_table=True, count=12),
        flags(steps(3, *[_node(*_nan_check("aten::any"))] * 4), title="before torch 2"),
        flags(
            steps(3, *[host(0.5), _blocking_kernel(ms=1)] * 4),
            title="blocking launches, whose host time could hide behind the kernels",
            says="CUDA_LAUNCH_BLOCKING",
            gain=(0.3, 0.35),
        ),
        flags(
            steps(3, *[host(0.5), _blocking_kernel(ms=1)] * 4),
            title="the same, in a table",
            as_table=True,
            count=12,
        ),
        passes(steps(3, _node(), *_nan_check("aten::any")), title="the user's own test of a loss"),
        passes(
            steps(3, _node(*_nan_check("aten::any")), _node(), _node()),
            title="a hook on one gradient",
        ),
        passes(steps(9, kernel(ms=10, launch_ms=9.9)), title="long launches on a full queue"),
        passes(
            steps(9, kernel(ms=10, launch_ms=9.9)),
            sync(),
            title="a full queue, in a table",
            as_table=True,
        ),
        passes(steps(9, kernel(ms=0.002, launch_ms=0.01)), title="kernels shorter than a launch"),
    )


def _nan_checks(trace: Trace) -> tuple[Records, Change] | None:
    """The ops with which autograd tests a node's results, which lie directly in its wrapper."""
    tests = steady(trace.select(Kind.OP).named(ops.NAN_TEST_OP))
    if not tests:
        return None
    nodes = steady(backward_nodes(trace)).named(ops.AUTOGRAD_WRAPPER)
    checked = nodes.where(trace.at(trace.parents[tests.indices]).holds(nodes.indices))
    checks = trace.select(Kind.OP).named(ops.NAN_CHECK_OP)
    checks = checks.where(checked.holds(trace.parents[checks.indices]))
    # A user's hook may make the same calls, but not after most nodes.
    most_nodes = len(checked) > max(2, len(nodes.not_named(ops.ACCUMULATE_GRAD)) / 2)
    if not (checks.named(ops.ANOMALY_OP) or most_nodes):
        return None
    return checks, remove(checks) + _tracebacks(trace, checked)


def _tracebacks(trace: Trace, nodes: Records) -> Change:
    """The removal of the time in which forward ops store their stacks, before their first call."""
    named = (re.search(ops.NODE_NAME, name) for name in nodes.by_name())
    makers = {match[1].lower() for match in named if match}
    is_maker = np.array([n.removeprefix("aten::").replace("_", "") in makers for n in trace.names])
    order = trace.host_order
    slots = np.flatnonzero(is_maker[trace.name_ids[order]])
    made, following, callers = order[slots], np.append(order, NONE)[slots + 1], trace.parents[order]
    forward = trace.enclosing(made, backward_nodes(trace)) < 0
    forward &= (callers[slots] < 0) | (trace.name_ids[callers[slots]] != trace.name_ids[made])
    calls_on = (following >= 0) & (trace.parents[following] == made)
    starts = trace.starts[made]
    own = np.where(calls_on, trace.starts[following], trace.ends[made]) - starts
    each = median(own[forward & calls_on]) - _DISPATCH_US
    # Where no inner call shows when the op's own work starts, it is taken to store one stack.
    stored = np.where(calls_on, np.minimum(own - _DISPATCH_US, _MOST_NODES * each), each)
    storing = Intervals.union(starts[forward], (starts + np.minimum(own, stored))[forward])
    return Change((RemoveTime(trace.at([]), storing.starts, storing.ends),))


def _nan_check_rows(table: Table) -> tuple[Records, Change] | None:
    rows = table.select(Kind.OP)
    tests, reductions = rows.named(ops.NAN_TEST_OP), rows.named(ops.ANOMALY_OP)
    if not (reductions and tests.count >= reductions.count and backward_nodes(table)):
        return None
    change = remove(tests | reductions)
    for wait in table_waits(table):
        if wait.copies.count <= 2 * reductions.count >= wait.count and wait.op:
            change += unblock(wait.rows)
    return tests | reductions, change


def _blocking_launches(trace: Trace) -> tuple[Records, Change] | None:
    """On a full queue a launch is long too, but it returns well before its own kernel starts."""
    work = compute_kernels(trace).indices
    launches = trace.launches[work]
    direct = trace.name_matches(calls.KERNEL_LAUNCH, launches)
    work, launches = work[direct], launches[direct]
    times = trace.times_us(work)
    # The two clocks differ a little, so the lengths must agree as well as the ends.
    waited = trace.times_us(launches) >= times
    waited &= trace.ends[launches] >= trace.ends[work] - times / 4
    telling = waited[times > _TELLING_KERNEL_US]
    if len(telling) < _LEAST_LAUNCHES or telling.mean() < _NEARLY_ALL:
        return None
    blocking, ends = trace.at(launches[waited]), trace.ends[launches[waited]]
    issued = np.maximum(trace.starts[work[waited]], trace.starts[blocking.indices] + _DISPATCH_US)
    waiting = Intervals.union(issued, ends)
    return blocking, Change((RemoveTime(blocking, waiting.starts, waiting.ends),))


def _blocking_launch_rows(table: Table) -> tuple[Records, Change] | None:
    """The launches take a little longer than their kernels, and no sync finds work to wait for."""
    runtime, totals = table.select(Kind.RUNTIME), overview(table)
    launches = runtime.named(calls.KERNEL_LAUNCH)
    gpu_us = (totals.gpu_busy_us or 0.0) - table.select(Kind.COPY, Kind.MEMSET).time_us
    if not (
        launches.count >= _LEAST_LAUNCHES
        and gpu_us > PROMPT_US * launches.count
        and 0 <= launches.time_us - gpu_us < _TELLING_KERNEL_US * launches.count
        and runtime.named(calls.SYNC).time_us < gpu_us / 20
    ):
        return None
    hidden_us = np.clip([(totals.steady_us or 0.0) - launches.time_us], 0, gpu_us)
    return launches, Change((RemoveTime(launches, np.zeros(1), hidden_us),))
