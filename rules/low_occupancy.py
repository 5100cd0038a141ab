from collections.abc import Iterator

import numpy as np

from tracelint import Evidence, Finding, GradedRule, Profile, Records, Severity, option
from tracelint.analysis import (
    Underfilled,
    counted,
    gpu_share,
    kernel_gain,
    kernel_label,
    percent,
    underfilled,
)
from tracelint.testing import flags, host, kernel, passes, steps

FIXES = {
    "grid": "Give each launch more work: a larger batch, or many small calls batched or fused into "
    "one. In your own kernel, use smaller tiles or split the reduction across blocks.",
    "registers": "Use fewer registers: smaller tiles, more `num_warps` in Triton, or "
    "`__launch_bounds__` in CUDA. Check with `ncu` that occupancy is what limits it.",
    "shared memory": "Use less shared memory: smaller tiles, or fewer `num_stages` in Triton. "
    "Check "
    "with `ncu` that occupancy is what limits it.",
    "block size": "Launch blocks of 128 to 256 threads.",
}


class LowOccupancy(GradedRule):
    """Kernels leave much of the GPU unused while they run.

    ## Why it matters

    A kernel with fewer blocks than the GPU has SMs leaves the rest empty. The estimate is the time
    that it runs alone, times the empty share, and only while the GPU is the bottleneck. A kernel
    that fills every SM with few warps, for lack of registers or shared memory, may not hide memory
    latency; that is info, with no estimate.

    GEMM, convolution and attention kernels give up warps by design, collectives use few SMs by
    design, and concurrent streams share SMs on purpose: none is reported for that. Kineto writes
    an occupancy of 0 for kernels with over 48 KiB of shared memory, so those are worked out again.

    ## How to fix it

    ```python
    # Before: 64 small launches.
    out = [x @ w for x in inputs]

    # After: one that fills the GPU.
    out = torch.stack(inputs) @ w
    ```

    ## When to ignore it

    When the problem is small by nature, as in decoding one sequence, or while the GPU mostly waits
    for the host.
    """

    name = "low-occupancy"
    needs = Evidence.LAUNCH_SHAPES

    least_share = option(0.03, "Share of GPU time that such kernels must hold.")
    fill_share = option(0.8, "A grid is small when it has blocks for less than this share of SMs.")
    occupancy_share = option(0.25, "Occupancy below this is low.")

    def check(self, profile: Profile) -> Iterator[Finding]:
        found = underfilled(
            profile, least_fill=self.fill_share, least_occupancy=self.occupancy_share
        )
        small = [entry for entry in found if entry.leaves_sms_empty]
        work = _work(profile, small)
        gain = kernel_gain(profile, sum(entry.unfilled_us for entry in small))
        severity = self.grade(profile, work.time_us, gain, on_gpu=True)
        if small and severity and gpu_share(work) >= self.least_share:
            worst = max(small, key=lambda entry: entry.unfilled_us)
            idle = (
                "" if gain is None or gain else " The GPU is not the bottleneck, so this can wait."
            )
            yield self.finding(
                work,
                f"{_amount(work)} fewer blocks than the GPU has SMs. The worst is "
                f"{kernel_label(worst.work)}, with {counted(worst.shape.blocks or 0, 'block')} for "
                f"{worst.shape.sms} SMs.{idle}",
                fix=FIXES["grid"],
                subject="small grids",
                severity=severity,
                recoverable_us=gain,
                at=worst.work.longest(),
            )
        thin = [
            e for e in found if not e.leaves_sms_empty and gpu_share(e.work) >= self.least_share
        ]
        if gain == 0:  # On a starved GPU, one word about grids is enough.
            thin = [entry for entry in thin if entry.limiter != "grid"]
        if thin:
            worst, work = thin[0], _work(profile, thin)
            how = "measured" if worst.shape.measured else "estimated"
            limiter = "its grid" if worst.limiter == "grid" else worst.limiter
            yield self.finding(
                work,
                f"{_amount(work)} an occupancy under {percent(self.occupancy_share)}. The "
                "longest is "
                f"{kernel_label(worst.work)}, {how} at {percent(worst.occupancy or 0)} and limited "
                f"by {limiter}.",
                fix=FIXES[worst.limiter],
                subject="few warps",
                severity=Severity.INFO,
                at=worst.work.longest(),
            )

    examples = (
        flags(
            steps(3, kernel(ms=10, blocks=8)), title="8 blocks", severity="warning", says="108 SMs"
        ),
        flags(
            steps(3, kernel(ms=0.01, blocks=8), host(1)), title="on an idle GPU", severity="info"
        ),
        flags(
            steps(3, kernel(ms=10, registers=200)),
            title="limited by registers",
            severity="info",
            says="limited by registers",
        ),
        passes(
            steps(3, kernel(ms=10, threads=1024, shared_bytes=65536)), title="Kineto's false zero"
        ),
        passes(steps(3, kernel("flash_fwd_kernel", ms=10, registers=255)), title="low by design"),
        passes(steps(3, kernel("ncclDevKernel_AllGather", ms=10, blocks=8)), title="a collective"),
        passes(
            steps(3, kernel(ms=10, blocks=54), kernel(ms=10, blocks=54, stream=9)),
            title="two streams share the SMs",
        ),
    )


def _work(profile: Profile, entries: list[Underfilled]) -> Records:
    return profile.at(np.concatenate([entry.work.indices for entry in entries]) if entries else [])


def _amount(work: Records) -> str:
    launches = counted(work.count, "launch", "launches")
    return (
        f"{launches}, with {percent(gpu_share(work))} of GPU time, "
        f"{'has' if work.count == 1 else 'have'}"
    )
