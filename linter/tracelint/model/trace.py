"""A trace: columns of events, their nesting, and the links from GPU work to the host."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from tracelint.model.damage import Damage
from tracelint.model.details import Details, Inputs
from tracelint.model.event_store import EventStore
from tracelint.model.hardware import Device, LaunchShape
from tracelint.model.nesting import AT_ONCE, innermost_holders, marked_ancestors, nesting_order
from tracelint.model.profile import NONE, Indices, Mask, Profile, Records, Times
from tracelint.source.positions import NOWHERE, Span
from tracelint.source.text import Source
from tracelint.vocabulary.calls import GRID_IN_THREADS
from tracelint.vocabulary.keys import ARGS
from tracelint.vocabulary.kinds import GPU_WORK, HOST, Kind, Role

# Up to this depth, climbing from a few events is faster than working through all of them.
_USUAL_DEPTH = 64


class Track(Struct, frozen=True):
    """Where events ran: a process and a thread, or a device and a stream. Tracks may repeat."""

    process: int | str
    thread: int | str
    role: Role | None = None


class Viewer(Struct, frozen=True):
    """The program in which a person finds the events of a file that has no lines to point at."""

    name: str
    origin_us: float
    """What its clock shows at the trace's time 0."""


class Trace(Profile):
    """A trace is columns with one entry for each event, which a reader of any format fills.

    Times are microseconds from the first event. `name_ids` index `names`, `track_ids` index
    `tracks`, and `devices` is keyed by a track's process. `dialect` names the profiler.
    """

    kind = "trace"

    def __init__(
        self,
        source: Source,
        dialect: str,
        *,
        names: Sequence[str],
        name_ids: Indices,
        kinds: NDArray[np.uint8],
        tracks: Sequence[Track],
        track_ids: Indices,
        starts: Times,
        ends: Times,
        launches: Indices | None = None,
        named_ops: Indices | None = None,
        untimed: Indices | Sequence[int] = (),
        details: Details | None = None,
        devices: Mapping[object, Device] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        unprofiled_step_us: float | None = None,
        events: EventStore | None = None,
        viewer: Viewer | None = None,
        header: Span = NOWHERE,
        damage: Sequence[Damage] = (),
    ) -> None:
        super().__init__(source, dialect, header, damage, names, name_ids, kinds)
        unlinked = np.broadcast_to(np.int32(NONE), len(kinds))
        self.tracks = tracks
        self.track_ids = track_ids
        self.starts = starts
        self.ends = ends
        self.launches = unlinked if launches is None else launches
        """For GPU work, the runtime call that launched it; NONE elsewhere."""
        self._named_ops = unlinked if named_ops is None else named_ops
        """For GPU work and runtime calls, the op that the profiler says they belong to."""
        self.untimed = np.asarray(untimed, np.int32)
        """Work whose times are impossible. Its kind is OTHER, so that no analysis meets it."""
        self.details = details or Details(np.zeros(len(kinds), np.int32), [None])
        self.devices = devices or {}
        self.rank = rank
        """The process's rank in a distributed job."""
        self.world_size = world_size
        self.unprofiled_step_us = unprofiled_step_us
        """What a step takes without the profiler, if whoever recorded the trace timed that."""
        self.events = events or EventStore()
        self.viewer = viewer

    def _per_track(self, value: Callable[[Track], object]) -> tuple[list[Any], Indices]:
        """The distinct values of a function of the tracks, and each track's place among them."""
        ids: dict[object, int] = {}
        column = [ids.setdefault(value(track), len(ids)) for track in self.tracks]
        return list(ids), np.array(column, np.int32)

    @cached_property
    def _track_lanes(self) -> Indices:
        return self._per_track(lambda track: (str(track.process), track.thread))[1]

    def lanes(self, indices: Indices) -> Indices:
        """A number for each event's thread or stream."""
        return self._track_lanes.take(self.track_ids.take(indices))

    @cached_property
    def _track_processes(self) -> Indices:
        return self._per_track(lambda track: str(track.process))[1]

    def processes(self, indices: Indices) -> Indices:
        """A number for each event's process or device."""
        return self._track_processes[self.track_ids[indices]]

    def by_device(self, work: Records) -> dict[object, Records]:
        devices, ids = self._per_track(lambda track: track.process)
        groups = work.grouped(ids[self.track_ids[work.indices]])
        return {devices[key]: group for key, group in groups.items()}

    def with_role(self, role: Role) -> Records:
        wanted = np.array([track.role is role for track in self.tracks], bool)
        return self.at(np.flatnonzero(wanted.take(self.track_ids)) if wanted.any() else [])

    def in_order(self, indices: Indices) -> Indices:
        """By thread, then by time, outer events before those inside them."""
        ranks = self.kinds.take(indices).astype(np.int8)
        return indices.take(nesting_order(*self._lanes_and_spans(indices), ranks))

    def _lanes_and_spans(self, indices: Indices) -> tuple[Indices, Times, Times]:
        indices = np.asarray(indices, np.intp)
        return self.lanes(indices), self.starts.take(indices), self.ends.take(indices)

    @cached_property
    def host_order(self) -> Indices:
        """Annotations, ops and runtime calls, as `in_order` has them."""
        return self.in_order(self.select(*HOST).indices)

    @cached_property
    def parents(self) -> Indices:
        """The annotation, op or call around each. Python frames nest apart, in `frames_around`."""
        parents = np.full(len(self), NONE, np.int32)
        order = self.host_order.astype(np.intp)
        parents[order] = self._holders(order)
        # Some backends record their calls on a thread of their own, but name the op.
        strays = np.flatnonzero(
            (parents < 0) & (self._named_ops >= 0) & (self.kinds == Kind.RUNTIME.value)
        )
        named = self._named_ops[strays]
        during = (self.starts[named] <= self.ends[strays]) & (
            self.starts[strays] <= self.ends[named]
        )
        parents[strays[during]] = named[during]
        return parents

    def outermost_in_order(self, kind: Kind) -> Records:
        """Internal. Host events of a kind whose parent is of another, as `in_order` has them."""
        is_alike = self.kinds == kind.value
        ordered = self.host_order.compress(is_alike.take(self.host_order))
        parents = self.parents.take(ordered)
        return self.at(ordered.compress((parents < 0) | ~is_alike.take(parents)))

    def _holders(self, ordered: Indices) -> Indices:
        found = innermost_holders(*self._lanes_and_spans(ordered))
        holders = ordered.take(found)
        holders[found < 0] = NONE
        return holders

    def callers(self, indices: Indices) -> Indices:
        """One step towards the user's code: GPU work to its launch, a host event to its parent."""
        indices = np.asarray(indices, np.intp)
        above = self.parents.take(indices)
        slots = np.flatnonzero(above < 0)
        orphans = indices.take(slots)
        launches = self.launches.take(orphans)
        # Triton's launches were not recorded before 2023, but its kernels name their op.
        unlaunched = (launches < 0) & (self.kinds.take(orphans) != Kind.RUNTIME.value)
        above[slots] = np.where(unlaunched, self._named_ops.take(orphans), launches)
        above[indices < 0] = NONE
        return above

    @cached_property
    def _members(self) -> Callable[[Records], Mask]:
        """Marks records among all events. Analyses ask about a few large sets again and again."""

        @lru_cache(maxsize=8)
        def marked(records: Records) -> Mask:
            mask = np.zeros(len(self), bool)
            mask[records.indices.astype(np.intp)] = True  # Twice as fast as with narrow ones.
            return mask

        return marked

    def enclosing(self, indices: Indices, among: Records, *, outermost: bool = False) -> Indices:
        """For each event, the nearest (or farthest) of its callers that is in `among`, or NONE."""
        found = np.full(len(indices), NONE, np.int32)
        for first in range(0, len(indices) if len(among) else 0, AT_ONCE):
            part = slice(first, first + AT_ONCE)
            self._climb(indices[part], self._members(among), outermost, found[part])
        return found

    def _climb(self, indices: Indices, wanted: Mask, outermost: bool, found: Indices) -> None:
        slots, current = np.arange(len(indices)), self.callers(indices)
        for _ in range(_USUAL_DEPTH):
            # `take` is several times as fast as an index or a mask in brackets.
            if not len(alive := np.flatnonzero(current >= 0)):
                return
            slots, current = slots.take(alive), current.take(alive).astype(np.intp)
            hits = np.flatnonzero(wanted.take(current))
            found[slots.take(hits)] = current.take(hits)
            current = self.parents.take(current)
            if not outermost:
                current[hits] = NONE
        above = np.append(marked_ancestors(self.parents, wanted, outermost=outermost), NONE)[
            current
        ]
        found[slots[above >= 0]] = above[above >= 0]

    def frames_around(self, index: int) -> Records:
        """The Python frames around a host event, innermost first."""
        frames = self.select(Kind.PYTHON).indices
        middle = (self.starts[index] + self.ends[index]) / 2
        frames = frames[(self.starts[frames] <= self.starts[index]) & (self.ends[frames] >= middle)]
        frames = frames[self.lanes(frames) == self.lanes(np.array([index]))]
        return self.at(self.in_order(frames[frames != index])[::-1])

    @cached_property
    def _self_times(self) -> Times:
        nested = self.host_order[self.parents[self.host_order] >= 0]
        return self._less_children(nested, self.parents[nested])

    @cached_property
    def _frame_self_times(self) -> Times:
        frames = self.in_order(self.select(Kind.PYTHON).indices)
        parents = self._holders(frames)
        return self._less_children(frames[parents >= 0], parents[parents >= 0])

    def _less_children(self, children: Indices, parents: Indices) -> Times:
        times: Times = np.bincount(parents, self.times_us(children), len(self)).astype(
            float, copy=False
        )
        np.subtract(self.ends, times, out=times)
        times -= self.starts
        np.maximum(times, 0, out=times)
        return times

    def times_us(self, indices: Indices) -> Times:
        indices = np.asarray(indices, np.intp)  # Or each `take` would convert them.
        times: Times = self.ends.take(indices)
        times -= self.starts.take(indices)
        return times

    def self_times_us(self, indices: Indices) -> Times:
        if not len(indices):
            return np.zeros(0)
        times = self._self_times[indices]
        if (frames := self.kinds[indices] == Kind.PYTHON).any():
            times[frames] = self._frame_self_times[indices[frames]]
        return times

    def calls(self, indices: Indices) -> Indices:
        return np.broadcast_to(np.int64(1), len(indices))

    def name_span(self, index: int) -> Span:
        return self.events.name_span(index)

    def index_at(self, offset: int) -> int | None:
        return self.events.index_at(offset)

    def fields(self, index: int) -> Mapping[str, Any]:
        return self.events.fields(index)

    def arg(self, name: str, index: int) -> object:
        """One of an event's arguments, read from the file; None if it has no such argument."""
        args = self.fields(index).get(ARGS)
        return args.get(name) if isinstance(args, dict) else None

    def numeric_arg(self, name: str, indices: Indices) -> Times:
        """One argument of many events, read from the file; NaN where it is not a number."""
        return self.events.column(self, (ARGS, name), indices).coded().floats()

    def node(self, index: int) -> object:
        return self.events.node(index)

    def shapes(self, index: int) -> list[Any] | None:
        return detail.shapes if isinstance(detail := self.details[index], Inputs) else None

    def launch_shape(self, index: int) -> LaunchShape | None:
        # ROCm may give the grid only on the launch.
        launch = int(self.launches[index])
        shape = self.details[index] or (self.details[launch] if launch >= 0 else None)
        if not isinstance(shape, LaunchShape):
            return None
        in_threads = launch >= 0 and re.search(GRID_IN_THREADS, self.names[self.name_ids[launch]])
        if in_threads and shape.blocks and shape.threads_per_block:
            shape = replace(shape, blocks=-(-shape.blocks // shape.threads_per_block))
        device = self.device_of(index)
        return replace(shape, sms=device.sms) if device and device.sms else shape

    def device_of(self, index: int) -> Device | None:
        # ROCm numbers its GPUs after the CPUs in events, but from 0 in the list of devices.
        usual = self._only_model if int(self.kinds[index]) in GPU_WORK else None
        return self.devices.get(self.tracks[self.track_ids[index]].process, usual)

    @cached_property
    def _only_model(self) -> Device | None:
        models = set(self.devices.values())
        return models.pop() if len(models) == 1 else None


def starts_and_ends(events: Records) -> tuple[Times, Times]:
    trace = events.profile
    if not isinstance(trace, Trace):
        raise TypeError("a table has no timeline; declare `needs = Evidence.TIMELINE`")
    return trace.starts.take(events.indices), trace.ends.take(events.indices)
