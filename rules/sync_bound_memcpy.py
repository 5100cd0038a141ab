import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from tracelint import Evidence, Finding, GradedRule, Kind, Profile
from tracelint.analysis import (
    Change,
    Gain,
    Reason,
    Trigger,
    Wait,
    blocking_copies,
    code,
    counted,
    duration,
    listed,
    price,
    remove,
    shorten,
    unblock,
)
from tracelint.analysis.accounting.transfers import pinning
from tracelint.analysis.detectors.wait_sites import waits_to_report
from tracelint.analysis.fixes import Fix, first_fitting, unless, uses_pytorch
from tracelint.analysis.timeline.call_sites import callers_of
from tracelint.analysis.timeline.framework import from_nvidia_tool, has_torch_ops
from tracelint.analysis.wait_advice import fixes_for
from tracelint.testing import download, flags, host, kernel, op, passes, steps, upload
from tracelint.vocabulary import calls

KEEP_SCALAR = Fix(
    "Keep the value on the GPU: drop `.item()`, `float(t)` or `if t:` from the loop, accumulate "
    "in a tensor, and read it once every so many steps.",
    action="Keep values on the GPU",
)
FIXED_SIZE = Fix(
    "The result's size depends on the data, so the host must wait for it. Use `torch.where(mask, "
    "a, b)` or `masked_fill()` in place of `nonzero()` or a boolean mask, or compute the indices "
    "once.",
    action="Avoid data-dependent sizes",
)
READS_BACK = Fix(
    "{op} reads a result back itself. Call it less often, or once after the loop.",
    action="Call the op less often",
)
GATHER = Fix(
    "Call `.cpu()` once, on all the results together, after the loop. Or copy{into} with "
    "`non_blocking=True`, and synchronize before the host reads the result.",
    action="Keep values on the GPU",
)
DOWNLOAD_EARLY = Fix(
    "Copy{into} with `non_blocking=True`, go on with other work, and synchronize before the host "
    "reads the result.",
    action="Download without blocking",
)
PIN_DESTINATION = Fix(
    "The copy blocks because its destination is pageable: allocate it with `pin_memory=True`.",
    action="Pin the downloads",
)
UPLOAD_PINNED = Fix(
    "The memory is pinned already: pass `non_blocking=True` to `.to()` or `.cuda()`.",
    action="Upload without blocking",
)
UPLOAD_PAGEABLE = Fix(
    "Pin the source (`pin_memory=True` on the DataLoader, or `.pin_memory()`){also}. Create small "
    "or constant tensors on the GPU, once.",
    action="Pin the uploads",
)
UPLOAD_INDEX = Fix(
    "Move the index or mask tensor to the GPU once, outside the loop.",
    action="Keep indices on the GPU",
)
EITHER_WAY = Fix(
    "Keep the data on the GPU, or copy between it and pinned memory with `non_blocking=True`; "
    "after a download, synchronize before the host reads the result.",
    action="Unblock the copies",
)
SEND_LESS = (
    "To gain more, send fewer bytes, in a narrower dtype such as `uint8`, or copy on a second "
    "stream, beside compute."
)
PACK_EARLIER = Fix(
    "Upload the tensor while it is still contiguous, and transpose or slice it on the GPU. Pin it, "
    "and pass `non_blocking=True`.",
    action="Upload contiguous tensors",
)
IN_CUDA = Fix(
    "Use `cudaMemcpyAsync` on pinned memory, and wait only where the host needs the data.",
    unless(uses_pytorch),
    action="Unblock the copies",
)
ASYNC_ALREADY = Fix(
    "An asynchronous copy blocks all the same if its host memory is pageable, so allocate that "
    "with `cudaMallocHost`. Synchronize only where the host needs the data.",
    unless(uses_pytorch),
    lambda work: not work.named(calls.SYNCHRONOUS_COPY_CALL),
    action="Unblock the copies",
)
FEWER_COPIES = Fix(
    "Each call is short, so their number is the cost. Copy many pieces in one call, or gather them "
    "with a kernel.",
    unless(uses_pytorch),
    lambda work: work.count >= _MANY_COPIES and work.time_us < _SMALL_US * work.count,
    action="Make fewer copies",
)
WITHOUT_OPS = Fix(
    "Look for `.item()`, `.cpu()` and `.to()` in the loop. Keep values on the GPU, or copy between "
    "it and pinned memory with `non_blocking=True`.",
    lambda work: from_nvidia_tool(work.profile) and not has_torch_ops(work.profile),
    action="Unblock the copies",
)
_MOST_FIXES = 2
_SMALL_US = 10.0
_MOST_READS = 4
_MANY_COPIES = 1000
NOUNS = {
    Reason.DOWNLOAD: ("download",),
    Reason.UPLOAD: ("upload",),
    Reason.COPY: ("copy", "copies"),
}


class SyncBoundMemcpy(GradedRule):
    """A copy between host and GPU makes the host wait.

    ## Why it matters

    `.item()`, `.cpu()`, `.to("cuda")`, `nonzero` and boolean masks wait for all queued GPU work.
    The host loses its lead, and the GPU then idles until the next kernels are launched. The time
    in the call is mostly earlier kernels finishing. What is gained is the host's later work, such
    as loading, that could hide behind them, and the slower rate of pageable memory.

    ## How to fix it

    ```python
    # Before: one wait in every step.
    for x, y in loader:
        total += train_step(x.to("cuda"), y.to("cuda")).item()

    # After: DataLoader(..., pin_memory=True), and one wait at the end.
    for x, y in loader:
        x, y = x.to("cuda", non_blocking=True), y.to("cuda", non_blocking=True)
        total += train_step(x, y).detach()
    print(total.item())
    ```

    Pinning alone does not remove the wait. After a download with `non_blocking=True`, synchronize
    before reading the result. Where the wait is inside torch, as in `SyncBatchNorm`, `GradScaler`
    or an optimizer, the finding names the way round it.

    ## When to ignore it

    When the host needs the value to go on, as with a sampled token, or when the GPU stays busy
    and the finding says that there is little to gain.
    """

    name = "sync-bound-memcpy"
    needs = Evidence.RUNTIME_CALLS

    def unjudgeable(self, profile: Profile) -> str | None:
        # Without runtime calls, as on Apple's GPUs, a slow op may show a wait all the same.
        return None if blocking_copies(profile) else super().unjudgeable(profile)

    def check(self, profile: Profile) -> Iterator[Finding]:
        for wait, change in waits_to_report(
            blocking_copies(profile), _change, partial(self.grade, profile)
        ):
            # Without the GPU's side, nothing shows what the wait was for, or what its end gains.
            unseen = _gpu_is_unseen(profile)
            severity = self.grade(profile, wait.blocked_us, None) if unseen else None
            if unseen and not severity:
                continue
            fixes = [
                fix
                for site in (wait.merged or (wait,))[:_MOST_READS]
                for fix in fixes_for(site, _fix(site))
            ]
            texts, actions = dict.fromkeys(fix.text for fix in fixes), {fix.action for fix in fixes}
            yield self.finding(
                wait.calls,
                f"{_cause(wait)} {_consequence(wait, price(change))}",
                fix=" ".join([*texts][:_MOST_FIXES]),
                subject="several call sites" if wait.parts else wait.site,
                variant="" if wait.parts else wait.variant,
                count=wait.count,
                observed_us=wait.blocked_us,
                severity=severity,
                change=None if unseen else change,
                action="Unblock the copies" if len(actions) > 1 else actions.pop(),
                related=[("called by", wait.op)] if wait.op and profile.kind == "table" else [],
                parts=wait.parts,
            )

    examples = (
        flags(
            steps(3, kernel(ms=2), op("aten::item", download()), host(1)),
            title="a scalar read in every step",
            severity="warning",
            count=3,
            says=".item()",
        ),
        flags(
            steps(3, kernel(ms=2), op("aten::item", download()), host(1)),
            title="the same, in a table",
            as_table=True,
            count=3,
        ),
        flags(
            steps(3, kernel(ms=2), op("aten::to", op("aten::copy_", upload(pinned=True))), host(1)),
            title="pinned memory still blocks, and needs no pinning",
            count=3,
            says="pinned already",
        ),
        flags(
            steps(3, kernel(ms=50), op("aten::to", download())),
            title="a busy GPU leaves little to gain",
            severity="info",
            says="work_kernel",
        ),
        flags(
            steps(3, kernel(ms=5), op("aten::to", upload(ms=5))),
            title="a large transfer costs its own time",
            says="fewer bytes",
        ),
        passes(
            steps(3, kernel(ms=2), op("aten::to", upload(pinned=True, non_blocking=True)), host(3)),
            title="an asynchronous upload",
        ),
        passes(steps(3, kernel(ms=1), op("aten::item", ms=2)), title="a CPU tensor's item()"),
    )


def _gpu_is_unseen(profile: Profile) -> bool:
    return not any(profile.select(kind) for kind in (Kind.RUNTIME, Kind.KERNEL, Kind.COPY))


def _change(wait: Wait) -> Change:
    sites, profile = wait.merged or (wait,), wait.calls.profile
    change = unblock(wait.calls) + remove(wait.packing())
    change += pinning(profile.at(np.concatenate([site.copies.indices for site in sites])))
    for site in sites[:_MOST_READS]:
        if site.variant == "download" and site.trigger in (Trigger.SCALAR, Trigger.TRANSFER):
            # Small results that are fetched together need no op each. A value that stays on the
            # GPU is summed there, by an op that may cost as much as reading it did.
            gathered = (
                site.trigger is Trigger.TRANSFER and site.copies.time_us < _SMALL_US * site.count
            )
            one = 1 / site.count
            change += shorten(callers_of(site.calls), one if gathered else 1.0, worst=1.0, best=one)
    return change


def _cause(wait: Wait) -> str:
    copies = counted(wait.count, *NOUNS[wait.reason])
    sites = listed([*dict.fromkeys(code(part.subject) for part in wait.parts)] or [code(wait.site)])
    verb = "blocks" if wait.count == 1 else "block"
    if wait.op is None and not wait.parts and re.search(calls.COPY_RECORD, wait.site):
        return f"{copies} {verb} the host for {duration(wait.blocked_us)}."
    if not wait.parts and re.search(calls.SYNC, wait.site):
        return f"{copies} {verb} the host in {sites} for {duration(wait.blocked_us)}."
    return f"{copies} in {sites} {verb} the host for {duration(wait.blocked_us)}."


def _is_transfer_time(wait: Wait) -> bool:
    if wait.calls.first().kind is Kind.COPY:  # A table has no other rows for it.
        return True
    little_idle = (wait.recoverable_us or 0) < wait.blocked_us / 10
    return little_idle and wait.copies.time_us > wait.blocked_us / 3


def _consequence(wait: Wait, gain: Gain | None) -> str:
    kernels = [*dict.fromkeys(map(code, wait.waited_for()))]
    awaited = listed(kernels if len("".join(kernels)) < 70 else kernels[:1])
    if packing := wait.packing():
        return f"Making the tensors contiguous first takes {duration(packing.time_us)} more."
    if _is_transfer_time(wait):
        return f"The transfers themselves take {duration(wait.copies.time_us)}."
    if _gpu_is_unseen(wait.calls.profile):
        return "That is probably earlier GPU work finishing, which this profile does not show."
    if gain is None:
        waiting = f"It waits for kernels such as {awaited}; this" if awaited else "This"
        return f"{waiting} profile does not show whether the GPU idles as a result."
    if gain.limit == "gpu" and gain.high < 0.01:
        busy = f" with kernels such as {awaited}" if awaited else ""
        return f"The GPU stays busy{busy}, so removing the wait gains little."
    waiting = f"It waits for kernels such as {awaited}, and" if awaited else "It"
    return f"{waiting} cannot run ahead of the GPU."


def _fix(wait: Wait) -> Fix:
    """The fix for one call site, supposing that its line can be edited."""
    if wait.packing():
        in_pytorch = PACK_EARLIER
    elif wait.reason is Reason.COPY:
        in_pytorch = EITHER_WAY
    else:
        in_pytorch = _upload_fix(wait) if wait.reason is Reason.UPLOAD else _download_fix(wait)
    without_ops = FEWER_COPIES, ASYNC_ALREADY, IN_CUDA, WITHOUT_OPS
    fix = first_fitting(wait.calls, *without_ops, otherwise=in_pytorch)
    if _is_transfer_time(wait) and wait.trigger in (Trigger.TRANSFER, Trigger.OTHER):
        return Fix(f"{fix.text} {SEND_LESS}", action=fix.action)
    return fix


def _upload_fix(wait: Wait) -> Fix:
    if wait.trigger is Trigger.SIZE:
        return UPLOAD_INDEX
    also = " and pass `non_blocking=True` to `.to()`" if wait.asked_for else ""
    return UPLOAD_PINNED if wait.pinned else UPLOAD_PAGEABLE.about(also=also)


def _download_fix(wait: Wait) -> Fix:
    if wait.trigger in (Trigger.SCALAR, Trigger.SIZE):
        return KEEP_SCALAR if wait.trigger is Trigger.SCALAR else FIXED_SIZE
    if not wait.asked_for:
        return PIN_DESTINATION
    if wait.trigger is Trigger.OTHER and wait.op:
        return READS_BACK.about(op=code(wait.site))
    fix = DOWNLOAD_EARLY if wait.count == 1 or _is_transfer_time(wait) else GATHER
    return fix.about(into="" if wait.pinned else " into a pinned buffer")
