"""A file's result with what was run on it, which tells a cause that is gone from one unseen."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from tracelint.config.files import Suppression
from tracelint.config.paths import relative_path
from tracelint.config.suppression import covers_file
from tracelint.engine.causes import Cause, causes_in
from tracelint.model.finding import Finding, Severity
from tracelint.model.results import FileResult

if TYPE_CHECKING:
    from tracelint.engine.linter import Linter


class LintedFile(Struct, frozen=True):
    file: FileResult
    path: Path | None
    """Absolute; None for a profile that is no file."""
    linter: "Linter"

    @property
    def warnings(self) -> list[str]:
        """The warnings about the team's rules, each once."""
        of_profiles = (warning for profile in self.file.profiles for warning in profile.warnings)
        return list(dict.fromkeys([*map(str, self.linter.catalogue.warnings), *of_profiles]))

    def is_covered_by(self, suppression: Suppression) -> bool:
        name = relative_path(self.path, self.linter.config.root) if self.path else None
        return covers_file(suppression, name)

    def causes(self) -> Iterator[Cause]:
        """Yields the causes that a baseline may hold: not lost data, nor what is suppressed."""
        for profile in self.file.profiles:
            unaccepted = (finding for finding in profile.findings if finding.suppressed != "config")
            kept = (finding for finding in unaccepted if not self.is_lost_data(finding))
            yield from causes_in(kept, profile).values()

    def judges(self, rule: str) -> bool:
        """Whether the rule ran to its end on a profile in the file."""
        return (
            any(chosen.name == rule for chosen in self.linter.rules)
            and all(error.rule != rule for error in self.file.errors)
            and any(all(s.rule != rule for s in profile.skipped) for profile in self.file.profiles)
        )

    def is_lost_data(self, finding: Finding) -> bool:
        """Whether the finding reports lost data, the only error that built-in rules give."""
        loaded = self.linter.catalogue.rules.get(finding.rule)
        return (
            finding.severity is Severity.ERROR
            and loaded is not None
            and loaded.is_built_in
            and "severity" not in self.linter.config.keys.rules.get(finding.rule, {})
        )
