"""Shapes and launch figures, which the decoder interns as JSON. Each is parsed on first use."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from tracelint.model.hardware import Device, LaunchShape, positive
from tracelint.model.profile import NONE, Indices, Mask

_OP_FIELDS, _KERNEL_FIELDS = 2, 6
_WARP = 32
# As Python objects, JSON takes up to thirty times its size.
_LONGEST = 1 << 20


class Details:
    def __init__(self, written: Sequence[bytes], ids: Indices) -> None:
        self.ids = ids
        """Equal for events with the same shapes and types, or the same launch; 0 for neither."""
        self._written = written
        self._parsed: dict[int, list[Any]] = {}

    @cached_property
    def has_shapes(self) -> bool:
        return any(len(_parse(detail)) == _OP_FIELDS for detail in self._written)

    def test(self, indices: Indices, holds: Callable[[int], bool]) -> Mask:
        """`holds` for each event, asked of just one among those with the same details."""
        ids = self.ids[indices]
        examples = np.full(len(self._written), NONE)
        examples[ids] = indices
        verdicts = np.zeros(len(self._written), bool)
        verdicts[examples >= 0] = [holds(index) for index in examples[examples >= 0].tolist()]
        return verdicts[ids]

    def shapes(self, index: int) -> list[Any] | None:
        return self._op_field(index, 0)

    def types(self, index: int) -> list[Any] | None:
        return self._op_field(index, 1)

    def launch(self, index: int, device: Device | None) -> LaunchShape | None:
        fields = self._fields(index)
        if len(fields) != _KERNEL_FIELDS:
            return None
        grid, block, registers, shared, warps_per_sm, occupancy = fields
        blocks, threads = _volume(grid), _volume(block)
        sms = device.sms if device else None
        if not sms and blocks and threads and _is_number(warps_per_sm) and warps_per_sm > 0:
            # Without device properties, the SM count still shows in what Kineto divided by.
            sms = positive(round(min(blocks * threads / _WARP / warps_per_sm, 1e9)))
        return LaunchShape(
            blocks=blocks,
            threads_per_block=threads,
            registers_per_thread=positive(registers),
            shared_bytes=positive(shared) or 0,
            sms=sms,
            occupancy=occupancy / 100 if _is_number(occupancy) and 0 <= occupancy <= 100 else None,
        )

    def _op_field(self, index: int, position: int) -> list[Any] | None:
        fields = self._fields(index)
        value = fields[position] if len(fields) == _OP_FIELDS else None
        return value if isinstance(value, list) else None

    def _fields(self, index: int) -> list[Any]:
        key = int(self.ids[index])
        if key not in self._parsed:
            self._parsed[key] = _parse(self._written[key])
        return self._parsed[key]


def _parse(text: bytes) -> list[Any]:
    try:
        return (len(text) <= _LONGEST and msgspec.json.decode(text)) or []
    except msgspec.DecodeError:  # A number that no Python type will hold.
        return []


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e18


def _volume(extents: object) -> int | None:
    if isinstance(extents, list) and 0 < len(extents) <= 3 and all(map(positive, extents)):
        return int(math.prod(extents))
    return None
