"""What rules stand on. Open to teams' rules, and provisional: it may change between releases."""

from tracelint.analysis.attention import unfused_attention
from tracelint.analysis.blocking import Reason
from tracelint.analysis.capture import is_empty, launch_count, untimed
from tracelint.analysis.casts import conversions
from tracelint.analysis.cold import steady
from tracelint.analysis.collectives import exposure
from tracelint.analysis.compilation import Spike, is_capture, longest_phases, shape_change, spikes
from tracelint.analysis.evidence import evidence_in
from tracelint.analysis.fills import Fills, Pattern, needless_fills
from tracelint.analysis.first_use import Cost, FirstUse, first_uses
from tracelint.analysis.host_time import Activity, SlowHost, slow_host
from tracelint.analysis.kernel_time import (
    by_kernel,
    compute_kernels,
    gpu_share,
    gpu_time,
    is_tuned_library,
    kernel_gain,
    kernel_label,
    ranked_kernels,
    wall_share,
)
from tracelint.analysis.missing import counts_hardware_events, missing_records, unrecorded_launches
from tracelint.analysis.occupancy import Underfilled, underfilled
from tracelint.analysis.precision import fp32_math_kernels, fp64_kernels, has_tf32
from tracelint.analysis.sites import by_calling_op, main_op
from tracelint.analysis.stalls import allocator_churn, data_loaders, unfused_optimizers
from tracelint.analysis.totals import Overview, overview
from tracelint.analysis.waits import Trigger, Wait, blocking_copies, explicit_syncs, worth_reporting
from tracelint.analysis.wording import code, counted, duration, listed, percent
from tracelint.model.finding import Part

__all__ = [
    "Activity",
    "Cost",
    "Fills",
    "FirstUse",
    "Overview",
    "Part",
    "Pattern",
    "Reason",
    "SlowHost",
    "Spike",
    "Trigger",
    "Underfilled",
    "Wait",
    "allocator_churn",
    "blocking_copies",
    "by_calling_op",
    "by_kernel",
    "code",
    "compute_kernels",
    "conversions",
    "counted",
    "counts_hardware_events",
    "data_loaders",
    "duration",
    "evidence_in",
    "explicit_syncs",
    "exposure",
    "first_uses",
    "fp32_math_kernels",
    "fp64_kernels",
    "gpu_share",
    "gpu_time",
    "has_tf32",
    "is_capture",
    "is_empty",
    "is_tuned_library",
    "kernel_gain",
    "kernel_label",
    "launch_count",
    "listed",
    "longest_phases",
    "main_op",
    "missing_records",
    "needless_fills",
    "overview",
    "percent",
    "ranked_kernels",
    "shape_change",
    "slow_host",
    "spikes",
    "steady",
    "underfilled",
    "unfused_attention",
    "unfused_optimizers",
    "unrecorded_launches",
    "untimed",
    "wall_share",
    "worth_reporting",
]
