"""A change's gain: 1 less the changed replay over the unchanged, so the model's error cancels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from tracelint.analysis.accounting.totals import overview
from tracelint.analysis.replay.outcome import Outcome, Outlook
from tracelint.analysis.replay.totals_model import Totals
from tracelint.model.changes import Change, Fuse, Operation, Remove, Unblock
from tracelint.model.dispatch import Trace, by_kind
from tracelint.model.finding import Limit
from tracelint.model.profile import Profile, per_profile
from tracelint.text.wording import percent
from tracelint.vocabulary import calls
from tracelint.vocabulary.kinds import GPU_WORK, Kind

if TYPE_CHECKING:
    from tracelint.analysis.replay.timeline_model import Replay

_MOST_ERROR = 0.05
_WAITING_CALL = f"{calls.SYNC}|{calls.FREE}"


class Gain(Struct, frozen=True):
    """Shares of the steady step. Where the likely one is None, only the range can be given."""

    likely: float | None
    low: float
    high: float
    limit: Limit | None
    """What sets the step's time after the fix."""


class Pricer:
    """It prices changes of one profile, with a replay where there can be one."""

    def __init__(self, profile: Profile) -> None:
        replay, totals = by_kind(profile, _replay_of, lambda _: None), overview(profile)
        self._model: Replay | Totals = replay or Totals(profile)
        self.replay = replay
        self._outcomes: dict[object, Outcome] = {}
        self.error = self._model.error and round(self._model.error, 6)
        self.step_us = self._model.step_us and round(self._model.step_us, 3)
        # A GPU that was not recorded may be the limit, whatever the host gains.
        self._gpu_unseen = not totals.gpu_busy_us and _may_use_a_gpu(profile)
        self.caveat: str | None = None
        """Why gains are given only as ranges."""
        if self._gpu_unseen:
            self.caveat = "any work on a GPU was not recorded"
        elif self.error is not None and self.error > _MOST_ERROR:
            self.caveat = f"the replay is {percent(self.error)} off the recording"
        elif not totals.settled:
            self.caveat = "the run is mostly warm-up, and has no warm step"
        elif totals.missing_us > (totals.span_us or 0) / 2:
            self.caveat = "most of the GPU's records are missing"
        elif replay is None and profile.kind == "trace":
            self.caveat = "this trace does not show what the GPU's work waits for"

    def likely(self, changes: Sequence[Change]) -> tuple[float, Limit]:
        """The gain of making all these changes, and the limit that is then reached."""
        operations = tuple(operation for change in changes for operation in change.operations)
        return self._gain(operations, Outlook.LIKELY), self._outcome(operations).limit

    def price(self, change: Change) -> Gain:
        likely, limit = self.likely([change])
        overheads = (False,) if self._model.knows_overhead else (False, True)
        low, high = (
            extreme([likely, *(self._gain(change.operations, outlook, less) for less in overheads)])
            for extreme, outlook in ((min, Outlook.WORST), (max, Outlook.BEST))
        )
        if not (self.caveat or change.is_upper_bound):
            return Gain(likely, low, high, limit)
        error = self.error or 0.0
        low = 0.0 if self._gpu_unseen or change.is_upper_bound else max(0.0, low - error)
        return Gain(None, low, min(1.0, high * (1 + error)), None)

    def _gain(
        self, operations: tuple[Operation, ...], outlook: Outlook, less: bool = False
    ) -> float:
        before = self._outcome((), Outlook.LIKELY, less).time_us
        after = self._outcome(operations, outlook, less).time_us
        return round(min(max(1 - after / before, 0.0), 1.0), 6) if before > 0 else 0.0

    def _outcome(
        self,
        operations: tuple[Operation, ...],
        outlook: Outlook = Outlook.LIKELY,
        less: bool = False,
    ) -> Outcome:
        key = frozenset(operations), outlook, less
        if key not in self._outcomes:
            self._outcomes[key] = self._model.play(operations, outlook, less_overhead=less)
        return self._outcomes[key]


def _replay_of(trace: Trace) -> "Replay | None":
    from tracelint.analysis.replay.timeline_model import replay_of  # A table starts without it.

    return replay_of(trace)


@per_profile
def pricer(profile: Profile) -> Pricer | None:
    """None where the profile does not give the time that a gain would be a share of."""
    totals = overview(profile)
    return Pricer(profile) if totals.gives_gains and totals.steady_us else None


def price(change: Change) -> Gain | None:
    """What a change gains by itself. None where the profile cannot tell."""
    if not change.operations:
        return None
    found = pricer(change.operations[0].records.profile)
    return found.price(change) if found else None


def price_to_grade(change: Change) -> Gain | None:
    """As `price`, but a likely gain stands for its range too, which takes most of the plays."""
    found = pricer(change.operations[0].records.profile) if change.operations else None
    if found is None or found.caveat or change.is_upper_bound:
        return price(change)
    likely, limit = found.likely([change])
    return Gain(likely, likely, likely, limit)


def ends_waits(change: Change) -> bool:
    """Whether the host would no longer wait somewhere, as it does in a sync or a free."""
    return any(
        isinstance(operation, Unblock)
        or (isinstance(operation, Remove) and operation.records.named(_WAITING_CALL))
        for operation in change.operations
    )


def is_graph(change: Change) -> bool:
    """Whether launches would be captured in a CUDA graph."""
    return any(isinstance(each, Fuse) and each.as_graph for each in change.operations)


def _may_use_a_gpu(profile: Profile) -> bool:
    """Whether there is a sign of one. A table lists no devices, so it cannot rule one out."""
    launches = profile.select(Kind.RUNTIME).named(f"{calls.LAUNCH}|{calls.COPY_CALL}")
    on_gpu = profile.select(*GPU_WORK, Kind.GPU_ANNOTATION)
    return bool(profile.kind == "table" or profile.devices or launches or on_gpu)
