"""Pairs two profiles' findings: which are new, which are fixed, and which have changed."""

from collections.abc import Sequence

from msgspec import Struct

from tracelint.engine.causes import causes_of
from tracelint.model.finding import Finding
from tracelint.model.results import ProfileResult

_COUNT_CHANGE = 1.2
_LEAST_COUNT_CHANGE = 0.5
_TIME_CHANGE = 1.25
_LEAST_SHARE_OF_TIME = 0.02


class Amount(Struct, frozen=True):
    """One side of a cause, for each step or for the run."""

    finding: Finding
    """The top one, where call sites are split among several."""
    count: float
    time_us: float | None
    """Recoverable, or observed where that is unknown."""


class FindingChange(Struct, frozen=True):
    before: Amount | None
    after: Amount | None
    per_step: bool

    @property
    def finding(self) -> Finding:
        side = self.after or self.before
        assert side
        return side.finding

    @property
    def moved_us(self) -> float:
        before, after = ((side and side.time_us) or 0.0 for side in (self.before, self.after))
        return after - before


def finding_changes(
    before: ProfileResult, after: ProfileResult, *, per_step: bool, time_us: float
) -> list[FindingChange]:
    """The largest first. `time_us` is that of a step or of the run, as a scale."""
    changes = []
    for old, new in _same_causes(before, after):
        stepped = per_step and not (new or old)[0].of_span
        change = FindingChange(_amount(old, before, stepped), _amount(new, after, stepped), stepped)
        if not (change.before and change.after) or _differ(change.before, change.after, time_us):
            changes.append(change)
    return sorted(changes, key=lambda c: (-c.finding.severity.weight, -abs(c.moved_us)))


def _same_causes(
    before: ProfileResult, after: ProfileResult
) -> list[tuple[list[Finding], list[Finding]]]:
    """Findings joined through the call sites that they share, directly or not."""
    groups: list[tuple[set[str], list[tuple[int, Finding]]]] = []
    for side, profile in enumerate((before, after)):
        for finding in profile.reported:
            keys = {cause.fingerprint for cause in causes_of(finding, profile)}
            joined = [group for group in groups if group[0] & keys]
            groups = [group for group in groups if not group[0] & keys]
            members = [member for _, others in joined for member in others]
            groups.append(
                (keys.union(*(other for other, _ in joined)), [*members, (side, finding)])
            )
    return [
        ([f for side, f in members if side == 0], [f for side, f in members if side == 1])
        for _, members in groups
    ]


def _amount(findings: Sequence[Finding], profile: ProfileResult, per_step: bool) -> Amount | None:
    if not findings:
        return None
    sizes = [cause.size for finding in findings for cause in causes_of(finding, profile)]
    times = [size.time_us for size in sizes if size.time_us is not None]
    units = (profile.steps or 1) if per_step else 1
    count = sum(size.count for size in sizes)
    return Amount(
        min(findings, key=Finding.rank), count / units, sum(times) / units if times else None
    )


def _differ(before: Amount, after: Amount, time_us: float) -> bool:
    fewer, more = sorted((before.count, after.count))
    shorter, longer = sorted((before.time_us or 0.0, after.time_us or 0.0))
    return (
        before.finding.severity is not after.finding.severity
        or (more > _COUNT_CHANGE * fewer and more - fewer >= _LEAST_COUNT_CHANGE)
        or (longer > _TIME_CHANGE * shorter and longer - shorter > _LEAST_SHARE_OF_TIME * time_us)
    )
