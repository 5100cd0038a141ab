"""Runs the chosen rules on a profile, under one config."""

import traceback
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracelint.analysis.accounting.evidence import Evidence, can_be_judged, evidence_in
from tracelint.analysis.accounting.totals import overview
from tracelint.analysis.accounting.verdict import verdict
from tracelint.analysis.replay.pricing import pricer
from tracelint.config.files import Config
from tracelint.config.paths import relative_path, shown_path
from tracelint.config.suppression import is_suppressed
from tracelint.config.toml_files import ConfigError
from tracelint.engine.loading.catalogue import load_rules
from tracelint.engine.plan import in_plan_order, planned
from tracelint.engine.rule import GradedRule, Rule, findings_of, options_of
from tracelint.engine.settings import Settings
from tracelint.engine.superseding import one_for_each_cause
from tracelint.model.finding import Finding, Severity
from tracelint.model.profile import Profile
from tracelint.model.results import Problem, ProfileResult, Skipped
from tracelint.source.errors import Unreadable
from tracelint.text.wording import did_you_mean
from tracelint.usercode.checkout import Checkout


class Linter:
    def __init__(self, config: Config, settings: Settings) -> None:
        self.config = config
        paths, absent = [], []
        for path in config.keys.rule_paths:
            if (config.root / path).exists():
                paths.append(config.root / path)
            else:
                absent.append(config.error(f"the rule path `{path}` does not exist.", "rule-paths"))
        if absent and not settings.keep_going:
            raise absent[0]
        self.catalogue = load_rules(
            [*paths, *settings.rule_paths], trusted=settings.trusted, keep_going=settings.keep_going
        )
        self.catalogue.mistakes += absent
        self.checkout = Checkout(config)
        self._refuse_unknown_rules(settings)
        self._severities: dict[str, Severity] = {}
        configured = {name: self._configured(name) for name in self.catalogue.rules}
        # Asking for a rule by flag outranks the config's ignoring it.
        chosen = config.keys.select if settings.select is None else settings.select
        ignored = settings.ignore + (config.keys.ignore if settings.select is None else ())
        self._asked_for = set(chosen or ())
        self.rules = [
            rule
            for name, rule in configured.items()
            if (chosen is None or name in chosen) and name not in ignored
        ]

    def check(
        self,
        profile: Profile,
        path: Path | None,
        stated: list[Finding] | None = None,
        *,
        among_others: bool = False,
        rules: Sequence[Rule] | None = None,
        given: Sequence[Finding] = (),
    ) -> tuple[ProfileResult, list[Problem]]:
        """`path` is the profile's file, which suppressions and source paths are matched with.

        `stated` receives the findings with their changes, which the result's no longer have.
        `among_others` says that other files are checked too, which may be ranks of the same job.
        With `rules`, only those run. `given` are other rules' findings, to be planned with theirs.
        """
        profile.use_peaks(self.config.keys.gpus)
        findings, skipped, problems = list(given), [], []
        warnings: list[str] = []
        for rule in self.rules if rules is None else rules:
            try:
                if reason := rule.unjudgeable(profile):
                    skipped.append(Skipped(rule.name, reason, self._is_routine(rule, profile)))
                    continue
                for found in findings_of(rule, profile):
                    findings.append(self.under_config(found, profile, path))
                warnings += rule.doubts(profile)
            except Unreadable:
                raise
            except (Exception, SystemExit) as crash:
                problems.append(self.crash(rule, crash, profile.source.name))
        if stated is not None:
            stated += findings
        prices = pricer(profile)
        findings = list(map(self.as_configured, one_for_each_cause(findings, self.rules, profile)))
        priced = [finding for finding in findings if finding.change]
        findings, plan = planned(findings, prices, partial(self._graded_again, profile))
        totals, summary = overview(profile), None
        if among_others:
            from tracelint.analysis.ranks.summaries import rank_summary

            summary = rank_summary(profile, in_plan_order(priced, plan))
        return ProfileResult(
            kind=profile.kind,
            dialect=profile.dialect,
            records=len(profile),
            steps=totals.steps,
            span_us=totals.span_us,
            gpu_busy_us=totals.gpu_busy_us,
            steady_us=totals.steady_us,
            rank=totals.rank,
            location=profile.source.locate(profile.header),
            findings=findings,
            skipped=skipped,
            warnings=warnings,
            verdict=verdict(profile),
            judged=can_be_judged(profile),
            has_stacks=Evidence.STACKS in evidence_in(profile),
            lost_records=bool(totals.missing_us)
            or any(d.fault.loses_records for d in profile.damage),
            step_us=prices.step_us if prices else None,
            replay_error=prices.error if prices else None,
            plan=plan,
            caveat=prices.caveat if prices else None,
            summary=summary,
        ), problems

    def as_configured(self, finding: Finding) -> Finding:
        """The finding with the severity that the config gives its rule, if it gives one."""
        return replace(finding, severity=self._severities.get(finding.rule, finding.severity))

    def _graded_again(self, profile: Profile, finding: Finding, gain: float) -> Severity:
        rule = next((rule for rule in self.rules if rule.name == finding.rule), None)
        if not isinstance(rule, GradedRule) or finding.rule in self._severities:
            return finding.severity
        return rule.grade(profile, 0, gain * (overview(profile).steady_us or 0)) or finding.severity

    def _is_routine(self, rule: Rule, profile: Profile) -> bool:
        """Few recordings have memory events, and a report on time is whole without them."""
        ours = self.catalogue.rules[rule.name].is_built_in
        lacks_memory = Evidence.MEMORY in rule.needs & ~evidence_in(profile)
        return ours and lacks_memory and rule.name not in self._asked_for

    def under_config(self, finding: Finding, profile: Profile, path: Path | None) -> Finding:
        relative = relative_path(path, self.config.root) if path else None
        suppressed = is_suppressed(finding, self.config.keys.suppress, relative)
        return replace(
            finding,
            suppressed="config" if suppressed else None,
            source=self.checkout.source_of(profile, finding.record, path),
        )

    def crash(self, rule: Rule, crash: BaseException, name: str) -> Problem:
        loaded = self.catalogue.rules[rule.name]
        file = loaded.path
        if isinstance(crash, ConfigError) and crash.path == file:
            stop = f"The rule {rule.name} was stopped on {name}, at {crash}"
            return Problem("rule-crashed", stop, rule.name)
        lines = [
            f.lineno for f in traceback.extract_tb(crash.__traceback__) if f.filename == str(file)
        ]
        place = f"{shown_path(file)}:{lines[-1] if lines else loaded.line}"
        return Problem(
            "rule-crashed",
            f"The rule {rule.name} crashed on {name}, at {place}: {type(crash).__name__}: {crash}",
            rule.name,
        )

    def _refuse_unknown_rules(self, settings: Settings) -> None:
        if self.catalogue.held_back or self.catalogue.mistakes:
            return  # The name may be a rule's that was not loaded.
        keys = self.config.keys
        named: dict[str | None, Iterable[str]] = {
            None: (*(settings.select or ()), *settings.ignore),
            "select": keys.select or (),
            "ignore": keys.ignore,
            "rules": keys.rules,
            "suppress": [suppression.rule for suppression in keys.suppress],
        }
        for key, names in named.items():
            for name in names:
                if name not in self.catalogue.rules:
                    problem = self.catalogue.unknown_rule(name)
                    raise self.config.error(problem, key, name) if key else ConfigError(problem)

    def _configured(self, name: str) -> Rule:
        rule, file = self.catalogue.rules[name].rule, self.config.file
        if file is None:
            return rule()
        declared, values = options_of(rule), {}
        for key, value in self.config.keys.rules.get(name, {}).items():
            place = ("rules", name, key)
            if key == "severity":
                if value not in list(Severity):
                    raise self.config.error("`severity` is error, warning or info.", *place)
                self._severities[name] = Severity(value)
            elif key in declared:
                default = declared[key].default
                shape: Any = Any if default is None else type(default)
                values[key] = file.convert(value, shape, *place)
                if (
                    key.endswith("-share")
                    and isinstance(value, int | float)
                    and not 0 <= value <= 1
                ):
                    raise self.config.error(f"`{key}` is a share, from 0 to 1.", *place)
            else:
                hint = did_you_mean(key, [*declared, "severity"])
                raise self.config.error(f"the rule {name} has no option `{key}`.{hint}", *place)
        return rule(values)
