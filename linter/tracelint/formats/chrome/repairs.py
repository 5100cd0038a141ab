"""Repairs a whole block of faulty events, for an exporter that writes its fault again and again.

An event's outline is its text with each run of digits cut to one. The grammar reads all events of
one outline alike, so Lark parses the outline once, and its edits are made in each of them.
"""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from tracelint.formats.chrome import faults
from tracelint.formats.chrome.edits import Edits
from tracelint.formats.chrome.json_ast import PlacedFaults, parse_value, unquote
from tracelint.model.damage import DamageLog, Fault
from tracelint.source.positions import Span
from tracelint.vocabulary import keys

_LONGEST_OUTLINE = 8 << 10
_KNOWN_KEY = "|".join(keys.EVENT_KEYS).encode()
_BEFORE_EVENT = re.compile(rb'\}[\s,]*+(?=\{\s*"(?:' + _KNOWN_KEY + rb')"\s*:)')
_ADDRESS = re.compile(rb"0x[\da-f]++")
_UNICODE_ESCAPE = re.compile(rb"\\u(?=[\da-fA-F]{4})")
_skim = msgspec.json.Decoder(msgspec.Raw).decode


class Repair(NamedTuple):
    """The first `length` bytes of a window are whole events, and valid after the `edits`."""

    length: int
    edits: Edits
    damage: DamageLog


class _Plan(NamedTuple):
    """What is wrong with one outline. Its offsets count from the outline's start."""

    length: int
    """Of the event, without the gap after it."""
    edits: tuple[tuple[int, int, bytes | Fault], ...]
    """Each replacement, or the fault of a key or string that has to be quoted anew."""
    faults: PlacedFaults
    stray: int | None
    """Where the gap goes wrong, if it does not hold just one comma."""


def repair_events(window: bytes, offset: int, depth: int) -> Repair:
    """Repair the events that `window` starts with, up to the first that needs its context.

    `offset` is where the window lies in its source, and `depth` how far it is nested there. At
    depth 0, events are JSON lines, and need no commas.
    """
    text, origins = _outlined(window)
    starts = [0, *(match.end() for match in _BEFORE_EVENT.finditer(text))]
    edits, length, stray = Edits(), 0, None
    found: dict[Fault, list[Span]] = {}
    for start, end in pairwise(starts):
        if end - start > _LONGEST_OUTLINE or not (plan := _plan(text[start:end], depth)):
            break
        origin = origins[start : end + 1]
        if stray is not None:
            edits.add(length, origin[0], b",")
            if depth:
                found.setdefault(faults.STRAY_PUNCTUATION, []).append(Span(stray, stray + 1))
        for first, last, change in plan.edits:
            if not isinstance(change, bytes):
                change = _quoted(window[origin[first] : origin[last]], change is faults.BARE_KEY)
            edits.add(origin[first], origin[last], change)
        for fault, (first, last) in plan.faults:
            found.setdefault(fault, []).append(Span(origin[first], origin[last]))
        length, stray = origin[plan.length], None if plan.stray is None else origin[plan.stray]
    damage = DamageLog()
    for fault, spans in found.items():
        damage.add(fault, Span(offset + spans[0].start, offset + spans[0].end), len(spans))
    return Repair(length, edits, damage)


def _outlined(window: bytes) -> tuple[bytes, memoryview]:
    """The outlines of a window's events, and the offset in the window of each of their bytes."""
    plain = _ADDRESS.sub(lambda address: b"0x".ljust(len(address[0]), b"1"), window)
    data = np.frombuffer(plain, np.uint8)
    free = data - ord("0") < 10
    for escape in _UNICODE_ESCAPE.finditer(window):
        free[escape.end() : escape.end() + 4] = False
    # A zero that leads other digits makes a number a bare word, unless it leads a fraction.
    follows = free[:-2] | (data[:-2] == ord("."))
    free[1:-1] &= ~((data[1:-1] == ord("0")) & free[2:] & ~follows)
    kept = np.flatnonzero(np.concatenate([[True], ~(free[1:] & free[:-1]), [True]]))
    return np.where(free, np.uint8(ord("1")), data)[kept[:-1]].tobytes(), kept.data


@lru_cache(maxsize=1 << 14)
def _plan(outline: bytes, depth: int) -> _Plan | None:
    """None where the outline is not that of one event and the gap after it."""
    event = outline.rstrip(b", \t\r\n")
    found: PlacedFaults = ()
    try:
        _skim(event.decode())
        length = len(event)
    except (msgspec.DecodeError, ValueError, RecursionError):
        node = parse_value(outline, depth=depth)
        if node is None:
            return None
        length, found = node.span.end, node.faults
    gap = outline[length:]
    if gap.strip(b",} \t\r\n"):
        return None
    edits = {edit[:2]: edit for fault, span in found for edit in _edits(outline, fault, span)}
    return _Plan(
        length,
        tuple(edits[place] for place in sorted(edits)),
        tuple(dict(reversed(found)).items()),
        None if gap.strip() == b"," else len(outline) - len(gap.lstrip()),
    )


def _edits(outline: bytes, fault: Fault, span: Span) -> list[tuple[int, int, bytes | Fault]]:
    match fault:
        case faults.BARE_WORD:
            return [(*span, b"null")]
        case faults.STRAY_PUNCTUATION:
            return [(*span, b"")]
        case faults.NO_VALUE:
            colon = outline.index(b":", span.end)
            return [(colon, colon + 1, b":null")]
        case faults.DOUBLED_BRACES:
            inner = outline.index(b"{", span.start + 1), outline.rindex(b"}", 0, span.end - 1)
            return [(brace, brace + 1, b"") for brace in inner]
    return [(*span, fault)]


@lru_cache(maxsize=1 << 12)
def _quoted(token: bytes, bare: bool) -> bytes:
    text = token.decode("latin-1")
    return msgspec.json.encode(text.strip('" ') if bare else unquote(text)[0])
