"""A GPU's resources, and what a kernel launch asks of them. Unknown is None."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from tracelint.vocabulary import keys


class Device(Struct, frozen=True):
    name: str | None = None
    sms: int | None = None
    compute_major: int | None = None
    threads_per_sm: int | None = None
    registers_per_sm: int | None = None
    shared_bytes_per_sm: int | None = None
    warp_size: int | None = None


class LaunchShape(Struct, frozen=True):
    blocks: int | None = None
    threads_per_block: int | None = None
    registers_per_thread: int | None = None
    shared_bytes: int | None = None
    """For one block, static and dynamic together."""
    sms: int | None = None
    occupancy: float | None = None
    """From 0 to 1: Kineto's estimate, or what ncu measured."""
    measured: bool = False
    theoretical_occupancy: float | None = None
    block_limits: tuple[tuple[str, int], ...] = ()
    """ncu's resident blocks for each SM by resource: `registers`, `shared memory`, `block size`."""


def positive(value: object) -> int | None:
    """A count from a file, if it is one."""
    return value if type(value) is int and 0 < value < 1 << 63 else None


def read_devices(envelope: Mapping[str, Any]) -> dict[object, Device]:
    """A trace's device properties, by the pid that the device's events carry."""
    listed = _first(envelope, keys.DEVICE_LIST)
    entries = [e for e in listed if isinstance(e, dict)] if isinstance(listed, list) else []
    return {
        entry["id"] if type(entry.get("id")) is int else position: Device(
            name=entry["name"] if isinstance(entry.get("name"), str) and entry["name"] else None,
            sms=positive(_first(entry, keys.DEVICE_SMS)),
            compute_major=positive(_first(entry, keys.DEVICE_MAJOR)),
            threads_per_sm=positive(_first(entry, keys.DEVICE_THREADS)),
            registers_per_sm=positive(_first(entry, keys.DEVICE_REGISTERS)),
            shared_bytes_per_sm=positive(_first(entry, keys.DEVICE_SHARED_MEMORY)),
            warp_size=positive(_first(entry, keys.DEVICE_WARP)),
        )
        for position, entry in enumerate(entries)
    }


def _first(entry: Mapping[str, Any], spellings: tuple[str, ...]) -> object:
    return next((entry[key] for key in spellings if key in entry), None)
