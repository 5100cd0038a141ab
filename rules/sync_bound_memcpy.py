from collections.abc import Iterator
from functools import partial

from tracelint import Evidence, Finding, GradedRule, Profile
from tracelint.analysis import (
    Reason,
    Trigger,
    Wait,
    blocking_copies,
    code,
    counted,
    duration,
    listed,
    worth_reporting,
)
from tracelint.testing import download, flags, host, kernel, op, passes, steps, upload

KEEP_SCALAR = (
    "Keep the value on the GPU: drop `.item()`, `float(t)` or `if t:` from the loop, accumulate "
    "in a tensor, and read it once every so many steps."
)
FIXED_SIZE = (
    "The result's size depends on the data, so the host must wait for it. Use `torch.where()` or "
    "`masked_fill()` in place of `nonzero()` or a boolean mask, or compute the indices once."
)
DOWNLOAD = (
    "Call `.cpu()` once, on all the results together, after the loop. Or copy{into} with "
    "`non_blocking=True`, and synchronize before the host reads the result."
)
UPLOAD_PINNED = "The memory is pinned already: pass `non_blocking=True` to `.to()` or `.cuda()`."
UPLOAD_PAGEABLE = (
    "Pin the source (`pin_memory=True` on the DataLoader, or `.pin_memory()`){also}. Create small "
    "or constant tensors on the GPU, once."
)
UPLOAD_INDEX = "Move the index or mask tensor to the GPU once, outside the loop."
EITHER_WAY = (
    "Keep the data on the GPU, or copy between it and pinned memory with `non_blocking=True`; "
    "after a download, synchronize before the host reads the result."
)
SEND_LESS = (
    "Send fewer bytes, as `uint8` that the GPU converts, or overlap the copy with compute: on a "
    "second stream,{pin} with `non_blocking=True`."
)
CUDA_C = "Use `cudaMemcpyAsync` on pinned memory, and wait only where the host needs the data."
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
    in the call is mostly earlier kernels finishing, so only the idle time after it can be gained.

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
    before reading the result.

    ## When to ignore it

    When the host needs the value to go on, as with a sampled token, or when the GPU stays busy
    and the finding says that there is little to gain.
    """

    name = "sync-bound-memcpy"
    needs = Evidence.RUNTIME_CALLS

    def check(self, profile: Profile) -> Iterator[Finding]:
        for wait, severity in worth_reporting(
            blocking_copies(profile), partial(self.grade, profile)
        ):
            yield self.finding(
                wait.calls,
                f"{_cause(wait)} {_consequence(profile, wait)}",
                fix=_fix(profile, wait),
                subject="several call sites" if wait.parts else wait.site,
                variant="" if wait.parts else wait.variant,
                severity=severity,
                count=wait.count,
                observed_us=wait.blocked_us,
                recoverable_us=wait.recoverable_us,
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


def _cause(wait: Wait) -> str:
    copies = counted(wait.count, *NOUNS[wait.reason])
    sites = listed([*dict.fromkeys(code(part.subject) for part in wait.parts)] or [code(wait.site)])
    verb = "blocks" if wait.count == 1 else "block"
    return f"{copies} in {sites} {verb} the host for {duration(wait.blocked_us)}."


def _is_transfer_time(wait: Wait) -> bool:
    little_idle = (wait.recoverable_us or 0) < wait.blocked_us / 10
    return little_idle and wait.copies.time_us > wait.blocked_us / 3


def _consequence(profile: Profile, wait: Wait) -> str:
    kernels = [*dict.fromkeys(map(code, wait.waited_for()))]
    awaited = listed(kernels if len("".join(kernels)) < 70 else kernels[:1])
    if _is_transfer_time(wait):
        return (
            "The GPU is not left idle, but the transfers themselves take "
            f"{duration(wait.copies.time_us)}."
        )
    if wait.recoverable_us is None:
        waiting = f"It waits for kernels such as {awaited}; this" if awaited else "This"
        return f"{waiting} profile does not show whether the GPU idles as a result."
    if wait.recoverable_us < wait.blocked_us / 10:
        busy = f" with kernels such as {awaited}" if awaited else ""
        return f"The GPU stays busy{busy}, so removing the wait gains little."
    waiting = f"It waits for kernels such as {awaited}, and the" if awaited else "The"
    idles = "idles" if profile.kind == "trace" else "may idle"
    return f"{waiting} GPU {idles} {duration(wait.recoverable_us)} as a result."


def _fix(profile: Profile, wait: Wait) -> str:
    if profile.dialect in ("nsys", "nvprof"):
        return f"{CUDA_C} In PyTorch, look for `.item()`, `.cpu()` and `.to()` in the loop."
    if _is_transfer_time(wait):
        return SEND_LESS.format(pin="" if wait.pinned else " from pinned memory")
    variant = wait.parts[0].variant if wait.parts else wait.variant
    if variant == "upload":
        if wait.trigger is Trigger.SIZE:
            return UPLOAD_INDEX
        also = " and pass `non_blocking=True` to `.to()`" if wait.asked_for else ""
        return UPLOAD_PINNED if wait.pinned else UPLOAD_PAGEABLE.format(also=also)
    if variant == "copy":
        return EITHER_WAY
    if wait.trigger in (Trigger.SCALAR, Trigger.SIZE):
        return KEEP_SCALAR if wait.trigger is Trigger.SCALAR else FIXED_SIZE
    if not wait.asked_for:
        return (
            "The copy blocks because its destination is pageable: allocate it with "
            "`pin_memory=True`."
        )
    if wait.trigger is Trigger.OTHER and wait.op:
        return (
            f"{code(wait.site)} reads a result back itself. Call it less often, or once "
            "after the loop."
        )
    return DOWNLOAD.format(into="" if wait.pinned else " into a pinned buffer")
