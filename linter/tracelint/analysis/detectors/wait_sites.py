"""Where the host waits for the GPU in steady time, by call site."""

import re
from collections.abc import Callable, Sequence
from enum import Enum, auto

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracelint.analysis.accounting.ledger import ledger
from tracelint.analysis.accounting.missing_records import missing
from tracelint.analysis.accounting.table_waits import table_waits
from tracelint.analysis.replay.pricing import Gain, price_to_grade
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.activity import busy
from tracelint.analysis.timeline.call_sites import annotations_around, callers_of, calling_ops
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import PROMPT_US, Reason, host_waits
from tracelint.analysis.warmup.steady import cold_time, steady
from tracelint.model.changes import Change
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.finding import Part, Severity
from tracelint.model.profile import NONE, Indices, Profile, Record, Records, per_profile
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import GPU_WORK, Kind
from tracelint.vocabulary.names import stable_name

_MOST_SITES = 4
_MANY_READS = 32


class Trigger(Enum):
    """What in the user's code makes a copy."""

    SCALAR = auto()
    """`.item()`, `float(t)`, `if t:`."""
    SIZE = auto()
    """An op whose result's size depends on the data."""
    TRANSFER = auto()
    """`.to()`, `.cpu()`, `.cuda()`."""
    OTHER = auto()


_TRIGGERS = {
    Trigger.SCALAR: ops.SCALAR_READ_OP,
    Trigger.SIZE: ops.DATA_DEPENDENT_OP,
    Trigger.TRANSFER: ops.TRANSFER_OP,
}


class Wait(Struct, frozen=True, kw_only=True):
    """The waits of one call site, or of several that are reported together."""

    reason: Reason
    site: str
    calls: Records
    copies: Records
    """The GPU's records of the copies."""
    count: int
    blocked_us: float
    recoverable_us: float | None
    """The GPU's idle time that the ledger puts down to these waits."""
    trigger: Trigger = Trigger.OTHER
    op: Record | None = None
    asked_for: bool = True
    """False where the caller asked not to wait, and pageable memory made it."""
    guards_download: bool = False
    """Whether this is the sync that an asynchronous download needs before its result is read."""
    when: Intervals | None = None
    parts: tuple[Part, ...] = ()
    merged: "tuple[Wait, ...]" = ()
    """The call sites themselves, where this stands for several."""

    @property
    def variant(self) -> str:
        return "" if self.reason is Reason.SYNC else self.reason.name.lower()

    @property
    def pinned(self) -> bool:
        return bool(self.copies) and bool(self.copies.matching(calls.PINNED).all())

    def packing(self) -> Records:
        """The ops in which `.to()` makes a strided tensor contiguous, if they outlast the wait."""
        profile = self.calls.profile
        found = profile.outermost(profile.inside(_packers(profile), callers_of(self.calls)))
        return found if found.time_us > self.blocked_us else profile.at([])

    def waited_for(self) -> list[str]:
        """The one or two kernels that most of the wait was for, if it was for kernels at all."""
        kernels = self.calls.profile.select(Kind.KERNEL)
        if self.when is not None:  # A table can only offer all of them.
            kernels = kernels.where(self.when.under(kernels) > kernels.times_us / 4)
        if not kernels.time_us > self.blocked_us / 2 > self.copies.time_us:
            return []
        groups = list(kernels.by_name().items())[:2]
        return [name for name, group in groups if group.time_us > groups[0][1].time_us / 3]


def blocking_copies(profile: Profile) -> list[Wait]:
    return [wait for wait in wait_sites(profile) if wait.reason is not Reason.SYNC]


def explicit_syncs(profile: Profile) -> list[Wait]:
    return [wait for wait in wait_sites(profile) if wait.reason is Reason.SYNC]


@per_profile
def wait_sites(profile: Profile) -> list[Wait]:
    """The waits of each call site, the most costly first."""
    found = by_kind(profile, _of_trace, _of_table) or _of_ops(profile)
    return sorted(found, key=lambda wait: (-(wait.recoverable_us or 0), -wait.blocked_us))


def together(several: Sequence[Wait]) -> Wait:
    """Merge call sites that matter only in sum. The result takes its details from the first."""
    first, profile = several[0], several[0].calls.profile
    gains = [wait.recoverable_us for wait in several if wait.recoverable_us is not None]
    return replace(
        first,
        reason=first.reason if all(w.reason is first.reason for w in several) else Reason.COPY,
        calls=profile.at(np.concatenate([wait.calls.indices for wait in several])),
        count=sum(wait.count for wait in several),
        blocked_us=sum(wait.blocked_us for wait in several),
        recoverable_us=sum(gains) if gains else None,
        guards_download=any(wait.guards_download for wait in several),
        parts=tuple(Part(w.site, w.variant, w.count, w.blocked_us) for w in several),
        merged=tuple(several),
    )


def _trigger(op: Record | None) -> Trigger:
    matching = (cause for cause, names in _TRIGGERS.items() if op and re.search(names, op.name))
    return next(matching, Trigger.OTHER)


def _of_trace(trace: Trace) -> list[Wait]:
    waits, idle_ledger = host_waits(trace), ledger(trace)
    judged = ~waits.closing & ~cold_time(trace).holds((waits.starts + waits.ends) / 2)
    judged &= ~missing(trace).waits.holds(waits.calls)
    slots = np.flatnonzero(judged)
    callers = calling_ops(trace, waits.calls[slots])
    places = np.where(callers >= 0, callers, annotations_around(trace, waits.calls[slots]))
    places = np.where(places >= 0, places, waits.calls[slots])
    sites, site_ids = _stable_names(trace, places)
    keys = site_ids * len(Reason) + waits.reasons[slots]
    order = np.argsort(keys, kind="stable")
    unknown = cold_time(trace) | missing(trace).when if busy(trace) else cold_time(trace)
    blocked = waits.ends - waits.starts - unknown.within(waits.starts, waits.ends)
    found = []
    for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        own, longest = slots[group], group[blocked[slots[group]].argmax()]
        if waits.trailing[own].all():
            continue  # Nothing was launched afterwards, so nothing was held up.
        op = Record(trace, int(callers[longest])) if callers[longest] != NONE else None
        found.append(
            Wait(
                reason=Reason(waits.reasons[own[0]]),
                site=sites[site_ids[longest]],
                calls=trace.at(waits.calls[own]),
                copies=trace.at(waits.records[own][waits.records[own] >= 0]),
                count=len(own),
                blocked_us=float(blocked[own].sum()),
                recoverable_us=float(idle_ledger.by_wait[own].sum()) if idle_ledger else None,
                trigger=_trigger(op),
                op=op,
                asked_for=bool(blocked[own][waits.synced[own]].sum() >= blocked[own].sum() / 2),
                guards_download=bool(waits.after_download[own].mean() > 0.5),
                when=Intervals.union(waits.starts[own], waits.ends[own]),
            )
        )
    return found


def _stable_names(trace: Trace, indices: Indices) -> tuple[list[str], Indices]:
    ids: dict[str, int] = {}
    numbers = np.zeros(len(trace.names), np.int64)
    for name_id in np.flatnonzero(np.bincount(trace.name_ids[indices])).tolist():
        numbers[name_id] = ids.setdefault(stable_name(trace.names[name_id]), len(ids))
    return list(ids), numbers[trace.name_ids[indices]]


def _of_table(table: Table) -> list[Wait]:
    idle_ledger = ledger(table)
    return [
        Wait(
            reason=wait.reason,
            site=(wait.op or wait.rows.longest()).name,
            calls=wait.rows,
            copies=wait.copies,
            count=wait.count,
            blocked_us=wait.blocked_us,
            recoverable_us=float(idle_ledger.by_wait[slot]) if idle_ledger else None,
            trigger=_trigger(wait.op),
            op=wait.op,
        )
        for slot, wait in enumerate(table_waits(table))
    ]


def _of_ops(profile: Profile) -> list[Wait]:
    """Slow reads of a result, where the ops show a GPU whose own side was not recorded."""
    host_ops = profile.select(Kind.OP)
    if profile.select(Kind.RUNTIME, *GPU_WORK):
        return []
    if not (host_ops.named(ops.GPU_ONLY_OP) or _has_slow_scalars(host_ops)):
        return []
    return [
        Wait(
            reason=Reason.DOWNLOAD,
            site=name,
            calls=reads,
            copies=profile.at([]),
            count=reads.count,
            blocked_us=reads.time_us,
            recoverable_us=None,
            trigger=_trigger(reads.longest()),
            op=reads.longest(),
        )
        for name, reads in steady(host_ops.named(ops.READ_BACK_OP)).by_name().items()
        if reads.time_us > PROMPT_US * reads.count
    ]


def _has_slow_scalars(host_ops: Records) -> bool:
    """Reading a number from host memory takes a microsecond, so many slow reads are a GPU's."""
    reads = steady(host_ops.named(ops.READ_BACK_OP).named(ops.SCALAR_READ_OP))
    each = reads.times_us / reads.profile.calls(reads.indices)
    return reads.count >= _MANY_READS and median(each) > PROMPT_US


def worth_reporting(
    sites: Sequence[Wait], grade: Callable[[float, float | None], Severity | None]
) -> list[tuple[Wait, Severity]]:
    """Each site that warns, and then the rest: as one, if that is more severe than any alone."""
    graded = [(wait, grade(wait.blocked_us, wait.recoverable_us)) for wait in sites]
    warning = [(wait, level) for wait, level in graded if level is Severity.WARNING]
    warning = warning[:_MOST_SITES]
    rest = graded[len(warning) :]
    alone = [(wait, level) for wait, level in rest if level]
    if len(rest) > 1:
        merged = together([wait for wait, _ in rest])
        level = grade(merged.blocked_us, merged.recoverable_us)
        if level and (len(alone) > _MOST_SITES - 2 or all(level is not own for _, own in alone)):
            return [*warning, (merged, level)]
    return [*warning, *alone]


def waits_to_report(
    sites: Sequence[Wait],
    change_of: Callable[[Wait], Change],
    grade: Callable[[float, Gain | None], Severity | None],
) -> list[tuple[Wait, Change]]:
    """The same choice as `worth_reporting`, made on what each site's change gains.

    Sites that gain nothing are kept, since the plan may need them once another wait is gone.
    """

    def priced(wait: Wait) -> tuple[Wait, Change, Severity | None]:
        return wait, (change := change_of(wait)), grade(wait.blocked_us, price_to_grade(change))

    graded = [priced(wait) for wait in sites[: 2 * _MOST_SITES]]
    chosen = [site for site in graded if site[2] is Severity.WARNING][:_MOST_SITES]
    alone = [site for site in graded if all(site is not other for other in chosen)]
    if len(rest := [*(wait for wait, _, _ in alone), *sites[len(graded) :]]) > 1:
        merged, levels = priced(together(rest)), [level for _, _, level in alone if level]
        if len(rest) > _MOST_SITES or len(levels) > 2 or (merged[2] and merged[2] not in levels):
            alone = [merged]
    return [(wait, change) for wait, change, _ in (*chosen, *alone)]


@per_profile
def _packers(profile: Profile) -> Records:
    return profile.select(Kind.OP).named(f"{ops.LAYOUT_OP}|{ops.CLONE_OP}")
