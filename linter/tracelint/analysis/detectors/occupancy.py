"""Kernels that leave much of the GPU unused, and what limits each."""

import math

import numpy as np
from msgspec import Struct

from tracelint.analysis.accounting.evidence import launch_details
from tracelint.analysis.accounting.kernel_time import alone_us, compute_kernels, is_tuned_library
from tracelint.analysis.statistics import group_numbers
from tracelint.model.dispatch import Trace, by_kind
from tracelint.model.hardware import Device, LaunchShape
from tracelint.model.profile import Profile, Records

# Above this, Kineto asks NVIDIA's calculator the wrong question and writes an occupancy of 0.
_DEFAULT_SHARED_LIMIT = 48 << 10
# From sm_80, each block takes this much shared memory beyond what it asks for.
_RESERVED_SHARED, _RESERVED_FROM = 1 << 10, 8
_WARP = 32
_REGISTER_UNIT = 256
_MOST_BLOCKS_PER_SM = 32
_TYPICAL = Device(threads_per_sm=2048, registers_per_sm=65536)


class Underfilled(Struct, frozen=True):
    """The launches of one kernel with one launch shape."""

    work: Records
    shape: LaunchShape
    limiter: str
    """`grid`, `registers`, `shared memory` or `block size`."""
    occupancy: float | None
    unfilled_us: float
    """The time that it runs alone, times the share of SMs that get no block."""

    @property
    def leaves_sms_empty(self) -> bool:
        return self.unfilled_us > 0


def underfilled(
    profile: Profile, *, least_fill: float, least_occupancy: float
) -> list[Underfilled]:
    """The kernels with a small grid or low occupancy, the most time first."""
    work = compute_kernels(profile)
    alone, times = alone_us(work), work.times_us
    slots = np.zeros(len(profile), np.int32)
    slots[work.indices] = np.arange(len(work))
    groups = by_kind(profile, _alike, lambda _, rows: rows.grouped(rows.indices), work)
    found = []
    for group in groups.values():
        first, own = int(group.indices[0]), slots.take(group.indices)
        shape, by_itself = profile.launch_shape(first), float(alone.take(own).sum())
        if shape is None or by_itself <= times.take(own).sum() / 2:
            continue  # Streams that run side by side share the SMs on purpose.
        occupancy, limiter = _occupancy(shape, profile.device_of(first))
        if shape.blocks and shape.sms and shape.blocks < least_fill * shape.sms:
            unfilled = by_itself * (1 - shape.blocks / shape.sms)
            found.append(Underfilled(group, shape, "grid", occupancy, unfilled))
        elif limiter and occupancy is not None and occupancy < least_occupancy:
            found.append(Underfilled(group, shape, limiter, occupancy, 0.0))
    return [entry for entry in found if entry.leaves_sms_empty or not is_tuned_library(entry.work)]


def _alike(trace: Trace, work: Records) -> dict[int, Records]:
    """The launches that share a kernel, a launch shape and a stream."""
    details = launch_details(trace, work.indices)
    work, details = work.where(details > 0), details[details > 0]
    names, tracks = trace.name_ids[work.indices], trace.track_ids[work.indices]
    return work.grouped(group_numbers(names, details, tracks))


def _occupancy(shape: LaunchShape, device: Device | None) -> tuple[float | None, str | None]:
    limits = dict(shape.block_limits) or _block_limits(shape, device or _TYPICAL)
    if not limits:
        return shape.occupancy, None
    tightest = min(limits, key=lambda resource: limits[resource])
    offered = shape.blocks / shape.sms if shape.blocks and shape.sms else math.inf
    limiter = "grid" if offered < limits[tightest] else tightest
    if shape.measured:
        # Far below what the launch allows, the cause is in the kernel's code: not for this rule.
        reachable = shape.theoretical_occupancy or 0.0
        explained = limiter == "grid" or (shape.occupancy or 0.0) > reachable / 2
        return shape.occupancy, limiter if explained else None
    if shape.occupancy is not None and (shape.shared_bytes or 0) <= _DEFAULT_SHARED_LIMIT:
        return shape.occupancy, limiter
    # ROCm gives no registers, without which an estimate would be a guess.
    if not (
        device
        and device.threads_per_sm
        and device.shared_bytes_per_sm
        and shape.registers_per_thread
    ):
        return None, None
    resident = min(offered, max(1, limits[tightest])) * (shape.threads_per_block or 0)
    return resident / device.threads_per_sm, limiter


def _block_limits(shape: LaunchShape, device: Device) -> dict[str, int]:
    """How many blocks each resource lets one SM hold."""
    if not shape.threads_per_block or not device.threads_per_sm:
        return {}
    warps = math.ceil(shape.threads_per_block / _WARP)
    limits = {"block size": min(_MOST_BLOCKS_PER_SM, device.threads_per_sm // (warps * _WARP))}
    if shape.registers_per_thread and device.registers_per_sm:
        per_warp = math.ceil(shape.registers_per_thread * _WARP / _REGISTER_UNIT) * _REGISTER_UNIT
        limits["registers"] = device.registers_per_sm // (per_warp * warps)
    if shape.shared_bytes:
        # The smallest SM that has this much: enough to name the limiter, if not to size it.
        available = device.shared_bytes_per_sm or max(96 << 10, shape.shared_bytes)
        reserved = _RESERVED_SHARED * ((device.compute_major or 0) >= _RESERVED_FROM)
        limits["shared memory"] = available // (shape.shared_bytes + reserved)
    return limits
