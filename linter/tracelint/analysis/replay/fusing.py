"""Turns a fusion into an edit of a graph: the host time between the fused launches goes."""

import numpy as np

from tracelint.analysis.accounting.kernel_time import least_kernel_us
from tracelint.analysis.accounting.ledger import loader_batches
from tracelint.analysis.replay.graph import Graph
from tracelint.analysis.replay.outcome import Outlook
from tracelint.analysis.replay.player import Edit
from tracelint.analysis.replay.selection import launched_in, on_host
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.call_sites import annotations_around
from tracelint.model.changes import Fuse
from tracelint.model.profile import NONE, Indices, Times
from tracelint.vocabulary import ops
from tracelint.vocabulary.kinds import Kind

# What the one launch that is left takes the host, and what each node of a graph adds to it:
# public traces show 22 us for a graph of 11 kernels, and 506 us for one of 421.
_LAUNCH_US = 10.0
_NODE_US = 1.0
# Host time between two launches is the model's own while it is of the size of the others.
_OVER_TYPICAL = 10.0
_DISPATCH_US = (300.0, 2000.0)
# At worst, graph breaks and what stays eager leave this much of the host's work.
_WORST_LEFT = 0.5


def fused(graph: Graph, fuse: Fuse, outlook: Outlook) -> Edit:
    trace, threads = graph.trace, graph.threads
    chosen = launched_in(graph, fuse.records) & (graph.work_us > 0)
    if fuse.as_graph and outlook is Outlook.WORST:  # Compiling a model leaves its optimizer eager.
        updates = trace.select(Kind.ANNOTATION).named(f"{ops.OPTIMIZER_STEP}|{ops.ZERO_GRAD}")
        chosen &= ~launched_in(graph, updates)
    if not chosen.any():
        return Edit()
    # Autograd's thread goes on where the main one left off, so runs are found in each process.
    mains = threads.mains[graph.launchers]
    places = threads.place(mains, graph.issued)
    members = np.flatnonzero(chosen)[np.argsort(places[chosen], kind="stable")]
    breaks = _breaks(graph, places[~chosen])
    passed = np.searchsorted(breaks, places[members])
    opens = np.diff(passed, prepend=NONE) > 0
    closes = np.append(opens[1:], True)

    call_ends, op_starts, op_ends = (
        threads.place(mains[members], instants) for instants in _callers(graph, fuse, members)
    )
    since_last = np.append(0, call_ends[:-1])
    starts = np.maximum(since_last, np.where(opens, np.maximum(op_starts, breaks[passed - 1]), 0))
    tails = np.minimum(op_ends, breaks[passed])[closes]
    starts, ends = np.append(starts, call_ends[closes]), np.append(call_ends, tails)
    lengths = np.maximum(ends - starts, 0)
    typical = median(lengths[: len(members)][lengths[: len(members)] > 0])
    least, most = _DISPATCH_US
    longest = most if outlook is Outlook.BEST else np.clip(_OVER_TYPICAL * typical, least, most)
    freed = np.where(lengths <= longest, lengths, min(typical, least))
    freed[: len(members)] -= np.where(opens, _LAUNCH_US, _NODE_US * fuse.as_graph)
    freed *= 1 - _WORST_LEFT * (outlook is Outlook.WORST)

    joined = np.zeros(len(graph.work), bool)
    joined[members[~opens]] = True
    gone = threads.across_process(
        threads.thread_at(ends), threads.instant_at(ends) - freed, threads.instant_at(ends)
    )
    gone -= graph.idle  # Most of it is, and every later play would go through it again.
    if fuse.as_graph:
        return Edit(gone=gone, shares_launch=joined)
    # One kernel starts and drains once, which is all the time that the shortest kernel takes.
    saved = np.divide(least_kernel_us(trace), graph.work_us, where=joined, out=0 * graph.work_us)
    return Edit(gone, np.clip(1 - saved, 0, 1), shares_launch=joined, shares_kernel=joined)


def _breaks(graph: Graph, other_launches: Times) -> Times:
    """Where a run of launches ends, on main threads: at other work, waits, batches and steps."""
    trace, threads = graph.trace, graph.threads
    batches = loader_batches(trace).indices
    batches = batches[threads.of(batches) >= 0]
    bounds = np.concatenate([[-np.inf], graph.window.starts, graph.window.ends, [np.inf]])
    places = (
        other_launches,
        threads.place(threads.mains[graph.wait_threads], graph.waits.released),
        threads.place(threads.mains[threads.of(batches)], trace.ends[batches]),
        threads.place(threads.mains[:, None], bounds).ravel(),
    )
    return np.sort(np.concatenate(places))


def _callers(graph: Graph, fuse: Fuse, members: Indices) -> tuple[Times, Times, Times]:
    """When each member's launch returns, and when the outermost op around it starts and ends."""
    trace, calls, issued = graph.trace, graph.calls[members], graph.issued[members]
    around, named = trace.select(Kind.OP), on_host(fuse.records)
    if (trace.kinds[named.indices] != Kind.OP).any():  # Or the union would sort all ops in vain.
        around |= named
    callers = trace.enclosing(graph.work[members], around, outermost=True)
    # A kernel that is launched straight from Python, as Triton's are, may have only a label.
    labels = annotations_around(trace, graph.work[members])
    callers = np.where(callers >= 0, callers, np.where(labels >= 0, labels, calls))
    return (
        np.where(calls >= 0, trace.ends[calls], issued),
        np.where(callers >= 0, trace.starts[callers], issued),
        np.where(callers >= 0, trace.ends[callers], issued),
    )
