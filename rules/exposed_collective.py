import re
from collections.abc import Iterator

from msgspec.structs import replace

from tracelint import Evidence, Finding, Profile, Records, Rule, Severity, option
from tracelint.analysis import (
    Change,
    at_best,
    code,
    duration,
    exposure,
    main_op,
    overlap,
    overview,
    percent,
    price,
    shorten,
)
from tracelint.analysis.accounting.totals import steady_time
from tracelint.analysis.fixes import (
    Fix,
    first_fitting,
    has_bf16,
    mostly_named,
    reduces_gradients,
    unless,
    uses_pytorch,
)
from tracelint.analysis.ranks.collectives import blocked_on_host, collective_records
from tracelint.analysis.ranks.job import Job
from tracelint.model.changes import RemoveTime
from tracelint.model.dispatch import Trace, by_kind
from tracelint.testing import flags, host, kernel, passes, steps, sync
from tracelint.vocabulary import kernels, keys, ops
from tracelint.vocabulary.kinds import GPU_WORK

CHECK_ALL_RANKS = (
    "Compare the ranks first, since this one may only be waiting: check their traces together. "
)
OVERLAPPING = "Overlap the collectives"
IN_CUDA = Fix(
    "Launch it on its own stream with independent work beside it, or send less.",
    unless(uses_pytorch),
    action=OVERLAPPING,
)
OWN_STREAM = Fix(
    "It shares a stream with compute, so nothing can run beside it. Launch it on its own stream "
    "(`async_op=True`) with independent work after it, or send less.",
    action=OVERLAPPING,
)
PREFETCH = Fix(
    "Start each gather earlier, with FSDP's prefetching or `async_op=True`, "
    "or shard over fewer ranks.",
    mostly_named(kernels.GATHER),
    action=OVERLAPPING,
)
BUCKETS = Fix(
    "Overlap it (DDP's `bucket_cap_mb`, FSDP's backward prefetch), or send "
    "less often (`no_sync()` while accumulating).",
    unless(mostly_named(kernels.EXCHANGE)),
    reduces_gradients,
    action=OVERLAPPING,
)
OVERLAP = Fix(
    "Start it with `async_op=True` and put independent work before the wait, or send less.",
    action=OVERLAPPING,
)
HALVE = Fix(
    "The data is FP32: send half the bytes, with DDP's `{hook}_compress_hook` or FSDP's "
    "`reduce_dtype`, and check the accuracy.",
    uses_pytorch,
    reduces_gradients,
    action="Reduce gradients in 16 bits",
)
# A shorter collective is mostly latency.
_LATENCY_US = 100.0
_LEAST_GAIN = 0.01
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


class ExposedCollective(Rule):
    """Communication runs with no compute beside it.

    ## Why it matters

    A collective that overlaps compute is nearly free; one that runs alone adds all of its time to
    the step. In one rank's trace that time includes waiting for the slowest rank. With
    [the other ranks' traces](ranks.md), only transfer counts. The gain is for halving FP32
    gradients, or else for hiding the time behind half of the compute that runs alone. A table shows
    only that the time by which collectives exceed all other GPU work is exposed. In a trace with no
    GPU work, a host that waits for Gloo for `warn-share` of the time gives an info, with a range.

    ## How to fix it

    ```python
    # Before
    dist.all_reduce(stats)
    features = encoder(batch)

    # After
    pending = dist.all_reduce(stats, async_op=True)
    features = encoder(batch)
    pending.wait()
    ```

    With DDP, tune `bucket_cap_mb`, compress gradients with a communication hook, and use
    `no_sync()` while accumulating.

    ## When to ignore it

    When the next computation needs the result, as in tensor parallelism.
    """

    name = "exposed-collective"
    needs = Evidence.GPU_WORK | Evidence.TIMELINE

    warn_share = option(0.10, "Exposed share of steady time that makes a warning.")
    info_share = option(0.05, "Exposed share of steady time that makes an info.")
    busy_share = option(0.5, "No info on a GPU less busy than this: the host sets its pace.")

    def unjudgeable(self, profile: Profile) -> str | None:
        if _runs_on_host(profile) or (profile.kind == "table" and exposure(profile)):
            return None
        return super().unjudgeable(profile)

    def check(self, profile: Profile) -> Iterator[Finding]:
        if _runs_on_host(profile):
            return by_kind(profile, self._on_host, self._on_gpu)
        return self._on_gpu(profile)

    def _on_host(self, trace: Trace) -> Iterator[Finding]:
        steady = steady_time(trace)
        blocked, sending = blocked_on_host(trace) & steady, collective_records(trace)
        if not blocked or blocked.total < self.warn_share * steady.total:
            return
        awaited = sending.where(blocked.under(sending) > 0)
        name, top = next(iter(awaited.by_name().items()))
        fix = _overlapping(top, shares_stream=False)
        yield self.finding(
            awaited,
            f"The host waits for collectives for {duration(blocked.total)} "
            f"({percent(blocked.total, steady.total)} of the time), led by {code(name)}. "
            "That includes waiting for other ranks.",
            fix=CHECK_ALL_RANKS + fix.text,
            severity=Severity.INFO,
            observed_us=blocked.total,
            change=at_best(Change((RemoveTime(awaited, blocked.starts, blocked.ends),))),
            action=fix.action,
        )

    def _on_gpu(self, profile: Profile) -> Iterator[Finding]:
        found, steady = exposure(profile), overview(profile).steady_us
        if not found or not found.work or not steady or found.exposed_us < self.info_share * steady:
            return
        warns = found.exposed_us >= self.warn_share * steady
        if not warns and (overview(profile).any_busy_share or 0) < self.busy_share:
            return
        name, top = next(iter(found.work.by_name().items()))
        op, halvable = main_op(top), _fp32_reductions(found.work)
        halve = halvable.time_us > found.work.time_us / 2 and not found.same_stream
        halve = halve and HALVE.fits(halvable)
        hook = "bf16" if has_bf16(top) else "fp16"
        fix = HALVE.about(hook=hook) if halve else _overlapping(top, found.same_stream)
        # At worst the time is all waiting for a peer, which fewer bytes would not change.
        change = shorten(halvable, 0.5, worst=1.0) if halve else overlap(found.work)
        if (gain := price(change)) and gain.high < _LEAST_GAIN:
            warns = False
        yield self.finding(
            found.work,
            "Collectives run with no compute beside them for "
            f"{'at least ' * (profile.kind == 'table')}{duration(found.exposed_us)} of their "
            f"{duration(found.total_us)} ({percent(found.exposed_us, steady)} of the time), led by "
            f"{code(name)}{f' from {code(op)}' if op else ''}. That includes waiting for "
            "other ranks.",
            fix=CHECK_ALL_RANKS + fix.text,
            severity=Severity.WARNING if warns else Severity.INFO,
            observed_us=found.exposed_us,
            change=change,
            action=fix.action,
            changes_numerics=halve,
        )

    def revise_for_job(self, finding: Finding, job: Job, member: int) -> Finding | None:
        """Only transfer counts, since waiting is the straggler's doing."""
        time = job.rank_time(member)
        share = time.transfer_us / time.total_us
        if share < self.info_share:
            return None
        warns = share >= self.warn_share and (finding.gain_range or (0, 1))[1] >= _LEAST_GAIN
        message = (
            "Collectives transfer data with no compute beside them for "
            f"{duration(time.transfer_us)}{' a step' * job.has_steps} ({percent(share)} of the "
            "time)."
        )
        if time.waiting_us >= _LEAST_GAIN * time.total_us:
            message += f" Another {duration(time.waiting_us)} is waiting for other ranks."
        if not job.is_whole:
            message += " Waiting for the ranks that are not here counts as transfer."
        elif not job.states_size:
            message += (
                f" If the job has more than these {len(job.judged):,} ranks, waiting for the rest "
                "counts as transfer."
            )
        return replace(
            finding,
            message=message,
            fix=finding.fix.removeprefix(CHECK_ALL_RANKS) if job.is_whole else finding.fix,
            severity=finding.severity if warns else Severity.INFO,
            observed_us=round(
                (finding.observed_us or 0)
                * time.transfer_us
                / (time.transfer_us + time.waiting_us or 1),
                3,
            ),
        )

    examples = (
        flags(
            steps(3, kernel(ms=10), sync(), kernel(ALL_REDUCE, ms=5, stream=20), sync()),
            title="an all-reduce after the compute",
            severity="warning",
            count=3,
        ),
        flags(
            steps(3, kernel(ms=1), kernel("ncclDevKernel_AllGather_RING_LL", ms=9, stream=20)),
            sync(),
            title="in a table, more than compute could hide",
            as_table=True,
            says="at least 24 ms",
        ),
        passes(
            steps(3, kernel(ms=10), kernel(ALL_REDUCE, ms=5, stream=20), sync()),
            title="the same, overlapped",
        ),
        passes(
            steps(3, kernel(ms=10), host(30), kernel(ALL_REDUCE, ms=5, stream=20), host(40)),
            title="a little of it, on a GPU that waits for the host anyway",
        ),
    )


def _runs_on_host(profile: Profile) -> bool:
    """Whether this is a trace of Gloo's collectives, with no GPU work to hide them behind."""
    is_host_only = profile.kind == "trace" and not profile.select(*GPU_WORK)
    return is_host_only and bool(collective_records(profile))


def _overlapping(collectives: Records, shares_stream: bool) -> Fix:
    if shares_stream:
        return first_fitting(collectives, IN_CUDA, otherwise=OWN_STREAM)
    return first_fitting(collectives, IN_CUDA, PREFETCH, BUCKETS, otherwise=OVERLAP)


def _fp32_reductions(work: Records) -> Records:
    """The collectives among these that sum FP32 data, and are large enough for size to matter."""
    large = work.where(work.times_us > _LATENCY_US * work.profile.calls(work.indices))
    found = work.profile.at([])
    for group in large.by_name().values():
        if by_kind(work.profile, _sums_fp32, lambda _, rows: _named_fp32_sum(rows), group):
            found |= group
    return found


def _named_fp32_sum(group: Records) -> bool:
    return bool(group.named(kernels.REDUCTION).named(kernels.FP32_COLLECTIVE))


def _sums_fp32(trace: Trace, group: Records) -> bool:
    longest = group.longest().index
    # One kernel may serve several types, so what torch recorded of the call comes first.
    if trace.arg(keys.COLLECTIVE_TYPE, longest) is None:
        return _named_fp32_sum(group)
    operation = str(trace.arg(keys.COLLECTIVE_NAME, longest))
    is_fp32 = trace.arg(keys.COLLECTIVE_TYPE, longest) == ops.FLOAT_SCALAR_TYPE
    return is_fp32 and re.search(kernels.REDUCTION, operation) is not None
