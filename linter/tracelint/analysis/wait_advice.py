"""Advice on a wait, by whose code makes it: torch's, a library's or the user's."""

import re

import numpy as np

from tracelint.analysis.detectors.wait_sites import Wait
from tracelint.analysis.fixes import Fix, all_fitting, has_bf16, optimizer_takes, shown
from tracelint.analysis.timeline.autograd import backward_nodes
from tracelint.analysis.timeline.scopes import Scopes, on_host
from tracelint.model.dispatch import Table, Trace, by_kind
from tracelint.model.profile import Indices, Mask, per_profile
from tracelint.text.wording import code
from tracelint.vocabulary import frames, library_waits, ops
from tracelint.vocabulary.kinds import Kind
from tracelint.vocabulary.library_waits import GRAD_SCALER, LIBRARY_WAITS, LibraryWait

# A cause with a smaller share of a site's waits is not named.
_LEAST_SHARE = 0.2
_WITHOUT_SCALER_WAIT = (
    Fix("An optimizer with `fused=True` takes the flag on the GPU.", optimizer_takes("fused")),
    Fix("BF16 autocast needs no scaler.", shown(has_bf16)),
)


def fixes_for(wait: Wait, in_own_code: Fix) -> list[Fix]:
    """A fix for each cause of a site's waits. `in_own_code` is for a line that can be edited."""
    profile = wait.calls.profile
    candidates = [known for known in LIBRARY_WAITS if re.search(known.site, wait.site)]
    shares = by_kind(profile, _shares_in_trace, _shares_in_table, wait, candidates)
    fixes = [_way_out(known, wait) for known, share in shares.items() if share >= _LEAST_SHARE]
    if fixes and sum(shares.values()) > 1 - _LEAST_SHARE:
        return fixes
    if fixes:
        return [*fixes, Fix(f"For the others: {in_own_code.text}", action=in_own_code.action)]
    if caller := _library_function(by_kind(profile, _stack_in_trace, _stack_in_table, wait)):
        text = (
            f"The line is in {caller}: look for an option that skips it, or call that less often. "
            f"If the code is yours: {in_own_code.text}"
        )
        return [Fix(text, action=in_own_code.action)]
    return [in_own_code]


def _way_out(known: LibraryWait, wait: Wait) -> Fix:
    if known is not GRAD_SCALER:
        return Fix(known.advice, action=known.action)
    ways = all_fitting(wait.calls, *_WITHOUT_SCALER_WAIT) or "Accumulate more batches in a step."
    return Fix(f"{known.advice} {ways}", action=known.action)


def _shares_in_trace(
    trace: Trace, wait: Wait, candidates: list[LibraryWait]
) -> dict[LibraryWait, float]:
    calls = on_host(trace, wait.calls.indices)
    shares, unclaimed = {}, np.ones(len(calls), bool)
    for known in candidates:
        own = (_holders(trace)[known].around(calls) >= 0) | wait.calls.matching(known.around)
        if known is GRAD_SCALER:
            own |= _follow_overflow_check(trace, calls)
        shares[known] = float((own & unclaimed).mean())
        unclaimed &= ~own
    return shares


@per_profile
def _holders(trace: Trace) -> dict[LibraryWait, Scopes]:
    patterns = {known: known.around for known in LIBRARY_WAITS}
    found = trace.select(Kind.OP, Kind.ANNOTATION, Kind.PYTHON).named("|".join(patterns.values()))
    # An optimizer's step that is given a closure runs the user's whole model.
    backward = np.sort(trace.starts[backward_nodes(trace).indices]) if found else np.zeros(0)
    before, by_end = (backward.searchsorted(at[found.indices]) for at in (trace.starts, trace.ends))
    found = found.where(before == by_end)
    return {known: Scopes(trace, found.named(name).indices) for known, name in patterns.items()}


def _follow_overflow_check(trace: Trace, calls: Indices) -> Mask:
    """Without stacks, the scaler's read is the first between its check and the optimizer's step."""
    host = trace.select(Kind.OP, Kind.ANNOTATION)
    if not (checks := host.named(library_waits.OVERFLOW_CHECK)):
        return np.zeros(len(calls), bool)
    closers = host.named(f"{ops.OPTIMIZER_STEP}|{library_waits.SCALE_UPDATE}")
    events = np.concatenate([calls, checks.indices, closers.indices])
    order = np.argsort(trace.starts[events], kind="stable")
    follows = np.zeros(len(events), bool)
    follows[order[1:]] = checks.holds(events[order[:-1]])
    return follows[: len(calls)]


def _shares_in_table(
    table: Table, wait: Wait, candidates: list[LibraryWait]
) -> dict[LibraryWait, float]:
    rows, stack = table.select(Kind.OP, Kind.ANNOTATION), _stack_in_table(table, wait)
    for known in candidates:
        if any(re.search(known.around, frame) for frame in stack):
            return {known: 1.0}
        holders = rows.named(known.around)
        enough = wait.count >= known.least_per_call * holders.count > 0
        if enough and holders.time_us >= (1 - _LEAST_SHARE) * wait.blocked_us:
            return {known: 1.0}
    if GRAD_SCALER in candidates and not rows.named(library_waits.FUSED_UPDATE):
        return {GRAD_SCALER: min(1.0, rows.named(library_waits.SCALE_UPDATE).count / wait.count)}
    return {}


def _stack_in_trace(trace: Trace, wait: Wait) -> list[str]:
    return [frame.name for frame in trace.frames_around(wait.calls.longest().index)]


def _stack_in_table(table: Table, wait: Wait) -> list[str]:
    return list(table.rows[wait.op.index].stack) if wait.op else []


def _library_function(stack: list[str]) -> str | None:
    """The innermost function outside torch, with its package, if that is a known library."""
    for text in stack:
        if not (frame := re.search(frames.FRAME, text[: frames.LONGEST].strip())):
            continue
        path = re.sub(frames.INSTALLED, "", frame[1].replace("\\", "/"))
        if not re.search(frames.TORCH, path):
            package = path.partition("/")[0]
            is_library = package in frames.LIBRARIES and frame[3]
            return f"{code(frame[3])} of {code(package)}" if is_library else None
    return None
