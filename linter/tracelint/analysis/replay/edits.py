"""Turns each of the five changes into an edit of a graph."""

import numpy as np

from tracelint.analysis.accounting.ledger import loader_batches
from tracelint.analysis.replay.fusing import fused
from tracelint.analysis.replay.outcome import Outlook
from tracelint.analysis.replay.player import Edit, Player
from tracelint.analysis.replay.resources import waits_for_workers
from tracelint.analysis.replay.selection import host_places, launched_in, on_host, waits_among
from tracelint.analysis.statistics import median
from tracelint.analysis.timeline.intervals import Intervals
from tracelint.model.changes import Fuse, Operation, Overlap, Remove, RemoveTime, Shorten, Unblock
from tracelint.model.profile import Mask, Records, Times, distinct
from tracelint.vocabulary import calls, ops
from tracelint.vocabulary.kinds import Kind

# Host events are shortened in groups with one share, and at most so many.
_MOST_SHARES = 16
# What queueing a copy takes the host, in a trace that has no launch to show it.
_USUAL_CALL_US = 5.0
# Receiving a batch that a worker has ready.
_HANDOVER_US = 100.0
# At worst, the thread still unpacks each result.
_WORST_LEFT_ON_THREAD = 0.25
# How much of the compute that runs alone can run beside GPU work that is moved off its path. An
# input can be copied ahead of any compute. A trace does not show what a kernel's result is for.
_BESIDE_COPIES = (0.0, 1.0, 1.0)
_BESIDE_KERNELS = (0.0, 0.5, 1.0)


def is_certain(operation: Operation) -> bool:
    """Whether its edit is the same in every outlook."""
    return isinstance(operation, Remove | RemoveTime | Unblock)


def edit_for(player: Player, operation: Operation, outlook: Outlook) -> Edit:
    match operation:
        case Remove(records):
            return _removed(player, records)
        case RemoveTime(_, starts, ends):
            return Edit(gone=player.graph.threads.everywhere(Intervals(starts, ends)))
        case Unblock(records):
            return _unblocked(player, records)
        case Shorten(records, kept):
            return _shortened(player, records, kept[outlook])
        case Fuse():
            return fused(player.graph, operation, outlook)
        case Overlap():
            return _off_the_thread(player, operation, outlook) + _beside(player, operation, outlook)


def _removed(player: Player, records: Records) -> Edit:
    if not records:
        return Edit()
    graph = player.graph
    work = launched_in(graph, records)
    # A graph's launch stays for the rest of its kernels.
    launches = graph.trace.at(graph.calls[work & (graph.calls >= 0)]).not_named(calls.GRAPH_LAUNCH)
    return Edit(
        gone=host_places(graph, records | launches),
        kept=np.where(work, 0.0, 1.0),
        released_us=np.where(waits_among(graph, records | launches), np.inf, 0),
    )


def _unblocked(player: Player, records: Records) -> Edit:
    graph, trace = player.graph, player.graph.trace
    freed = waits_among(graph, records)
    waiting = graph.waits.calls[freed]
    launches = trace.at(graph.calls[graph.calls >= 0]).named(calls.KERNEL_LAUNCH)
    call_us = median(launches.times_us) or _USUAL_CALL_US
    starts = trace.starts[waiting] + call_us * trace.name_matches(calls.COPY_CALL, waiting)
    return Edit(
        gone=graph.threads.during(graph.wait_threads[freed], starts, graph.waits.returned[freed]),
        released_us=np.where(freed, np.inf, 0),
    )


def _shortened(player: Player, records: Records, shares: Times) -> Edit:
    """GPU work that is named keeps its own share, whichever op launched it."""
    graph, slots = player.graph, np.zeros(len(player.graph.trace), np.min_scalar_type(len(records)))
    slots[records.indices] = np.arange(1, len(records) + 1)
    by_slot = np.append(1.0, np.broadcast_to(shares, len(records)))
    edit, host = Edit(kept=by_slot[slots[graph.work]]), on_host(records)
    shares = by_slot[slots[host.indices]]
    if len(distinct(shares)) > _MOST_SHARES:
        shares = np.round(shares * _MOST_SHARES) / _MOST_SHARES
    for share in distinct(shares[shares < 1]).tolist():
        edit += _scaled(player, host.where(shares == share), share, ~records.holds(graph.work))
    return edit


def _scaled(player: Player, events: Records, share: float, may_shrink: Mask) -> Edit:
    """Host events take a share of their time, and so does what their ops launch."""
    graph = player.graph
    callers = events.where(graph.trace.kinds[events.indices] != Kind.RUNTIME)
    launched = launched_in(graph, callers) & may_shrink
    # Every gap shrinks alike, so that launches keep their places among the host's work.
    spent = host_places(graph, events) - graph.idle
    cuts = np.sort(np.concatenate([spent.starts, spent.ends, player.points]))
    wanted = spent.holds((cuts[:-1] + cuts[1:]) / 2)
    starts, ends = cuts[:-1][wanted], cuts[1:][wanted]
    # Waiting for their own work shrinks with that work. The rest of the waiting is cut short.
    blocked = (graph.waits.released - graph.waits.blocked_from) * waits_among(graph, events)
    for_others = max(0.0, 1 - graph.work_us[launched].sum() / (blocked.sum() or 1))
    released = (1 - share) * for_others * blocked
    return Edit(
        gone=Intervals.union(starts + share * (ends - starts), ends),
        kept=np.where(launched, share, 1.0),
        released_us=released if share else np.where(waits_among(graph, events), np.inf, 0),
    )


def _off_the_thread(player: Player, overlap: Overlap, outlook: Outlook) -> Edit:
    graph, trace = player.graph, player.graph.trace
    events = trace.outermost(on_host(overlap.records))
    starts, times = trace.starts[events.indices], events.times_us
    # With workers, the host only waits for work that is done elsewhere, and takes the result over.
    has_workers = loader_batches(trace).named(ops.LOADER_WITH_WORKERS).holds(events.indices).any()
    left = (_WORST_LEFT_ON_THREAD * times + _HANDOVER_US, _HANDOVER_US, 0.0)[outlook]
    gone = graph.threads.during(graph.threads.of(events.indices), starts + left, starts + times)
    rate = overlap.rates[outlook]
    if has_workers:
        return Edit(gone=gone, loading_rate=rate) if waits_for_workers(graph) else Edit()
    weights = np.append(graph.window.weights, 0)[graph.window.part_at(starts)]
    return Edit(gone=gone, beside_us=float(times @ weights) / rate)


def _beside(player: Player, overlap: Overlap, outlook: Outlook) -> Edit:
    """The work is hidden as far as there is compute to hide it behind; the rest is waited for."""
    graph, trace = player.graph, player.graph.trace
    moved = overlap.records.holds(graph.work) & (graph.work_us > 0)
    kept, beside_us = np.ones(len(graph.work)), 0.0
    devices, is_kernel = trace.processes(graph.work), trace.kinds[graph.work] == Kind.KERNEL
    for device in set(devices[moved].tolist()):
        own = moved & (devices == device)
        work = trace.at(graph.work[own])
        computing = Intervals.of(trace.at(graph.work[~moved & is_kernel & (devices == device)]))
        exposed = np.clip(graph.work_us[own] - computing.under(work), 0, None)
        independent = _BESIDE_KERNELS if is_kernel[own].any() else _BESIDE_COPIES
        free = (computing - Intervals.of(work)).total * independent[outlook]
        kept[own] -= exposed / graph.work_us[own] * min(1.0, free / (exposed.sum() or 1))
        beside_us = max(
            beside_us, float(graph.work_us[own] @ graph.weights[own]) / overlap.rates[outlook]
        )
    return Edit(kept=kept, beside_us=beside_us)
