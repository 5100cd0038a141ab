"""Holds JSON to the nesting limit before a recursive decoder sees it."""

import re

import numpy as np
from numpy.typing import NDArray

from tracelint.source import limits

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STRIDE = 1 << 20
_SHORT = 4096
# With bit 5 set, a square bracket becomes the curly one that faces the same way.
_FOLD, _OPENER, _CLOSER = 0x20, ord("{"), ord("}")


def may_nest_deeply(data: bytes, depth: int = 0) -> bool:
    """A fast bound, from bracket counts in every 64 bytes. It counts those in strings too."""
    if len(data) < _SHORT:
        return data.count(b"{") + data.count(b"[") + depth > limits.MAX_NESTING
    lowest = level = 0
    for start in range(0, len(data), _STRIDE):
        piece = np.frombuffer(data, np.uint8, min(_STRIDE, len(data) - start), start) | _FOLD
        opened, closed = _count_by_word(piece == _OPENER), _count_by_word(piece == _CLOSER)
        levels = level + np.cumsum(opened.astype(np.int32) - closed, dtype=np.int32)
        floor = min(lowest, int(levels.min()))
        if int(levels.max()) + int(closed.max()) - floor + depth > limits.MAX_NESTING:
            floors = np.minimum(lowest, np.minimum.accumulate(levels))
            if (levels + closed - floors).max() + depth > limits.MAX_NESTING:
                return True
        level, lowest = int(levels[-1]), floor
    return False


def refuse_deep_nesting(data: bytes, depth: int = 0) -> None:
    """Raise if `data`, which starts outside any string and `depth` levels down, is too deep."""
    if not may_nest_deeply(data, depth):
        return
    bare = _STRING.sub(b"", data)
    for start in range(0, len(bare), _STRIDE):
        piece = np.frombuffer(bare[start : start + _STRIDE], np.uint8) | _FOLD
        levels = depth + np.cumsum((piece == _OPENER).astype(np.int32) - (piece == _CLOSER))
        if levels.max() > limits.MAX_NESTING:
            raise limits.too_deep()
        depth = int(levels[-1])


def depth_after(data: bytes) -> int:
    """How many more brackets `data` opens than it closes. It starts outside any string."""
    bare = _STRING.sub(b"", data)
    return sum(map(bare.count, b"{[")) - sum(map(bare.count, b"}]"))


def _count_by_word(mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    bits = np.packbits(mask)
    bits.resize(-(-len(bits) // 8) * 8, refcheck=False)
    counts: NDArray[np.uint8] = np.bitwise_count(bits.view(np.uint64))
    return counts
