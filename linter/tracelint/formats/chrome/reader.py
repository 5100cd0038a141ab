"""Turns the decoder's columns, in any exporter's dialect, into a Trace."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from tracelint.formats.chrome.blocks import BLOCK_BYTES
from tracelint.formats.chrome.columns import NO_TIME, Columns
from tracelint.formats.chrome.copies import name_copies
from tracelint.formats.chrome.envelope import Opening
from tracelint.formats.chrome.frameworks import find_framework
from tracelint.formats.chrome.gpu_clock import align_gpu_clocks
from tracelint.formats.chrome.links import link_events
from tracelint.formats.chrome.metadata import (
    read_detail,
    read_devices,
    read_rank,
    read_unprofiled_step,
    read_world_size,
)
from tracelint.formats.chrome.parallel import LEAST_BYTES
from tracelint.formats.chrome.trace_json import ParsedTrace, parse_trace
from tracelint.formats.chrome.tracks import RawTrack
from tracelint.formats.format import Progress
from tracelint.model.details import Details
from tracelint.model.profile import Indices, Mask, Times
from tracelint.model.trace import Trace, Track
from tracelint.source.text import Source
from tracelint.vocabulary import kinds as vocabulary
from tracelint.vocabulary import ops
from tracelint.vocabulary.kinds import Kind

Kinds = NDArray[np.uint8]
_LONGEST_US = 1e14
# Templated kernels reach some thousands. Dozens of patterns are tried on every name.
_LONGEST_NAME = 1 << 16


def read_trace(
    source: Source,
    opening: Opening,
    progress: Progress | None = None,
    jobs: int = 1,
    block_bytes: int = BLOCK_BYTES,
) -> tuple[Trace, int]:
    """The trace that starts at `opening`, and the offset of its end."""
    report = (lambda offset: progress(source.share_read(offset))) if progress else None
    parsed = parse_trace(source, opening, report, jobs, block_bytes)
    if jobs > 1 and parsed.end - opening.start > LEAST_BYTES:
        source.lines.index_ahead()
    trace = _trace(source, parsed)
    align_gpu_clocks(trace)
    return trace, parsed.end


def _trace(source: Source, parsed: ParsedTrace) -> Trace:
    columns = parsed.columns
    written: list[RawTrack] = columns.values("track")
    names: list[str] = [name[:_LONGEST_NAME] for name in columns.values("name")]
    track_ids, name_ids = columns.take("track"), columns.take("name")
    framework = find_framework(parsed.events, written, track_ids, names, name_ids)
    track_ids = framework.track_ids if framework else track_ids
    tracks = [(ph, vocabulary.known_category(cat), pid, tid) for ph, cat, pid, tid in written]
    kinds = _kinds(tracks, track_ids, names, name_ids)
    if framework:
        framework.classify(kinds, names, name_ids)
    starts, ends, timed = _times(columns, is_work := kinds != Kind.OTHER.value)
    _pair_begins_with_ends(tracks, track_ids, starts, ends)
    timed &= ends >= starts
    untimed = np.flatnonzero(~timed & is_work)
    kinds[untimed] = Kind.OTHER
    np.copyto(ends, starts, where=~timed)
    launches, named_ops = link_events(columns, kinds, starts, tracks, track_ids)
    name_copies(parsed.events, names, name_ids, np.flatnonzero(kinds == Kind.COPY), launches)
    return Trace(
        source,
        framework.dialect if framework else _dialect(tracks, parsed),
        names=names,
        name_ids=name_ids,
        kinds=kinds,
        tracks=[_track(track) for track in tracks],
        track_ids=track_ids,
        starts=starts,
        ends=ends,
        launches=launches,
        named_ops=named_ops,
        untimed=untimed,
        details=Details(columns.take("detail"), columns.values("detail"), read_detail),
        devices=read_devices(parsed.envelope),
        rank=read_rank(parsed.envelope),
        world_size=read_world_size(parsed.envelope),
        unprofiled_step_us=read_unprofiled_step(parsed.envelope),
        events=parsed.events,
        header=parsed.opening.array,
        damage=parsed.damage,
    )


def _dialect(tracks: Sequence[RawTrack], parsed: ParsedTrace) -> str:
    """`kineto`, `legacy` (torch's autograd profiler) or `chrome` (any other exporter)."""
    if any(process == vocabulary.LEGACY_HOST_PROCESS for _, _, process, _ in tracks):
        return "legacy"
    categories = {category for _, category, _, _ in tracks} - {ops.COMPILE_CATEGORY, "user"}
    is_kineto = categories & vocabulary.CATEGORIES.keys() or "schemaVersion" in parsed.envelope
    return "kineto" if is_kineto else "chrome"


def _track(track: RawTrack) -> Track:
    _, category, process, thread = track
    # Kineto once quoted the runtime's thread ids and not the ops', or wrote them signed.
    with suppress(ValueError):
        thread = int(thread) % (1 << 32)
    return Track(process, thread, vocabulary.ROLES.get(category))


def _track_kind(track: RawTrack) -> Kind:
    phase, category, process, _ = track
    if phase not in ("X", "B"):
        return Kind.OTHER
    if process == vocabulary.LEGACY_HOST_PROCESS:
        return Kind.OP
    if process == vocabulary.LEGACY_DEVICE_PROCESS:
        return Kind.GPU_ANNOTATION  # An op's span between two CUDA events, idle gaps included.
    return vocabulary.CATEGORIES.get(category, Kind.OTHER)


def _kinds(
    tracks: Sequence[RawTrack], track_ids: Indices, names: Sequence[str], name_ids: Indices
) -> Kinds:
    kinds = np.array([_track_kind(track) for track in tracks], np.uint8).take(track_ids)
    are_ops = np.flatnonzero(kinds == Kind.OP.value)
    op_names = name_ids.take(are_ops)
    used = np.flatnonzero(np.bincount(op_names, minlength=len(names))).tolist()
    if any(_track_kind(t) is Kind.OP and t[1] in vocabulary.UNSORTED_CATEGORIES for t in tracks):
        namespaced = any(re.search(ops.ATEN, names[i]) for i in used)
        found = [vocabulary.host_kind(names[i], namespaced=namespaced) for i in used]
    else:
        is_annotation = re.compile(ops.KNOWN_ANNOTATION).search
        found = [Kind.ANNOTATION if is_annotation(names[i]) else Kind.OP for i in used]
    by_name = np.zeros(len(names), np.uint8)
    by_name[used] = found
    kinds[are_ops] = by_name.take(op_names)
    return kinds


def _times(columns: Columns, is_work: Mask) -> tuple[Times, Times, Mask]:
    """Starts and ends, rebased while still exact, and which events have a real timestamp."""
    whole, durations = columns.take("ts_us"), columns.take("dur")
    timed: Mask = whole != NO_TIME
    real = timed & (whole != 0)
    if (real & is_work).any():
        real &= is_work
    origin = 0
    if real.any():
        first, last = _extremes(whole, real)
        # A trace may start at 0. But a lost time is written as 0 too, far from all the others.
        at_zero = timed & (whole == 0)
        reach = float(np.fmax.reduce(durations[at_zero], initial=0))
        if first > 1e6 + 100 * (last - first + reach):
            timed &= ~at_zero
        origin = min(first, 0) if (timed & at_zero & is_work).any() else first
    whole -= origin
    starts = whole.astype(np.float64)
    del whole
    starts *= 1000
    starts += columns.take("ts_ns")
    starts[~timed] = 0
    # Whole nanoseconds first, so that a child that ends with its parent compares equal.
    ends: Times = durations
    ends[~(np.abs(ends) < _LONGEST_US)] = np.nan
    ends *= 1000
    np.rint(ends, out=ends)
    ends += starts
    ends /= 1000
    starts /= 1000
    return starts, ends, timed


def _extremes(values: Indices, among: Mask) -> tuple[int, int]:
    chosen = values.compress(among)  # Several times as fast as `min(where=among)`.
    return int(chosen.min()), int(chosen.max())


def _pair_begins_with_ends(
    tracks: Sequence[RawTrack], track_ids: Indices, starts: Times, ends: Times
) -> None:
    """Give each B event the time of its E. One that never ends lasts to the last event."""
    paired = np.array([track[0] in ("B", "E") for track in tracks], bool)
    if not paired.any():
        return
    marks = np.flatnonzero(paired[track_ids])
    marks = marks[np.argsort(starts[marks], kind="stable")]
    open_spans: dict[tuple[object, object], list[int]] = defaultdict(list)
    for index, track_id in zip(marks.tolist(), track_ids[marks].tolist(), strict=True):
        phase, _, process, thread = tracks[track_id]
        stack = open_spans[process, thread]
        if phase == "B":
            stack.append(index)
        elif stack:
            ends[stack.pop()] = starts[index]
    ends[[index for stack in open_spans.values() for index in stack]] = starts.max()
