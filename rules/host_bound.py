from collections.abc import Iterator

from tracelint import Evidence, Finding, GradedRule, Profile, Severity, option
from tracelint.analysis import (
    Activity,
    SlowHost,
    code,
    counted,
    duration,
    evidence_in,
    listed,
    overview,
    percent,
    slow_host,
)
from tracelint.testing import compiled, flags, host, kernel, load_batch, op, passes, python, steps

FEWER_LAUNCHES = (
    "Give each launch more work: use a larger batch, or `torch.compile(model, "
    'mode="reduce-overhead")` '
    "to fuse kernels and replay them as a CUDA graph."
)
ALREADY_COMPILED = (
    'Compile with `mode="reduce-overhead"` to replay a CUDA graph, compile a larger region so that '
    "guards run less often, or give each call more work."
)
ALREADY_GRAPHS = (
    "Move the host's work between graph replays into the graph, or overlap it with them."
)
CPU_WORK = (
    "Replace the CPU work in {op} with whole-tensor ops on the GPU, or move it out of the loop or "
    "into DataLoader workers."
)
LONG_GAPS = (
    "Move that host work out of the loop, or overlap it with the GPU's in another thread "
    "or process."
)
FIND_IT = " Record with `with_stack=True`, or add `record_function` labels, to see what it is."


class HostBound(GradedRule):
    """The GPU mostly waits for the host to give it work.

    ## Why it matters

    Each op costs the host 5 to 50 us of Python, dispatch and launch. Kernels shorter than that
    leave the GPU idle, and making them faster changes nothing. The finding counts only idle time
    that no other rule explains, and says where the host spends it. Profiling slows the host too,
    `with_stack=True` most of all, so the gain is an upper bound.

    ## How to fix it

    ```python
    # Before: one launch for each element.
    total = torch.zeros((), device="cuda")
    for value in values:
        total += value

    # After: one launch.
    total = values.sum()
    ```

    For a model, use a larger batch, or `torch.compile(model, mode="reduce-overhead")`.

    ## When to ignore it

    When the input is a small one for testing, or when the host's work is the point of the job.
    """

    name = "host-bound"
    needs = Evidence.HOST_EVENTS | Evidence.GPU_SHARE

    busy_share = option(0.5, "The GPU is starved when it is busy for less than this share.")
    least_idle_share = option(0.2, "Share of steady time that must be idle for no other cause.")

    def check(self, profile: Profile) -> Iterator[Finding]:
        totals = overview(profile)
        if (totals.any_busy_share or 0) >= self.busy_share or not (slow := slow_host(profile)):
            return
        severity = self.grade(profile, slow.idle_us, slow.idle_us)
        if not severity or slow.idle_us < self.least_idle_share * (totals.steady_us or 0):
            return
        stacks = Evidence.STACKS in evidence_in(profile)
        sentences = (
            f"The GPU is busy {percent(totals.any_busy_share or 0)} of the time and waits "
            f"{duration(slow.idle_us)} for the host{_pattern(slow, totals.steps)}.",
            _activities(slow),
            "Stack tracing was on, which slows the host." if stacks else "",
        )
        yield self.finding(
            profile.at([]),
            " ".join(filter(None, sentences)),
            fix=_fix(slow, stacks),
            severity=Severity.INFO if _serves_copies(slow) else severity,
            count=slow.launches or 1,
            observed_us=slow.idle_us,
            recoverable_us=slow.idle_us,
            at=slow.place,
        )

    examples = (
        flags(
            steps(3, *[op("aten::add", kernel(ms=0.002), ms=0.02)] * 50),
            title="many tiny kernels",
            severity="warning",
            says="50 launches a step",
        ),
        flags(
            steps(3, *[op("aten::add", kernel(ms=0.002), ms=0.02)] * 50),
            title="the same, in a table",
            as_table=True,
        ),
        flags(steps(3, op("aten::sort", ms=30), kernel(ms=5)), title="CPU work", says="aten::sort"),
        flags(
            steps(3, python("model.py(9): forward", host(1), compiled(kernel(ms=0.01)))),
            title="stacks are named as a cost",
            says="Stack tracing",
        ),
        passes(steps(9, kernel(ms=10, launch_ms=9)), title="long launches on a full queue"),
        passes(steps(3, load_batch(ms=90), kernel(ms=20)), title="another cause explains it"),
    )


def _in_long_gaps(slow: SlowHost) -> bool:
    return slow.long_gap_us > slow.idle_us / 2


def _serves_copies(slow: SlowHost) -> bool:
    """Whether the loop is mainly one of blocking copies, whose own finding names the cause."""
    return slow.blocking_copies > 2 * slow.launches and not _in_long_gaps(slow)


def _pattern(slow: SlowHost, steps: int | None) -> str:
    if _in_long_gaps(slow):
        mean = duration(slow.long_gap_us / slow.long_gaps)
        gaps = "one gap of" if slow.long_gaps == 1 else f"{slow.long_gaps:,} gaps of about"
        return f", mostly in {gaps} {mean}"
    if not slow.launches or slow.kernel_us is None:
        return ""
    per_step = steps and slow.launches >= steps
    launches = counted(slow.launches / (steps if steps and per_step else 1), "launch", "launches")
    return (
        f": {launches}{' a step' if per_step else ''}, with a typical kernel of "
        f"{duration(slow.kernel_us)}"
    )


def _activities(slow: SlowHost) -> str:
    def label(activity: Activity) -> str:
        if activity is Activity.CPU_OPS and slow.cpu_op:
            return f"CPU ops such as {code(slow.cpu_op)}"
        return activity.value

    parts = [
        f"{label(name)} ({percent(share)})" for name, share in slow.activities[:3] if share > 0.1
    ]
    return f"That time goes to {listed(parts)}." if parts else ""


def _fix(slow: SlowHost, has_stacks: bool) -> str:
    shares = dict(slow.activities)
    if _serves_copies(slow):
        return "This is the overhead of the loop round the blocking copies, and goes with them."
    if slow.cpu_op and shares.get(Activity.CPU_OPS, 0) > (0.2 if _in_long_gaps(slow) else 0.5):
        return CPU_WORK.format(op=code(slow.cpu_op))
    if _in_long_gaps(slow):
        unseen = slow.activities[0][0] in (Activity.PYTHON, Activity.HOST_CODE) and not has_stacks
        return LONG_GAPS + (FIND_IT if unseen else "")
    if slow.graph_launches > slow.launches / 2:
        return ALREADY_GRAPHS
    return ALREADY_COMPILED if shares.get(Activity.COMPILE_WRAPPERS, 0) > 0.2 else FEWER_LAUNCHES
