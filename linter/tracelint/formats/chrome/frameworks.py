"""Finds the GPU's work and the steps in traces of XLA and ONNX Runtime, whose categories lack them.

Neither links its kernels to runtime calls in Kineto's way, so the host's other events stay unknown.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracelint.formats.chrome.events import JsonEvents
from tracelint.formats.chrome.tracks import RawTrack
from tracelint.model.columns import ABSENT
from tracelint.model.profile import Indices
from tracelint.vocabulary import exporters, keys
from tracelint.vocabulary.kinds import Kind


class Framework(NamedTuple):
    """A trace's dialect, its events' tracks, and the indices of its GPU work and of its steps."""

    dialect: str
    track_ids: Indices
    work: Indices
    steps: Indices

    def classify(self, kinds: NDArray[np.uint8], names: Sequence[str], name_ids: Indices) -> None:
        """Set the kinds of the work and the steps, in place."""
        kinds[self.work] = np.array([_work_kind(name) for name in names])[name_ids[self.work]]
        kinds[self.steps] = Kind.ANNOTATION


def find_framework(
    events: JsonEvents,
    tracks: list[RawTrack],
    track_ids: Indices,
    names: Sequence[str],
    name_ids: Indices,
) -> Framework | None:
    """None for any other trace, and for one without GPU work. May add to the tracks, in place."""

    def named(name: str) -> Indices:
        return np.flatnonzero(name_ids == (names.index(name) if name in names else -1))

    def on(wanted: list[bool]) -> Indices:
        return np.flatnonzero(np.array(wanted, bool)[track_ids])

    def labelled(name: str, pattern: str) -> list[RawTrack]:
        labels = named(name)
        found = zip(track_ids[labels].tolist(), events.arguments("name", labels), strict=True)
        return [tracks[track] for track, label in found if re.search(pattern, str(label))]

    categories = {category for _, category, _, _ in tracks}
    if categories.issuperset((*exporters.ONNX_CATEGORIES, exporters.ONNX_GPU_WORK)):
        work = on([track[:2] == ("X", exporters.ONNX_GPU_WORK) for track in tracks])
        # A kernel's pid and tid are placeholders, or those of its node.
        streams = [str(stream) for stream in events.arguments(keys.STREAM, work)]
        ids = {stream: len(tracks) + n for n, stream in enumerate(dict.fromkeys(streams))}
        tracks += [("X", exporters.ONNX_GPU_WORK, "GPU", stream) for stream in ids]
        track_ids = track_ids.copy()  # The events keep theirs, as written.
        track_ids[work] = [ids[stream] for stream in streams]
        return Framework("onnxruntime", track_ids, work, named(exporters.ONNX_STEP))
    if categories != {""}:
        return None
    gpus = {track[2] for track in labelled(exporters.PROCESS_NAME, exporters.XLA_GPU)}
    lanes = {track[2:] for track in labelled(exporters.THREAD_NAME, exporters.XLA_STREAM)}
    work = on([track[0] == "X" and track[2] in gpus and track[2:] in lanes for track in tracks])
    if not len(work):
        return None
    host = on([track[0] == "X" and track[2] not in gpus for track in tracks])
    numbers = events.arguments(exporters.XLA_STEP, host)
    return Framework("xla", track_ids, work, host[[n is not ABSENT for n in numbers]])


def _work_kind(name: str) -> Kind:
    if re.search(exporters.COPY, name):
        return Kind.COPY
    return Kind.MEMSET if re.search(exporters.MEMSET, name) else Kind.KERNEL
