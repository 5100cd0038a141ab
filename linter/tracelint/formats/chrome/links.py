"""Links GPU work to its launch, and work and calls to their op, by the ids that they share."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tracelint.formats.chrome.columns import NO_ID, Columns
from tracelint.formats.chrome.tracks import RawTrack
from tracelint.model.profile import NONE, Indices, Mask, Times, distinct
from tracelint.vocabulary.kinds import GPU_WORK, Kind

_SAMPLE = 128
_BENEFIT_OF_ORDER = 0.1


def link_events(
    columns: Columns,
    kinds: NDArray[np.uint8],
    starts: Times,
    tracks: Sequence[RawTrack],
    track_ids: Indices,
) -> tuple[Indices, Indices]:
    """For each event its launch, and the op that its External id names; NONE where it has none."""
    correlation, external = columns.take("correlation"), columns.take("external")
    work = np.flatnonzero((kinds >= min(GPU_WORK)) & (kinds <= max(GPU_WORK)))
    calls = np.flatnonzero(kinds == Kind.RUNTIME)
    is_host = (kinds == Kind.OP) | (kinds == Kind.ANNOTATION)
    launches = np.full(len(kinds), NONE, np.int32)
    named_ops = np.full(len(kinds), NONE, np.int32)
    if len(work) and (correlation[work] == NO_ID).all():
        correlation = external  # Old ROCm traces put it there, and name no op.
    numbers: dict[str, int] = {}
    processes = np.array([numbers.setdefault(str(t[2]), len(numbers)) for t in tracks], np.int32)

    def link(work: Indices, calls: Indices, hosts: Mask) -> None:
        launches[work] = _matching(work, calls, correlation, starts)
        # Before late 2024 a record without an op carried its own correlation as its External id.
        asking = np.concatenate([work[launches[work] < 0], calls])
        asking = asking[(external[asking] != correlation[asking]) & (external[asking] > 0)]
        named_ops[asking] = _matching(asking, np.flatnonzero(hosts), external, starts)

    link(work, calls, is_host)
    callers = _by_process(calls, processes[track_ids[calls]])
    if len(callers) > 1 and _share_ids(list(callers.values()), correlation):
        devices = list(_by_process(work, processes[track_ids[work]]).values())
        for device, process in _paired(devices, callers, correlation, starts):
            link(device, callers[process], is_host & (processes == process)[track_ids])
    return launches, named_ops


def _by_process(events: Indices, processes: Indices) -> dict[int, Indices]:
    """The processes come in the order of the file."""
    return {each: events[processes == each] for each in distinct(processes).tolist()}


def _share_ids(groups: list[Indices], ids: Indices) -> bool:
    used = np.concatenate([distinct(ids[group]) for group in groups])
    used = used[used != NO_ID]
    return len(distinct(used)) < len(used)


def _paired(
    devices: list[Indices], callers: dict[int, Indices], ids: Indices, starts: Times
) -> Iterator[tuple[Indices, int]]:
    """Each device's work with the process that launched it, where merged ranks reuse ids.

    That process has a launch before all of the work. Ranks in step fit one another's work too, so
    among equals the nth device belongs to the nth process.
    """
    if not devices:
        return
    samples = [work[np.linspace(0, len(work) - 1, _SAMPLE).astype(int)] for work in devices]
    asking = np.concatenate(samples)
    misfits = np.empty((len(devices), len(callers)))
    for column, calls in enumerate(callers.values()):
        found = _matching(asking, calls, ids, starts)
        # The two clocks can differ, so work that is early counts for less than work with no launch.
        wrong = np.where(found < 0, 1, (starts[found] > starts[asking]) / 2)
        misfits[:, column] = wrong.reshape(len(devices), _SAMPLE).mean(axis=1)
    rows = np.arange(len(devices))
    misfits[rows, rows * len(callers) // len(devices)] -= _BENEFIT_OF_ORDER
    processes = list(callers)
    for work, column in zip(devices, misfits.argmin(axis=1).tolist(), strict=True):
        yield work, processes[column]


def _matching(asking: Indices, offering: Indices, ids: Indices, starts: Times) -> Indices:
    """For each of `asking`, the one of `offering` that has its id, or NONE."""
    offering = offering[ids[offering] != NO_ID]
    if not len(offering) or not len(asking):
        return np.full(len(asking), NONE, np.int32)
    offering = offering[np.argsort(ids[offering], kind="stable")]
    offered = ids[offering]
    slots = np.minimum(np.searchsorted(offered, ids[asking]), len(offering) - 1)
    found = offered[slots] == ids[asking]
    if len(distinct(offered)) < len(offered):
        # Joined traces reuse ids: take the last that starts before the asker does.
        keys = np.searchsorted(offered, offered) + 1j * starts[offering]
        order = np.argsort(keys, kind="stable")
        offering = offering[order]
        latest = np.searchsorted(keys[order], slots + 1j * starts[asking], "right") - 1
        slots = np.maximum(slots, latest)
    return np.where(found, offering[slots], NONE)
