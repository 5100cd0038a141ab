"""Checks a trace that holds several ranks: each as if it had a file of its own, then as a job.

Taken together, their GPUs are seldom all idle, and their hosts' causes are added up.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tracelint.analysis.ranks.processes import other_processes, rank_parts
from tracelint.engine.jobs.judging import UNMATCHED, judge
from tracelint.engine.jobs.members import Member
from tracelint.engine.linted_file import LintedFile
from tracelint.engine.rule import Rule
from tracelint.model.changes import Change
from tracelint.model.finding import Finding
from tracelint.model.profile import Profile
from tracelint.model.ranks import FixKey, worst_first
from tracelint.model.results import Plan, Problem, ProfileResult, Skipped
from tracelint.model.trace_parts import TracePart
from tracelint.text.wording import named_ranks

_Checked = tuple[ProfileResult, list[Problem]]


def check_profile(
    linted: LintedFile, profile: Profile, stated: list[Finding], *, among_others: bool
) -> _Checked:
    """As `Linter.check`, for a profile that may be a whole job."""
    linter, parts = linted.linter, rank_parts(profile)
    if not parts:
        return linter.check(profile, linted.path, stated, among_others=among_others)
    if checked := _MergedJob(linted, profile, parts).check(stated):
        return checked
    result, problems = linter.check(profile, linted.path, stated)
    result.skipped += [Skipped(r.name, UNMATCHED) for r in linter.rules if _is_about_jobs(r)]
    return result, problems


def _is_about_jobs(rule: Rule) -> bool:
    return type(rule).judge_job is not Rule.judge_job


class _MergedJob:
    def __init__(self, linted: LintedFile, whole: Profile, parts: Sequence[TracePart]) -> None:
        self._linted, self._whole = linted, whole
        self._parts = [*parts, *other_processes(parts)]
        rules, loaded = linted.linter.rules, linted.linter.catalogue.rules
        # A team's rule is written for the file, and may count or query all of it.
        self._of_file = [r for r in rules if r.is_about_file or not loaded[r.name].is_built_in]
        self._of_rank = {rule.name: rule for rule in rules if rule not in self._of_file}
        self._changes: dict[FixKey, Change] = defaultdict(Change)

    def check(self, stated: list[Finding]) -> _Checked | None:
        """None if the ranks turn out to be no job."""
        linter, path = self._linted.linter, self._linted.path
        of_file: list[Finding] = []
        result, problems = linter.check(self._whole, path, of_file, rules=self._of_file)
        results = {part: self._check_part(part, of_file, problems) for part in self._parts}
        judge([member for part, own in results.items() for member in self._member(part, own)])
        lead = next((part for part, own in results.items() if own.leads_job), None)
        if lead is None:
            return None
        led, findings = results[lead], sorted(self._one_of_each(results), key=Finding.rank)
        stated += of_file
        stated += [
            replace(f, change=self._changes[f.key]) for f in findings if f.key in self._changes
        ]
        return replace(
            result,
            findings=findings,
            skipped=result.skipped + led.skipped,
            verdict=f"Rank {lead.rank}: {led.verdict}",
            step_us=led.step_us,
            replay_error=led.replay_error,
            plan=led.plan and _with_findings(led.plan, findings),
            caveat=led.caveat,
            job=led.job,
            leads_job=True,
        ), problems

    def _check_part(
        self, part: TracePart, of_file: Sequence[Finding], problems: list[Problem]
    ) -> ProfileResult:
        """The file's findings join the rank's own, so that the job prices and plans them too."""
        given = [replace(f, change=f.change and part.share_of(f.change)) for f in of_file]
        stated: list[Finding] = []
        result, crashes = self._linted.linter.check(
            part,
            self._linted.path,
            stated,
            among_others=part.rank is not None,
            rules=list(self._of_rank.values()),
            given=given,
        )
        problems += [crash for crash in crashes if crash not in problems]
        for finding in stated:
            if finding.change and finding.rule in self._of_rank:
                self._changes[finding.key] += part.in_whole(finding.change)
        return result

    def _member(self, part: TracePart, result: ProfileResult) -> list[Member]:
        if result.summary is None or part.rank is None:
            return []
        member = Member(
            rank=part.rank,
            summary=result.summary,
            result=result,
            is_merged=True,
            file=self._linted.file,
            path=self._linted.path,
            linter=self._linted.linter,
            read_again=lambda: part,
        )
        return [member]

    def _one_of_each(self, results: dict[TracePart, ProfileResult]) -> Iterator[Finding]:
        """A cause that several ranks have is reported once, since a profile's keys must differ."""
        copies: dict[FixKey, list[Finding]] = defaultdict(list)
        owners: dict[int, TracePart] = {}
        for part in sorted(results, key=lambda p: (not results[p].leads_job, not results[p].job)):
            for finding in results[part].findings:
                copies[finding.key].append(finding)
                owners[id(finding)] = part
        for found in copies.values():
            if found[0].rule in self._of_rank:
                # A rank that is outside the job has a gain of its own, which is not the job's.
                ordered = worst_first([f for f in found if results[owners[id(f)]].job] or found)
                yield self._placed(ordered[0], [owners[id(each)] for each in ordered])
            else:
                yield from (each for each in found if owners[id(each)] is owners[id(found[0])])

    def _placed(self, finding: Finding, parts: Sequence[TracePart]) -> Finding:
        """The finding of the first of these parts, as one of the whole trace."""
        if finding.record is not None:
            finding = replace(finding, record=int(parts[0].kept[finding.record]))
        if _is_about_jobs(self._of_rank[finding.rule]):
            return finding
        own, *others = (part.rank for part in parts)
        where = "a process that is no rank" if own is None else f"rank {own}"
        where += f" (process {parts[0].process})" if parts[0].process else ""
        if ranks := [rank for rank in others if rank is not None]:
            is_all = len(ranks) + 1 == sum(part.rank is not None for part in self._parts)
            where += f", as on {'every rank' if is_all else named_ranks(ranks)}"
        return replace(finding, message=f"On {where}: {finding.message}")


def _with_findings(plan: Plan, findings: Sequence[Finding]) -> Plan:
    shown = {finding.key: finding for finding in findings}
    return replace(plan, fixes=[replace(fix, finding=shown[fix.finding.key]) for fix in plan.fixes])
