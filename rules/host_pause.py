from collections.abc import Iterator

import numpy as np

from tracelint import Evidence, Finding, GradedRule, Kind, Profile, Record, Records, option
from tracelint.analysis import Change, code, counted, duration, remove
from tracelint.analysis.accounting.ledger import loader_batches
from tracelint.analysis.accounting.totals import steady_time
from tracelint.analysis.statistics import group_numbers, median
from tracelint.analysis.timeline import steps as marked
from tracelint.analysis.timeline.activity import busy, on_launching_threads
from tracelint.analysis.timeline.framework import from_nvidia_tool
from tracelint.analysis.timeline.intervals import Intervals, by_start
from tracelint.analysis.timeline.waits import host_waits
from tracelint.model.changes import RemoveTime
from tracelint.model.profile import Indices, Mask, Times
from tracelint.model.trace import Trace
from tracelint.testing import (
    annotation,
    download,
    flags,
    host,
    kernel,
    load_batch,
    op,
    passes,
    python,
    steps,
    sync,
)
from tracelint.vocabulary import calls, frames, ops

KNOWN_CAUSES = (
    (
        frames.GARBAGE_COLLECTION,
        "garbage collection",
        "Call `gc.freeze()` after set-up, so that a collection skips the objects made until then. "
        "Drop any `gc.collect()` from the loop, or call it less often.",
    ),
    (
        frames.SAVING,
        "saving a checkpoint",
        "Save less often, or in the background, as `torch.distributed.checkpoint.async_save` does.",
    ),
    (frames.LOGGING, "logging", "Log less often, or hand the values to another thread."),
)
MOVE_IT = "Run that code less often, or in another thread or process."
FIND_IT = (
    "Record with `with_stack=True` to see what runs there. The usual causes are garbage "
    "collection, which `gc.freeze()` after set-up shortens, logging and checkpoints."
)
NO_FRAME = (
    "No call fills the pause, which suggests garbage collection: try `gc.freeze()` after set-up. "
    "Otherwise, look for another thread or process that takes the GIL or the core."
)
FIND_IT_IN_NSYS = "Add NVTX ranges, or look at nsys's CPU samples there, to see what runs."

# A shorter gap is ordinary Python between two ops.
_GAP_US = 2000.0
_OVER_USUAL = 5.0
_ALIKE = 2.0
_LEAST_STEPS = 3
_WORK = (op("aten::mm", kernel(ms=10)), op("aten::item", download()))


class HostPause(GradedRule):
    """The host stops for far longer in a few steps than in the rest, and the GPU idles.

    ## Why it matters

    A garbage collection, a log entry or a checkpoint stops the loop for tens to thousands of
    milliseconds. The median step hides it, and in a distributed job every rank waits for it. A
    pause is time outside ops, runtime calls, the loader and the profiler's own work. Its gain is
    for the recorded steps, so one that comes more seldom than they show gains less.

    ## How to fix it

    ```python
    model, data = set_up()
    gc.collect()
    gc.freeze()  # Later collections skip all that exists now.

    for step, batch in enumerate(data):
        train_step(batch)
        if step % 1000 == 0:  # Before: torch.save(state, path)
            torch.distributed.checkpoint.async_save(state, checkpoint_id=path)
    ```

    With `with_stack=True`, the finding names the code that ran.

    ## When to ignore it

    When the recording happens to hold a rare event, such as the end of an epoch, or when other
    jobs were using the machine's cores.
    """

    name = "host-pause"
    needs = Evidence.TIMELINE | Evidence.HOST_EVENTS
    supersedes = ("host-bound", "sync-bound-memcpy", "explicit-sync")

    least_ms = option(20.0, "The GPU must idle this long in one step's pause.")

    def check(self, profile: Profile) -> Iterator[Finding]:
        if not isinstance(profile, Trace) or len(marked.steps(profile)) < _LEAST_STEPS:
            return
        least_us = self.least_ms * 1000
        pauses = _pauses(profile, least_us)
        if not pauses:
            return
        code_run = _code_in(profile, pauses)
        for pattern, cause, fix in KNOWN_CAUSES:
            events = code_run.named(pattern)
            own = pauses.where(_mostly_in(pauses, Intervals.of(events)))
            if own:
                events = events.where(own.under(events) > 0)
                own |= Intervals.of(events)
                pauses -= own
                yield self._pause(own, events, cause, cause, fix)
        if pauses.total < least_us:
            return
        longest = pauses.where(pauses.lengths == pauses.lengths.max())
        holders = code_run.where(longest.under(code_run) > longest.total / 2)
        tightest = holders.where(holders.times_us == holders.times_us.min(initial=np.inf))
        if tightest:
            fix = MOVE_IT
        elif profile.select(Kind.PYTHON):
            fix = NO_FRAME
        else:
            fix = FIND_IT_IN_NSYS if from_nvidia_tool(profile) else FIND_IT
        where = code(tightest.first().name) if tightest else ""
        yield self._pause(pauses, tightest, None, where, fix)

    def _pause(
        self, when: Intervals, events: Records, subject: str | None, cause: str, fix: str
    ) -> Finding:
        trace = events.profile
        assert isinstance(trace, Trace)
        loop = marked.steps(trace)
        paused = np.flatnonzero(np.bincount(loop.number_at(when.starts).clip(0)))
        often = f"{len(paused):,} of {counted(len(loop), 'step')}"
        rarer = " It came once, so it may be rarer than that, and gain less." * (len(paused) == 1)
        return self.finding(
            events,
            f"The host pauses for {duration(when.total)} in {often}"
            f"{f', in {cause}' if cause else ''}{', while the GPU idles' * bool(busy(trace))}. "
            f"A usual step takes {duration(median(loop.ends - loop.starts))}.{rarer}",
            fix=fix,
            subject=subject,
            count=len(paused),
            observed_us=when.total,
            at=None if events else _step_of_longest(trace, when),
            change=Change((RemoveTime(events, when.starts, when.ends),))
            + remove(_calls_in(trace, when)),
            action="Move the pause out of the loop",
        )

    examples = (
        flags(
            steps(5, *_WORK),
            steps(1, host(100), *_WORK),
            steps(4, *_WORK),
            title="100 ms in one of ten steps of 10 ms",
            severity="warning",
            count=1,
            says="may be rarer",
            gain=(0.48, 0.52),
        ),
        flags(
            *[steps(3, *_WORK), steps(1, python("Python GC", host(50)), *_WORK)] * 2,
            title="stacks name garbage collection",
            count=2,
            says="gc.freeze",
        ),
        flags(
            steps(3, *_WORK),
            steps(
                1,
                python(
                    "torch/serialization.py(944): save", *[op("aten::to", download()), host(5)] * 9
                ),
                *_WORK,
            ),
            title="a checkpoint, written tensor by tensor",
            says="async_save",
        ),
        flags(
            steps(3, *_WORK),
            steps(1, annotation("plot", host(50)), *_WORK),
            title="a label names it",
            says="`plot`",
        ),
        flags(
            *[steps(1, host(100), *_WORK), steps(4, *_WORK)] * 2,
            title="one pause opens the recording, and a like one follows",
            count=2,
            gain=(0.64, 0.69),
        ),
        passes(steps(1, host(100), *_WORK), steps(9, *_WORK), title="the profiler starts"),
        passes(steps(6, host(100), *_WORK), title="the same host work in every step"),
        passes(
            steps(3, *_WORK),
            steps(1, kernel(ms=200), host(100), sync()),
            steps(3, *_WORK),
            title="the GPU has work meanwhile",
        ),
        passes(
            steps(3, *_WORK), steps(1, load_batch(ms=100), *_WORK), title="a slow batch is no pause"
        ),
        passes(
            steps(3, *_WORK),
            steps(1, lambda it: it.span("overhead", "Buffer Flush", (), 100, {}), *_WORK),
            title="the profiler flushes its buffer",
        ),
        passes(steps(3, *_WORK), steps(1, *_WORK, host(100)), sync(), title="the profiler stops"),
    )


def _pauses(trace: Trace, least_us: float) -> Intervals:
    """The gaps in the host's work that leave the GPU idle for far longer than in most steps.

    A gap's place in its step is known by the name of the event that ends it.
    """
    loop, idle = marked.steps(trace), steady_time(trace) - busy(trace)
    long = idle.where(idle.lengths > _GAP_US)
    if long.within(loop.starts, loop.ends).max() < least_us:
        return Intervals.none()
    work = _host_work(trace)
    if not work:
        return Intervals.none()
    working = Intervals.of(work)
    gaps = Intervals(working.ends[:-1], working.starts[1:])
    gaps = gaps.where((gaps.lengths > _GAP_US) & (loop.number_at(gaps.ends) >= 0))
    idle -= _other_causes(trace)
    idle_us = idle.within(gaps.starts, gaps.ends)
    enders = by_start(work).indices
    names = trace.name_ids[enders[np.searchsorted(trace.starts[enders], gaps.ends)]]
    numbers = loop.number_at(gaps.ends)
    cells = group_numbers(numbers, names)
    totals = np.bincount(cells, idle_us).astype(float)
    places = np.zeros(len(totals), np.int64)
    places[cells] = group_numbers(names)
    # No gap comes before the first step's first event, so that step may lack any place.
    usual = _usual(totals, places, len(loop) - 1)
    # The event after a gap can differ from step to step, so the step as a whole must stand out too.
    by_step = np.bincount(numbers, idle_us, len(loop)).astype(float)
    unusual = (totals >= least_us) & (totals > _OVER_USUAL * usual)
    stands_out = by_step - median(by_step[1:]) >= least_us
    is_pause = unusual[cells] & stands_out[numbers] & (idle_us > _GAP_US)
    found = gaps.where(is_pause)
    # Before the first event the profiler may be starting, unless such a pause comes there again.
    opening = Intervals.between(loop.starts[0], working.starts[0])
    there_us, opening_us = idle_us[is_pause & (names == trace.name_ids[enders[0]])], opening.total
    if ((there_us < _ALIKE * opening_us) & (opening_us < _ALIKE * there_us)).any():
        found |= opening
    return (found & steady_time(trace)) - _other_causes(trace)


def _usual(totals: Times, places: Indices, steps: int) -> Times:
    """For each total, the median of its place over the steps, of which some have none there."""
    order, counts = np.lexsort((-totals, places)), np.bincount(places)
    middles = (np.cumsum(counts) - counts + steps // 2).clip(max=len(order) - 1)
    usual: Times = np.where(counts > steps // 2, totals[order[middles]], 0)[places]
    return usual


def _host_work(trace: Trace) -> Records:
    """Ops and runtime calls. With a GPU, an op that only wraps Python does no work itself."""
    host_ops, waits = trace.select(Kind.OP).not_named(ops.STEP), host_waits(trace)
    if busy(trace):
        host_ops = host_ops.named("::").not_named(ops.AUTOGRAD_WRAPPER)
    runtime = trace.select(Kind.RUNTIME).named(calls.RUNTIME_CALL)
    return on_launching_threads(trace, (host_ops | runtime) - trace.at(waits.calls[waits.closing]))


def _other_causes(trace: Trace) -> Intervals:
    """The time of the loader, of collectives on the host, and of the profiler itself."""
    collectives = trace.select(Kind.ANNOTATION, Kind.OP).named(ops.COLLECTIVE_LABEL)
    profiler = trace.select(Kind.OVERHEAD) | trace.select(Kind.PYTHON).named(frames.PROFILER)
    return Intervals.of(loader_batches(trace) | collectives | profiler)


def _code_in(trace: Trace, pauses: Intervals) -> Records:
    """The frames and labels that are mostly pause, and that do not just enclose the steps' work."""
    events = trace.select(Kind.PYTHON, Kind.ANNOTATION) - marked.steps(trace).markers
    events = on_launching_threads(trace, events.where(events.times_us > _GAP_US))
    paused, loop = pauses.under(events), marked.steps(trace)
    half_a_step = median(loop.ends - loop.starts) / 2
    computing = Intervals.of(trace.select(Kind.KERNEL) or trace.select(Kind.OP).named(ops.ATEN))
    return events.where((paused > events.times_us / 4) & (computing.under(events) < half_a_step))


def _mostly_in(pauses: Intervals, when: Intervals) -> Mask:
    return when.within(pauses.starts, pauses.ends) > pauses.lengths / 2


def _calls_in(trace: Trace, when: Intervals) -> Records:
    """The runtime calls that the pausing code makes itself, such as a checkpoint's downloads."""
    runtime = on_launching_threads(trace, trace.select(Kind.RUNTIME))
    return runtime.where(when.holds(trace.starts[runtime.indices]))


def _step_of_longest(trace: Trace, when: Intervals) -> Record:
    loop, longest = marked.steps(trace), int(when.lengths.argmax())
    middle = (when.starts[longest] + when.ends[longest]) / 2
    return Record(trace, int(loop.markers.indices[loop.number_at(np.array([middle])).clip(0)[0]]))
