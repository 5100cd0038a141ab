"""Conversions of dtype or layout on the device."""

from msgspec import Struct

from tracelint.analysis.kernel_time import alone_us, compute_kernels
from tracelint.model.profile import Profile, Records
from tracelint.model.table import Table
from tracelint.model.trace import Trace
from tracelint.vocabulary import calls, kernels, ops
from tracelint.vocabulary.kinds import Kind


class Conversions(Struct, frozen=True):
    dtype: Records
    """Under `to`."""
    strides: Records
    """Under `contiguous` or another `copy_`. In a table, the `copy_` rows."""
    library_layout: Records
    """cuDNN's own, between NCHW and NHWC."""
    strides_us: float
    alone_us: float

    @property
    def time_us(self) -> float:
        return self.dtype.time_us + self.strides_us + self.library_layout.time_us


def conversions(profile: Profile) -> Conversions:
    work = compute_kernels(profile).not_named(kernels.QUANTISATION)
    layout = work.named(kernels.LAYOUT)
    host_ops = profile.select(Kind.OP)
    if not isinstance(profile, Trace):
        rows = host_ops.named(ops.COPY_OP)
        time = _table_copy_kernels_us(rows, work)
        return Conversions(profile.at([]), rows, layout, time, time + layout.time_us)
    work -= layout
    # ROCm carries out some transfers with kernels.
    work = work.where(~profile.name_matches(calls.COPY_CALL, profile.launches[work.indices]))
    copying = profile.inside(work, host_ops.named(f"{ops.COPY_OP}|{ops.CAST_OP}|{ops.LAYOUT_OP}"))
    dtype = profile.inside(copying, host_ops.named(ops.CAST_OP))
    strides = copying - dtype
    return Conversions(dtype, strides, layout, strides.time_us, alone_us(copying | layout).sum())


def _table_copy_kernels_us(rows: Records, work: Records) -> float:
    """`copy_`'s own GPU time holds its transfers too, whose rows the row limit may have cut."""
    table = rows.profile
    assert isinstance(table, Table)
    launched = sum(table.rows[index].self_gpu_us or 0.0 for index in rows.indices.tolist())
    not_transfers = launched - table.select(Kind.COPY).time_us
    return max(0.0, min(not_transfers, work.named(kernels.ELEMENTWISE).time_us))
