"""The one way in to reading, linting and baselines, for notebooks, the server and commands."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol

from tracelint.baseline import notes
from tracelint.baseline.matching import Baseline
from tracelint.baseline.stored import starts_as_baseline
from tracelint.config.globs import glob_for_recordings
from tracelint.config.paths import absolute_path
from tracelint.engine.linted_file import LintedFile
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.formats.format import Progress
from tracelint.formats.registry import read_profiles
from tracelint.model.finding import Finding, Severity
from tracelint.model.profile import Profile
from tracelint.model.results import FileResult, Problem
from tracelint.source.errors import NotAProfile, TracelintError, Unreadable
from tracelint.source.opening import open_bytes, open_path, open_stream
from tracelint.source.text import Source
from tracelint.source.walking import find_inputs, is_folder
from tracelint.text.escaping import printable, without_ci_commands

if TYPE_CHECKING:
    from tracelint.compare.comparison import Comparison
    from tracelint.compare.recordings import Recording

_NOTEBOOKS = {"IPython", "marimo"}
# A full collection is slow beside torch, so it waits until this many records have been read.
_MOST_RECORDS_HELD = 100_000


def open_content(name: str, content: str | Path | bytes | IO[bytes]) -> Source:
    """Opens a file, bytes or a stream as text. `name` stands for it in messages."""
    if isinstance(content, str | Path):
        return open_path(content, name)
    return open_bytes(content, name) if isinstance(content, bytes) else open_stream(content, name)


def read_source(open_source: Callable[[], Source], progress: Progress) -> list[Profile]:
    """Reads an input's profiles and runs no rule. Raises NotAProfile or Unreadable."""
    return read_profiles(open_source(), progress)


def check_source(
    name: str,
    open_source: Callable[[], Source],
    path: Path | None,
    linters: Linters,
    progress: Progress | None = None,
    jobs: int = 1,
    *,
    use_baseline: bool = True,
    among_others: bool = False,
) -> tuple[FileResult, list[Profile]]:
    """Read and check one input, under its config and that config's baseline.

    Only a ConfigError is raised; other trouble is in the result. Inputs that are checked
    `among_others` are not done until `judge_jobs` has seen them all.
    """
    result = FileResult(path=name, status="checked")
    load_linter = cache(partial(linters.for_file, path))

    def on_progress(share: float | None) -> None:
        # A mistake in the config need not wait for a long read, and workers decode meanwhile.
        load_linter()
        if progress:
            progress(share)

    try:
        profiles = read_profiles(open_source(), on_progress, jobs)
        from tracelint.engine.jobs.merged import check_profile

        linter, place = load_linter(), path and absolute_path(path)
        for profile in profiles:
            stated: list[Finding] = []
            linted, problems = check_profile(
                LintedFile(result, place, linter),
                profile,
                stated,
                among_others=among_others and bool(path),
            )
            result.profiles.append(linted)
            result.errors += problems
            if linters.settings.for_page:
                from tracelint.report.page.figures import gather_figures

                linted.figures = gather_figures(profile, linted, stated, linter.rules)
    except (NotAProfile, Unreadable) as problem:
        result.status = "not-a-profile" if isinstance(problem, NotAProfile) else "unreadable"
        result.errors.append(Problem(problem.code, f"{name} {problem}"))
        return result, []
    except MemoryError:
        result.status = "unreadable"
        result.errors.append(Problem(Unreadable.code, f"{name} does not fit in memory."))
        return result, []
    if use_baseline and linter.config.baseline and not awaits_job(result):
        Baseline.read(linter.config.baseline).apply(LintedFile(result, place, linter))
    return result, profiles


def awaits_job(file: FileResult) -> bool:
    """Whether the file may be a rank of a job that has yet to be judged."""
    return any(profile.summary for profile in file.profiles)


def judge_jobs(
    results: Iterable[tuple[FileResult, Path | None]],
    linters: Linters,
    *,
    use_baseline: bool = True,
) -> list[str]:
    """Judges the ranks among these files as jobs, and then applies their configs' baselines.

    Returns notes on the ranks that are missing, repeated or left out.
    """
    files = list(results)
    jobs = (profile.job for file, _ in files for profile in file.profiles if profile.job)
    remarks = [note for job in jobs for note in job.notes]
    ranks = [
        LintedFile(file, absolute_path(path), linters.for_file(path))
        for file, path in files
        if path and awaits_job(file)
    ]
    if ranks:
        from tracelint.engine.jobs.gathering import judge_files

        remarks += judge_files(ranks, lambda name, path: read_profiles(open_path(path, name)))
    read_baseline = cache(Baseline.read)
    for linted in ranks:
        if linters.settings.for_page:
            _gather_for_job(linted)
        if use_baseline and linted.linter.config.baseline:
            read_baseline(linted.linter.config.baseline).apply(linted)
    return remarks


def _gather_for_job(linted: LintedFile) -> None:
    """Gathers a leading rank's figures again, now that it has the job's findings and plan."""
    from tracelint.report.page.figures import gather_figures

    results = linted.file.profiles
    if not (linted.path and any(result.leads_job for result in results)):
        return
    with suppress(NotAProfile, Unreadable):  # The file is gone, and its earlier figures stay.
        profiles = read_profiles(open_path(linted.path, linted.file.path))
        for result, profile in zip(results, profiles, strict=False):
            if result.leads_job and len(profile) == result.records:
                stated: list[Finding] = []
                linted.linter.check(profile, linted.path, stated, among_others=True)
                result.figures = gather_figures(profile, result, stated, linted.linter.rules)


class Run:
    """The files that one command has checked, for the work that concerns them together."""

    def __init__(self, results: Iterable[tuple[FileResult, Path | None]], linters: Linters) -> None:
        self.linted: list[LintedFile] = []
        """The files that hold a profile."""
        self._unread: list[Path | None] = []
        """The files that were not checked in full, whose baseline entries must stay."""
        strays: list[Path] = []
        for file, path in results:
            place = path and absolute_path(path)
            if file.profiles:
                self.linted.append(LintedFile(file, place, linters.for_file(path)))
            if file.errors or any(profile.lost_records for profile in file.profiles):
                self._unread.append(place)
            elif place and not file.profiles:
                strays.append(place)
        if strays:
            # A recording that is cut off in its first bytes is no profile, but is named like one.
            jobs = {glob_for_recordings(file.path.name) for file in self.linted if file.path}
            self._unread += [stray for stray in strays if glob_for_recordings(stray.name) in jobs]

    @property
    def warnings(self) -> list[str]:
        """The warnings about the team's rules, each once."""
        return list(dict.fromkeys(warning for file in self.linted for warning in file.warnings))

    def apply_baseline(self, baseline: Baseline | None, *, rewrite: bool) -> list[str]:
        """Suppresses what `baseline` accepts; `rewrite` first brings its file up to date.

        Returns notes on what was written, and on stale entries and unused suppressions.
        """
        remarks = list(notes.unused_suppression_notes(self.linted))
        if baseline and rewrite:
            baseline, changes = notes.rewrite(baseline.path, self.linted, self._unread)
            remarks.append(changes)
        else:
            remarks += notes.stale_notes(baseline, self.linted, self._unread)
        if baseline:
            for file in self.linted:
                baseline.apply(file)
        return remarks


def open_baseline(path: Path, *, to_rewrite: bool) -> Baseline:
    """Reads a baseline that replaces the configs' own. One to rewrite need not exist yet."""
    return Baseline.read_or_start(path) if to_rewrite else Baseline.read(path)


def holds_profile(path: Path) -> bool:
    try:
        return bool(read_profiles(open_path(path)))
    except (NotAProfile, Unreadable):
        return False


def is_baseline(path: Path) -> bool:
    """Whether the file is a baseline of any version, even one with merge conflicts."""
    return starts_as_baseline(path)


class Diff:
    """Two sides' files, read one at a time so that only one file's events are ever in memory."""

    def __init__(self, linters: Linters, jobs: int = 1) -> None:
        self._linters, self._jobs = linters, jobs
        self.errors: list[str] = []
        self.warnings: list[str] = []
        """Those about the team's rules."""
        self.notes: list[str] = []
        """Those on the ranks that a job lacks."""

    def read(
        self,
        name: str,
        open_source: Callable[[], Source],
        path: Path | None,
        progress: Progress | None = None,
        *,
        skip_unknown: bool,
        among_others: bool = False,
    ) -> "Recording | None":
        """Checks one input, without its baseline, and keeps only what a comparison needs."""
        from tracelint.compare.recordings import Recording

        gc.collect()  # The last profile and its analyses refer to each other.
        file, profiles = check_source(
            name,
            open_source,
            path,
            self._linters,
            progress,
            self._jobs,
            use_baseline=False,
            among_others=among_others,
        )
        if not (skip_unknown and file.status == "not-a-profile"):
            self.errors += [error.message for error in file.errors]
        if not profiles:
            return None
        linted = LintedFile(file, path, self._linters.for_file(path))
        self.warnings += linted.warnings
        return Recording.of(linted, profiles)

    def compare(
        self,
        paths: tuple[str, str],
        recordings: "Sequence[Sequence[Recording]]",
        max_percent: float | None,
    ) -> "Comparison | None":
        """Compares what was read under the two paths. With None, `errors` says why it cannot."""
        from tracelint.compare.comparison import compare
        from tracelint.compare.recordings import without_overhead

        if not all(recordings):
            empty = (path for path, found in zip(paths, recordings, strict=True) if not found)
            self.errors = self.errors or [f"{path} holds no profile." for path in empty]
            return None
        for side in recordings:
            files = [(recording.linted.file, recording.linted.path) for recording in side]
            self.notes += judge_jobs(files, self._linters, use_baseline=False)
            self.errors += [error.message for file, _ in files for error in file.errors]
        comparison = compare(paths, without_overhead(recordings), max_percent)
        if max_percent is not None:
            timeless = (side.path for side in comparison.sides.values() if not side.timings)
            self.errors += [f"{p} gives no total time to hold to --max-slowdown." for p in timeless]
        return comparison


class Result:
    """What `lint` found. It prints as the command line's report."""

    def __init__(self, files: list[FileResult]) -> None:
        self.files = files
        """Each with its `path` and `profiles`, as in `--format json`."""

    @property
    def findings(self) -> list[Finding]:
        """The findings that are not suppressed, ranked within each profile."""
        return [f for file in self.files for profile in file.profiles for f in profile.reported]

    @property
    def ok(self) -> bool:
        """Whether there is no warning and no error, as for exit status 0. So is `bool(result)`."""
        return all(finding.severity is Severity.INFO for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        from tracelint.report.terminal.pretty import pretty_lines
        from tracelint.report.terminal.styled import plain

        return without_ci_commands(plain(pretty_lines(self.files))).rstrip("\n")

    def __repr__(self) -> str:
        """Gives the totals and the top finding, briefly: pytest cuts a repr at 240 characters."""
        from tracelint.report.terminal.pretty import totals_line

        top = [f" {f.severity.value}[{f.rule}] {f.message}" for f in self.findings[:1]]
        return without_ci_commands(printable(f"<{totals_line(self.files)}{''.join(top)}>"))

    def _repr_html_(self) -> str:
        from tracelint.report.notebook import notebook_html

        return notebook_html(self.files)


_Path = str | os.PathLike[str]


class _Profiler(Protocol):
    def export_chrome_trace(self, path: str, /) -> object: ...


def lint(
    target: _Path | Sequence[_Path] | _Profiler,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    config: str | os.PathLike[str] | None = None,
) -> Result:
    """Check a profile's file, a folder or a list of them, or a finished `torch.profiler.profile`.

    The options are the command line's. Raises TracelintError where that would exit with 2.
    """
    settings = Settings(
        config=None if config is None else Path(config).resolve(),
        select=None if select is None else _rule_names(select),
        ignore=_rule_names(ignore),
        # A profiler can be exported only once, so the page cannot wait until it is shown.
        for_page=not _NOTEBOOKS.isdisjoint(sys.modules),
    )
    if settings.select == ():
        raise TracelintError("`select` needs at least one rule.")
    linters = Linters(settings)
    results: list[tuple[FileResult, Path | None]]
    if hasattr(target, "export_chrome_trace"):
        from tracelint.source.live_profile import open_live_profile

        open_source = partial(open_live_profile, target, "<profile>")
        results = [(check_source("<profile>", open_source, None, linters)[0], None)]
    else:
        results = list(_checked_files(target, linters))
    remarks = judge_jobs(results, linters)
    if errors := [printable(error.message) for file, _ in results for error in file.errors]:
        raise TracelintError(without_ci_commands("\n".join(errors)))
    if not results:
        raise TracelintError(without_ci_commands(printable(f"No profile was found in {target}.")))
    for warning in (*Run(results, linters).warnings, *remarks):
        warnings.warn(without_ci_commands(printable(warning)), stacklevel=2)
    return Result([file for file, _ in results])


def _checked_files(target: Any, linters: Linters) -> Iterator[tuple[FileResult, Path]]:
    given = target if isinstance(target, list | tuple) else [target]
    if others := [each for each in given if not isinstance(each, str | os.PathLike)]:
        kind = type(others[0]).__name__
        raise TypeError(f"lint() takes a path or a torch.profiler.profile, not {kind}")
    files: list[tuple[str, bool]] = []
    for name in map(os.fspath, given):
        files += (
            [(e.name, False) for e in find_inputs([name])] if is_folder(name) else [(name, True)]
        )
    held = 0
    for name, is_named in files:
        if held > _MOST_RECORDS_HELD:
            gc.collect()  # A profile and its analyses refer to each other.
            held = 0
        path, several = Path(name), len(files) > 1
        source = partial(open_path, path, name)
        file = check_source(name, source, path, linters, among_others=several)[0]
        held += sum(profile.records for profile in file.profiles)
        if is_named or file.status != "not-a-profile":
            yield file, path


def _rule_names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(names.replace(",", " ").split() if isinstance(names, str) else names)
