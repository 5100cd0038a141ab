"""A step is one iteration of a job, marked by the profiler or inferred from what repeats."""

import numpy as np
from msgspec import Struct

from tracelint.analysis.timeline.activity import span
from tracelint.analysis.timeline.intervals import by_start
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import NONE, Indices, Profile, Record, Records, Times, per_profile
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import Kind, Role

# A repeating range is the step only if its repeats stretch over this much of the trace.
_LEAST_STRETCH = 0.5


class Steps(Struct, frozen=True):
    """Each step lasts until the next one starts, so work between two markers is counted."""

    markers: Records
    starts: Times
    ends: Times
    declared: bool
    """Marked by the profiler, and not inferred from what repeats."""

    def __len__(self) -> int:
        return len(self.starts)

    def number_at(self, instants: Times) -> Indices:
        """The step of each instant, from 0, or NONE outside them all."""
        if not self:
            return np.full(len(instants), NONE)
        numbers = np.searchsorted(self.starts, instants, "right") - 1
        return np.where(instants <= self.ends[-1], numbers, NONE)


@per_profile
def steps(trace: Trace) -> Steps:
    markers = trace.select(Kind.ANNOTATION).named(ops.STEP)
    declared = bool(markers)
    markers = _on_busiest_thread(trace, markers) if declared else _repeating(trace)
    markers = by_start(markers)
    if declared and len(markers) > 1 and _is_empty(trace, int(markers.indices[-1])):
        markers = trace.at(markers.indices[:-1])  # Opened by the last `step()`, closed on exit.
    starts = trace.starts[markers.indices]
    return Steps(markers, starts, np.append(starts[1:], trace.ends[markers.indices[-1:]]), declared)


def step_count(profile: Profile) -> int | None:
    return by_kind(profile, lambda trace: len(steps(trace)), _step_calls) or None


def _step_calls(table: Table) -> int:
    on_host = table.select(Kind.ANNOTATION).named(ops.STEP)
    return (on_host or table.select(Kind.GPU_ANNOTATION).named(ops.STEP)).count


def step_of(trace: Trace, events: Records) -> Indices:
    """Each event's step, from 0, or NONE. GPU work belongs to the step that launched it."""
    launches = trace.launches[events.indices]
    return steps(trace).number_at(trace.starts[np.where(launches >= 0, launches, events.indices)])


def moment_of(record: Record) -> tuple[int | None, float | None]:
    """An event's step, and its start from that of the span. A table's row has neither."""
    return by_kind(record.profile, _moment_in_trace, lambda *_: (None, None), record.index)


def _moment_in_trace(trace: Trace, index: int) -> tuple[int | None, float | None]:
    if not span(trace) or trace.kinds[index] == Kind.OTHER:
        return None, None
    step = int(step_of(trace, trace.at([index]))[0])
    return None if step == NONE else step, max(0.0, trace.starts[index] - span(trace).starts[0])


def _on_busiest_thread(trace: Trace, events: Records) -> Records:
    return next(iter(events.grouped(trace.lanes(events.indices)).values()))


def _is_empty(trace: Trace, marker: int) -> bool:
    launches = trace.select(Kind.RUNTIME).named(calls.LAUNCH)
    starts = trace.starts.take(np.append(trace.select(Kind.OP).indices, launches.indices))
    return bool(len(starts)) and not (starts >= trace.starts[marker]).any()


def _repeating(trace: Trace) -> Records:
    """The outermost annotation or compiled region that repeats and holds the most time."""
    ranges = trace.select(Kind.ANNOTATION).not_named(f"{ops.COMPILE_SPAN}|{ops.COMPILE_WRAPPER}")
    ranges = ranges.not_named(ops.COLLECTIVE_LABEL) - trace.with_role(Role.COMPILATION)
    ranges |= trace.select(Kind.OP, Kind.ANNOTATION).named(ops.COMPILED_REGION)
    for _ in range(4):  # Looks inside a label that is put round the whole run.
        outermost = trace.outermost(ranges)
        groups = list(outermost.by_name().values())
        for group in (_on_busiest_thread(trace, group) for group in groups if len(group) > 1):
            # Counted from the first repeat, since set-up before a loop makes it no less a loop.
            start, end = trace.starts[group.indices].min(), trace.ends[group.indices].max()
            rest = span(trace).ends.max(initial=0) - start
            if len(group) > 1 and end - start >= _LEAST_STRETCH * rest:
                return group
        if not groups:
            break
        longest = _on_busiest_thread(trace, groups[0])
        if len(longest) > 1 or longest.time_us < span(trace).total / 2:
            break
        ranges -= longest
    return trace.at([])
