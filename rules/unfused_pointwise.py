from collections.abc import Iterator
from math import prod

import numpy as np
from msgspec import Struct

from tracelint import Evidence, Finding, GradedRule, Kind, Profile, Records, Severity, option
from tracelint.analysis import (
    at_best,
    by_module,
    code,
    compute_kernels,
    counted,
    fuse,
    gpu_time,
    listed,
    overview,
    percent,
    price,
    shorten,
    steady,
    unfused_attention,
    unfused_optimizers,
)
from tracelint.analysis.accounting.op_costs import input_shapes
from tracelint.analysis.accounting.roofline import workload
from tracelint.analysis.fixes import Fix, all_fitting, can_compile
from tracelint.analysis.statistics import group_numbers
from tracelint.analysis.timeline.autograd import backward_nodes
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.analysis.timeline.phases import Phase, phase_marks
from tracelint.model.changes import Change
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import Indices, Mask, Record, Times
from tracelint.testing import annotation, compiled, flags, kernel, op, passes, python, steps
from tracelint.testing.recorder import Part
from tracelint.vocabulary import ops, pointwise, precisions
from tracelint.vocabulary.pointwise import FusedOp

_LEAST_KERNELS = 3
# Work on less than this part of a run's tensor, such as a norm's statistics, rides along.
_SMALL = 1 / 16
# A fused kernel reads once and writes once, and backward reads a saved tensor too. About every
# other run has one more operand, such as a residual.
_FORWARD_PASSES, _BACKWARD_PASSES = 2.5, 3.5
# A longer run is taken to be work on separate tensors, with a fused kernel for each so many.
_MOST_FUSED = 16
# What is left at best, of the likely time.
_AT_BEST = 0.6
# The share that a table's rows keep, if about half of their calls are in runs.
_TABLE_KEPT = 0.6
# A shorter op may only be launching a kernel that was not recorded.
_LEAST_CPU_OP_US = 100.0

COMPILE = Fix("`torch.compile` fuses each run into one kernel, in backward too.", can_compile)
WITH_LOSS = Fix(
    "Compile the loss together with the model.",
    can_compile,
    lambda work: bool(work.named(pointwise.LOSS)),
)
SCRIPT = Fix(
    "This GPU is too old for `torch.compile`. `torch.jit.script` fuses a function's pointwise ops.",
    lambda work: can_compile(work) is False,
)


def _pass(name: str, inputs: int = 1, side: int = 8192, ms: float = 0.2) -> Part:
    launch = kernel("at::native::vectorized_elementwise_kernel", ms=ms * (inputs + 1))
    return op(f"aten::{name}", launch, shapes=[[8192, side]] * inputs)


GEMM = op("aten::mm", kernel("gemm", ms=2))
STATISTICS = _pass("add", side=1, ms=0.002), _pass("rsqrt", side=1, ms=0.002)
RMS_NORM = _pass("pow"), _pass("mean", ms=0.1), *STATISTICS, _pass("mul"), _pass("mul")
CHAIN = _pass("mul", 2), _pass("add", 2), _pass("exp")


class UnfusedPointwise(GradedRule):
    """Runs of pointwise kernels pass the same tensor through memory again and again.

    ## Why it matters

    In eager mode each op reads its inputs from memory and writes its result back. A GELU written by
    hand makes about 20 such passes, and its backward twice that, where one kernel needs two or
    three. A run is three or more pointwise or reduction kernels in a row over one shape, outside
    compiled regions, optimizers and attention. Casts and fills make no run by themselves, but those
    in a run count in its gain. A table shows no order, and a CPU no kernels, so both give an info.
    On a CPU the gain is only a range.

    ## How to fix it

    ```python
    # Before: six kernels.
    y = weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    # After: one.
    y = torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)
    ```

    Where torch has no such op, use `torch.compile` on the module or on the whole model.

    ## When to ignore it

    When the job is too short to pay for compiling, or its shapes change at every call.
    """

    name = "unfused-pointwise"
    needs = Evidence.GPU_WORK
    supersedes = ("hot-kernel",)

    least_kernel_us = option(10.0, "A run of kernels shorter than this is bound by its launches.")
    least_share = option(0.05, "Share of GPU time that the runs must hold.")
    table_share = option(0.25, "The same in a table, for all of its pointwise rows.")

    def unjudgeable(self, profile: Profile) -> str | None:
        on_cpu = profile.kind == "trace" and profile.select(Kind.OP)
        return None if on_cpu else super().unjudgeable(profile)

    def check(self, profile: Profile) -> Iterator[Finding]:
        return by_kind(profile, self._in_trace, self._in_table)

    def _in_trace(self, trace: Trace) -> Iterator[Finding]:
        on_gpu = bool(trace.select(Kind.KERNEL))
        found = _kernels(trace) if on_gpu else _cpu_ops(trace)
        least_us = self.least_kernel_us if on_gpu else _LEAST_CPU_OP_US
        runs = _Runs(trace, found, least_us, only_spelled=not on_gpu)
        work, whole = runs.computing, gpu_time(trace) if on_gpu else overview(trace).steady_us
        if not work or not whole or work.time_us < self.least_share * whole:
            return
        change, spelled = runs.fused(), runs.spelled()
        severity = None if on_gpu else Severity.INFO
        # Without shapes, kernels in a row may work on different tensors.
        if not runs.has_shapes and (gain := price(change)) and gain.low < self.warn_share:
            severity = Severity.INFO
        between = ""
        if runs.moving_us > work.time_us / 10:
            between = f" Casts and copies among them take another {percent(runs.moving_us, whole)}."
        yield self.finding(
            work,
            f"{percent(work.time_us, whole)} of {'GPU' if on_gpu else 'steady'} time is in "
            f"{counted(runs.count, 'run')} of pointwise and reduction ops{_modules(work)}, such "
            f"as {runs.costliest()}.{between}",
            fix=all_fitting(work, *_fused_ops(spelled), COMPILE, WITH_LOSS, SCRIPT),
            severity=severity,
            count=runs.count,
            change=change,
            action="Fuse pointwise ops",
        )

    def _in_table(self, table: Table) -> Iterator[Finding]:
        if table.dialect == "ncu":  # It runs a few chosen kernels.
            return
        rows = table.select(Kind.OP).named(f"{pointwise.ARITHMETIC_OP}|{pointwise.REDUCING_OP}")
        if unfused_optimizers(table) or table.select(Kind.OP).named(pointwise.UPDATE_KERNEL):
            rows = rows.not_named(r"_$|sqrt$|div$")
        times = np.array([table.rows[row].self_gpu_us or 0.0 for row in rows.indices.tolist()])
        if not table.select(Kind.OP) and not compute_kernels(table).named(pointwise.UPDATE_KERNEL):
            rows = compute_kernels(table).named(pointwise.FUSIBLE_KERNEL)
            rows = rows.not_named(rf"{pointwise.MOVING_KERNEL}|\.\.\.$|(?i:softmax)")
            times = rows.times_us
        counts = times >= self.least_kernel_us * table.calls(rows.indices)
        counts &= times > times.max(initial=0) / 20
        heavy, time_us = rows.where(counts), float(times[counts].sum())
        if len(heavy.by_name()) < _LEAST_KERNELS or time_us < self.table_share * gpu_time(table):
            return
        ranked = table.at(heavy.indices[np.argsort(-times[counts])])
        names = list(dict.fromkeys(code(row.name) for row in ranked))
        yield self.finding(
            heavy,
            f"{percent(time_us, gpu_time(table))} of GPU time is in pointwise and reduction ops: "
            f"{listed(names)}. A table does not show which of them run in a row.",
            fix=all_fitting(heavy, COMPILE, SCRIPT),
            severity=Severity.INFO,
            observed_us=time_us,
            change=shorten(heavy, _TABLE_KEPT, worst=1.0, best=0.15),
            action="Fuse pointwise ops",
            at=ranked.first(),
        )

    examples = (
        flags(
            steps(3, GEMM, python("nn.Module: Norm_0", *RMS_NORM)),
            title="RMSNorm by hand",
            severity="warning",
            count=3,
            says="F.rms_norm",
            gain=(0.22, 0.3),
        ),
        flags(steps(3, GEMM, *CHAIN), title="any chain", says="`mul`, `add` and `exp`"),
        flags(steps(3, GEMM, *CHAIN), title="in a table", as_table=True, severity="info"),
        passes(steps(3, GEMM, *CHAIN[:2]), title="two kernels"),
        passes(steps(3, GEMM, compiled(*CHAIN)), title="a compiled region"),
        passes(steps(3, GEMM, annotation("Optimizer.step#SGD.step", *CHAIN)), title="an optimizer"),
        passes(steps(3, GEMM, _pass("copy_"), _pass("mul"), _pass("copy_")), title="casts"),
        passes(
            steps(3, GEMM, _pass("mul"), _pass("add", side=4096), _pass("exp", side=2048)),
            title="three shapes",
        ),
        passes(
            steps(3, *[_pass(name, side=1, ms=0.001) for name in ("mul", "add", "exp")]),
            title="tiny kernels are the host's problem",
        ),
    )


class _Fusible(Struct, frozen=True):
    """Columns on the work that a compiler could fuse, in the order in which it ran."""

    work: Indices
    calls: Indices
    """The op of each, or else the kernel itself."""
    stretches: Indices
    """A number that rises wherever other work lies in between."""
    backward: Mask


def _kernels(trace: Trace) -> _Fusible:
    ordered = trace.at(trace.in_order(compute_kernels(trace).indices))
    slots = np.flatnonzero(ordered.matching(pointwise.FUSIBLE_KERNEL))
    work = ordered.indices[slots]
    calls = trace.enclosing(work, trace.select(Kind.OP).named(ops.ATEN))
    wanted = (calls < 0) | trace.name_matches(pointwise.FUSIBLE_OP, calls)
    for attention in unfused_attention(trace):
        for own in filter(None, (attention.forward, attention.backward)):
            wanted &= ~own.holds(work)
    return _fusible(trace, work[wanted], np.where(calls >= 0, calls, work)[wanted], slots[wanted])


def _cpu_ops(trace: Trace) -> _Fusible:
    called = trace.outermost(steady(trace.select(Kind.OP).named(ops.ATEN))).not_named(ops.VIEW_OP)
    ordered = trace.at(trace.in_order(called.indices))
    slots = np.flatnonzero(ordered.matching(pointwise.FUSIBLE_OP))
    return _fusible(trace, ordered.indices[slots], ordered.indices[slots], slots)


def _fusible(trace: Trace, work: Indices, calls: Indices, slots: Indices) -> _Fusible:
    """`slots` are places among all the work. What is compiled or updates weights is left out."""
    others = trace.select(Kind.OP, Kind.ANNOTATION).named(
        f"{ops.COMPILE_WRAPPER}|{pointwise.GRADIENT_OP}|{ops.DATA_LOADER}"
    )
    hosts = np.where(trace.launches[work] >= 0, trace.launches[work], calls)
    wanted = (trace.enclosing(work, others) < 0) & ~_updating(trace).holds(trace.starts[hosts])
    work, calls, slots = work[wanted], calls[wanted], slots[wanted]
    backward = trace.enclosing(work, backward_nodes(trace)) >= 0
    opens = np.diff(slots, prepend=-2) > 1
    opens[1:] |= (np.diff(trace.lanes(work)) != 0) | (backward[1:] != backward[:-1])
    return _Fusible(work, calls, np.cumsum(opens) - 1, backward)


def _updating(trace: Trace) -> Intervals:
    """The optimizer's steps. One that is given a closure starts when that has run backward."""
    own, labelled = phase_marks(trace)[Phase.OPTIMIZER]
    starts, ends = trace.starts[(own | labelled).indices], trace.ends[(own | labelled).indices]
    finished = np.sort(np.append(trace.ends[backward_nodes(trace).indices], -np.inf))
    return Intervals.union(np.maximum(starts, finished[np.searchsorted(finished, ends) - 1]), ends)


def _tensors(trace: Trace, calls: Indices) -> Times:
    """The elements of each op's largest inputs, and how many of the narrowest fit in a byte.

    Both are zero where the inputs were not recorded.
    """

    def largest(call: int) -> tuple[float, float]:
        counts = [prod(shape) if shape else 0 for shape in input_shapes(Record(trace, call))]
        most, types = max(counts, default=0), trace.details.types(call) or []
        formats = (precisions.of_type(t) for n, t in zip(counts, types, strict=False) if n == most)
        return most, max((1 / known.size for known in formats if known), default=0)

    alike = np.where(trace.kinds[calls] == Kind.OP, trace.details.ids[calls], 0)
    _, examples, like = np.unique(alike, return_index=True, return_inverse=True)
    found = np.array([largest(call) for call in calls[examples].tolist()], float)
    return found.reshape(-1, 2)[like].T


def _greatest(groups: Indices, values: Times) -> Times:
    """For each row, the greatest value in its group, or 0."""
    found = np.zeros(len(groups) + 1)
    np.maximum.at(found, groups, values)
    return found[groups]


def _total(groups: Indices, values: Times | Mask) -> Times:
    """For each row, the sum over its group."""
    return np.bincount(groups, values).astype(float)[groups]


class _Runs:
    """The work in a row over one shape, with an entry in each column for each kernel or CPU op."""

    def __init__(self, trace: Trace, found: _Fusible, least_us: float, only_spelled: bool) -> None:
        self._trace, self._found = trace, found
        self._times = times = trace.times_us(found.work)
        self._elements, self._per_byte = _tensors(trace, found.calls)
        moving = f"{pointwise.MOVING_OP}|{pointwise.MOVING_KERNEL}"
        self._computes = ~trace.name_matches(moving, found.calls)
        # Without shapes, a kernel's time stands for its size.
        sized = _greatest(found.stretches, self._elements) > 0
        sizes = np.where(sized, self._elements, times)
        largest = _greatest(found.stretches, sizes * self._computes)
        self._is_full = full = sizes > largest * _SMALL
        shapes = np.where(full, sizes, largest) * sized
        self._runs = runs = group_numbers(shapes.view(np.int64), found.stretches)

        names = trace.name_ids[found.calls] + 1.0
        main = full & self._computes
        # One op again and again is a loop over separate tensors.
        varied = _total(runs, main & (names != _greatest(runs, names * main))) > 0
        updates = _total(found.stretches, trace.name_matches(pointwise.UPDATE_KERNEL, found.work))
        self._chosen = varied & (_total(runs, full) >= _LEAST_KERNELS) & (updates == 0)
        self._chosen &= _greatest(runs, times * main) >= least_us
        if only_spelled:
            spelled = self._chosen & np.any([*map(self._spells, pointwise.FUSED_OPS)], axis=0)
            self._chosen &= spelled | found.backward & spelled.any()
        self.computing = trace.at(found.work[self._chosen & self._computes])
        self.moving_us = float(times[self._chosen & ~self._computes].sum())
        self.count = int(np.count_nonzero(np.bincount(runs[self._chosen])))
        self.has_shapes = times[self._chosen & sized].sum() > times[self._chosen].sum() / 2

    def fused(self) -> Change:
        """A run makes a few passes at its best rate or, without shapes, at its longest kernel's."""
        runs, times, backward = self._runs, self._times, self._found.backward
        work = self._trace.at(self._found.work)
        longest = _greatest(runs, times * self._computes)
        passes = np.where(backward, _BACKWARD_PASSES, _FORWARD_PASSES)
        fused_us = longest * passes / _FORWARD_PASSES
        if self.has_shapes and work.first().kind is Kind.KERNEL:
            bytes_per_us = _greatest(runs, workload(work).bytes * self._is_full / times.clip(1))
            # A fused kernel widens its numbers only in registers.
            rates = bytes_per_us * _greatest(runs, self._per_byte * self._is_full)
            elements = _greatest(runs, self._elements)
            np.divide(passes * elements, rates, where=rates * elements > 0, out=fused_us)
        fused_us *= np.maximum(_total(runs, self._is_full) / _MOST_FUSED, 1)
        kept = np.minimum(fused_us / _total(runs, times).clip(1e-9), 1)[self._chosen]
        work = work.where(self._chosen)
        if work.first().kind is Kind.KERNEL:
            return fuse(work) + shorten(work, kept, worst=np.sqrt(kept), best=kept * _AT_BEST)
        # On a CPU the outcome turns on caches, page faults and the fused op's vector code.
        one_pass = 1 / _total(runs, self._is_full)[self._chosen]
        return at_best(shorten(work, np.minimum(kept * _AT_BEST, one_pass)))

    def spelled(self) -> list[FusedOp]:
        """The fused ops that a good part of these runs spell by hand."""
        least_us = self._times[self._chosen].sum() / 50
        return [
            fused
            for fused in pointwise.FUSED_OPS
            if self._times[self._chosen & self._spells(fused)].sum() > least_us
        ]

    def costliest(self) -> str:
        """The ops of the longest run, in forward if there is one."""
        among = self._chosen & ~self._found.backward
        among = among if among.any() else self._chosen
        run = self._runs[(_total(self._runs, self._times) * among).argmax()]
        calls = self._trace.at(self._found.calls[(self._runs == run) & self._computes])
        names = dict.fromkeys(code(call.name.removeprefix("aten::")) for call in calls)
        return listed(list(names), 5)

    def _spells(self, fused: FusedOp) -> Mask:
        def has(pattern: str) -> Mask:
            return _total(self._runs, self._trace.name_matches(pattern, self._found.calls)) > 0

        found: Mask = np.all([*map(has, fused.has), ~has(fused.lacks)], axis=0)
        return found & ~self._found.backward


def _modules(work: Records) -> str:
    groups = by_module(work).items()
    names = [code(name) for name, own in groups if name and own.time_us > work.time_us / 10]
    return f", mostly in {listed(names)}" if names else ""


def _fused_ops(spelled: list[FusedOp]) -> list[Fix]:
    if not spelled:
        return []
    names, calls = [fused.name for fused in spelled], [f"`{fused.call}`" for fused in spelled]
    return [Fix(f"Some runs look like {listed(names)} written by hand: use {listed(calls)}.")]
