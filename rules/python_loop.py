from collections.abc import Iterator
from math import prod

import numpy as np
from msgspec import Struct

from tracelint import Evidence, Finding, GradedRule, Kind, Profile, Records, option
from tracelint.analysis import (
    Change,
    at_best,
    code,
    counted,
    duration,
    fuse,
    listed,
    overview,
    remove,
    shorten,
    steady,
)
from tracelint.analysis.fixes import Fix, all_fitting, can_compile
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline import steps as marked
from tracelint.analysis.timeline.autograd import backward_nodes
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.waits import host_waits
from tracelint.model.changes import RemoveTime
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import Indices
from tracelint.testing import annotation, download, flags, kernel, op, passes, steps, sync
from tracelint.testing.recorder import Part
from tracelint.vocabulary import ops

WHOLE_TENSOR = Fix(
    "Replace the loop with ops on the whole tensor, by broadcasting, indexing or `torch.vmap`. If "
    "each turn needs the last one's result, use a scan such as `torch.cumsum`."
)
COMPILE = Fix("Where there is none, `torch.compile` the loop.", can_compile)
TOGETHER = (
    "Stack the tensors and call each op once, or pass them as a list to the `torch._foreach_` ops."
)

_LONGEST_BODY = 16
_TINY_ELEMENTS = 1024
_MOST_LOOPS = 3
# What calling an op costs the host. On the CPU, any more of its time is arithmetic, which stays.
_CALL_US = 20.0
# A longer gap between two ops is other Python, which stays too.
_GAP_US = 300.0
_LAYER_OP = f"{ops.MATMUL_OP}|{ops.ANY_CONVOLUTION_OP}"
_NO_WORK = f"{ops.VIEW_OP}|{ops.ALLOCATING_OP}"
_MODEL = (op("aten::linear", kernel(ms=1)), sync())


class _Loop(Struct, frozen=True):
    """All the runs of one body."""

    body: Records
    calls: Records
    turns: int
    runs: int
    on_slices: bool
    splits: Records
    """The ops that make all the slices beforehand, and that go with the loop."""


def _small(name: str, *shapes: list[int]) -> Part:
    return op(f"aten::{name}", kernel(ms=0.002), ms=0.02, shapes=shapes or None)


_ROW = op("aten::select", ms=0.005)


class PythonLoop(GradedRule):
    """A Python loop runs the same few ops on one slice or tiny tensor after another.

    ## Why it matters

    Each op costs the host 5 to 50 us, however little it computes, so a loop over rows or elements
    is far slower than the same ops on the whole tensor. The gain leaves out the backward pass,
    which shortens too.

    A model's layers, a decoder's tokens and an optimizer's parameters are not such loops. A loop
    that waits for the GPU in each turn is `sync-bound-memcpy`'s. One that fills a recording without
    steps may be the job's own, so it gets only a range. So does a loop in a table, which must be
    grouped by input shape.

    ## How to fix it

    ```python
    # Before: three ops for each row.
    distances = torch.stack([(row - centre).norm() for row in points])

    # After: two ops in all.
    distances = (points - centre).norm(dim=1)
    ```

    ## When to ignore it

    When each turn depends on the last and cannot be compiled, or when the loop keeps memory down.
    """

    name = "python-loop"
    needs = Evidence.HOST_EVENTS
    supersedes = ("host-bound", "unfused-pointwise", "low-occupancy")

    least_turns = option(32, "How many times in a row the same ops must repeat.")
    notice_share = option(1.0, "Observed share that earns an info even with little to gain.")

    def check(self, profile: Profile) -> Iterator[Finding]:
        loops = by_kind(profile, _loops, _loops_in_rows, max(2, self.least_turns))
        for loop in sorted(loops, key=lambda loop: -loop.calls.time_us)[:_MOST_LOOPS]:
            time_us, change = by_kind(profile, _at_once, _rows_at_once, loop)
            work = loop.body.not_named(_NO_WORK)
            names = [*dict.fromkeys(record.name for record in work)]
            times = f"{counted(loop.turns / loop.runs, 'time')} in a row"
            often = f", in {counted(loop.runs, 'run')}" if loop.runs > 1 else ""
            yield self.finding(
                loop.calls,
                f"A Python loop calls {listed([code(name) for name in names])} on "
                f"{'slices' if loop.on_slices else 'tiny tensors'}, {times}{often}. That takes "
                f"the host {duration(time_us)}.",
                fix=all_fitting(work, WHOLE_TENSOR, COMPILE) if loop.on_slices else TOGETHER,
                subject=", ".join(sorted(names)),
                count=loop.turns,
                observed_us=time_us,
                at=work.first(),
                change=change,
                action="Vectorise the loop",
            )

    examples = (
        flags(
            steps(3, *_MODEL, *[_ROW, _small("mul"), _small("sum")] * 40),
            title="a loop over rows",
            severity="warning",
            count=120,
            says="`aten::mul` and `aten::sum` on slices, 40 times in a row",
            gain=(0.6, 0.7),
        ),
        flags(
            steps(3, *_MODEL, op("aten::unbind"), *[_small("exp")] * 40),
            title="`for row in tensor`",
            says="slices",
        ),
        flags(
            steps(3, *_MODEL, *[_small("add_", [4], [4])] * 40),
            title="tiny tensors",
            says="_foreach_",
        ),
        flags(
            *[_ROW, _small("add_")] * 100,
            title="a loop that is the whole recording may be the job's own",
            severity="info",
        ),
        passes(steps(3, *_MODEL, *[_ROW, _small("mul")] * 20), title="a short loop"),
        passes(steps(40, _ROW, _small("mul")), title="steps are no such loop"),
        passes(
            steps(3, *[_small("linear", [1, 64]), _small("relu", [1, 64])] * 40),
            title="a model's layers",
        ),
        passes(
            steps(3, *[_small("embedding"), _small("linear"), _ROW, _small("argmax")] * 40),
            title="a decoder's tokens",
        ),
        passes(
            steps(3, annotation("Optimizer.step#SGD.step", *[_small("add_", [4], [4])] * 40)),
            title="an optimizer's parameters",
        ),
        passes(steps(3, *[_ROW, op("aten::item", download())] * 40), title="a wait in every turn"),
        passes(
            steps(3, *[_ROW, op("aten::mul", kernel(ms=2))] * 40),
            title="slices large enough to keep the GPU busy",
        ),
    )


def _loops(trace: Trace, least_turns: int) -> list[_Loop]:
    calls = _called_from_python(trace)
    # A loop stays on one thread, and holds no step and no backward pass.
    marks = np.append(marked.steps(trace).starts, trace.starts[backward_nodes(trace).indices])
    passed = np.searchsorted(np.sort(marks), trace.starts[calls], "right")
    is_new = (np.diff(passed, prepend=0) != 0) | (np.diff(trace.lanes(calls), prepend=0) != 0)
    keys = np.cumsum(is_new) * len(trace.names) + trace.name_ids[calls]
    runs: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for first, end, period in _repeats(keys, least_turns):
        body = sorted(trace.name_ids[calls[first : first + period]].tolist())
        runs.setdefault(tuple(body), []).append((first, end))
    loops = []
    waiting = np.sort(host_waits(trace).starts)
    for names, places in sorted(runs.items(), key=lambda run: -len(run[1]))[: 10 * _MOST_LOOPS]:
        first, end = places[0]
        events = steady(trace.at(np.concatenate([calls[slice(*place)] for place in places])))
        turn = trace.at(calls[first : first + len(names)])
        before = (np.array(places)[:, :1] - np.arange(1, len(names) + 2)).ravel()
        splits = steady(trace.at(calls[before[before >= 0]]).named(ops.SPLITTING_OP))
        on_slices = bool(splits) or bool(turn.named(ops.SLICING_OP))
        waits = np.diff(np.searchsorted(waiting, trace.starts[calls[[first, end - 1]]]))[0]
        turns = len(events) // len(names)
        if turns >= least_turns > 2 * waits and _is_needless(turn, events, bool(splits)):
            loops.append(_Loop(turn, events, turns, len(places), on_slices, splits))
    return loops


def _called_from_python(trace: Trace) -> Indices:
    """The aten ops inside no other op, optimizer or loader, by thread and then by time."""
    calls = trace.outermost_in_order(Kind.OP).named(ops.ATEN)
    own_rules = f"{ops.OPTIMIZER_STEP}|{ops.ZERO_GRAD}|{ops.DATA_LOADER}"
    labels = trace.select(Kind.ANNOTATION).named(own_rules)
    return (calls - trace.inside(calls, labels)).indices


def _repeats(keys: Indices, least_turns: int) -> Iterator[tuple[int, int, int]]:
    """The start, end and period of each stretch that repeats, with its shortest period."""
    taken = np.zeros(len(keys), bool)
    for period in range(1, min(_LONGEST_BODY, len(keys) // least_turns) + 1):
        same = (keys[period:] == keys[:-period]) & ~taken[period:] & ~taken[:-period]
        firsts, ends = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2).T
        turns = (ends - firsts) // period + 1
        long = turns >= least_turns
        for first, count in zip(firsts[long].tolist(), turns[long].tolist(), strict=True):
            taken[first : first + count * period] = True
            yield first, first + count * period, period


def _is_needless(body: Records, calls: Records, was_split: bool) -> bool:
    """Whether the body works on slices or on tiny tensors, and is not a layer of a model."""
    work = body.not_named(_NO_WORK)
    if not work or body.named(ops.MODEL_OP):
        return False
    if body.named(_LAYER_OP):  # A layer may slice its input too, but does not pick one row.
        return was_split or bool(body.named(ops.SELECT_OP))
    if was_split or body.named(ops.SLICING_OP):
        return True
    sample = calls.profile.at(calls.indices[: 8 * _LONGEST_BODY])
    return all(_is_tiny(call.shapes) for call in sample)


def _is_tiny(shapes: list[object] | None) -> bool:
    sizes = [
        prod(shape) if all(isinstance(size, int) for size in shape) else np.inf
        for shape in shapes or ()
        if isinstance(shape, list)
    ]
    return bool(sizes) and max(sizes) <= _TINY_ELEMENTS


def _at_once(trace: Trace, loop: _Loop) -> tuple[float, Change]:
    """The loop's time on the host, and the change that leaves one turn of it."""
    starts, ends = trace.starts[loop.calls.indices], trace.ends[loop.calls.indices]
    gaps = np.append(starts[1:] - ends[:-1], 0)
    within = (gaps >= 0) & (gaps <= _GAP_US)
    ends_of_turns = ends + np.where(within, gaps, min(median(gaps), _GAP_US))
    if trace.inside(trace.select(Kind.KERNEL), loop.calls):
        change = fuse(loop.calls)
    else:
        arithmetic = np.maximum(loop.calls.times_us - _CALL_US, 0)
        gone = Intervals.union(starts + arithmetic, ends_of_turns)
        change = Change((RemoveTime(loop.calls, gone.starts, gone.ends),))
    change += remove(loop.splits)
    time_us, totals = float((ends_of_turns - starts).sum()) + loop.splits.time_us, overview(trace)
    # Without steps, nothing else tells a job's own loop, or a benchmark's repeats, from this one.
    fills_the_run = time_us > 0.9 * (totals.steady_us or 0)
    is_the_job = not totals.steps and (not loop.on_slices or (loop.runs == 1 and fills_the_run))
    return time_us, at_best(change) if is_the_job else change


def _loops_in_rows(table: Table, least_turns: int) -> Iterator[_Loop]:
    """A `select` for each row of a tensor, and the ops that are called as often on such a row."""
    rows = table.select(Kind.OP).named(ops.ATEN)
    work = rows.not_named(f"{_NO_WORK}|{ops.MAY_WAIT}")
    for select in list(rows.named(ops.SELECT_OP))[: 10 * _MOST_LOOPS]:
        match select.shapes:
            case [[int(length), *row], *_] if length >= least_turns and not select.count % length:
                fits = [op.count == select.count and row in (op.shapes or ())[:1] for op in work]
                body = work.where(np.array(fits, bool))
                if body and not body.named(ops.MODEL_OP):
                    calls = body | table.at([select.index])
                    yield _Loop(
                        body, calls, select.count, select.count // length, True, table.at([])
                    )


def _rows_at_once(_: Table, loop: _Loop) -> tuple[float, Change]:
    return loop.calls.self_us, at_best(shorten(loop.calls, loop.runs / loop.turns))
