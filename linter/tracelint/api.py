"""lint(): the one way in, for notebooks, the server and the command line."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tracelint.engine.linter import Linters, Settings
from tracelint.model.finding import Finding
from tracelint.model.profile import Profile
from tracelint.model.reading import Progress, read_profiles
from tracelint.model.results import FileResult, Problem
from tracelint.source.errors import NotAProfile, TracelintError, Unreadable
from tracelint.source.opening import open_path
from tracelint.source.text import Source


def check_source(
    name: str,
    open_source: Callable[[], Source],
    path: Path | None,
    linters: Linters,
    progress: Progress | None = None,
    jobs: int = 1,
) -> tuple[FileResult, list[Profile]]:
    """Read and check one input. Only a ConfigError is raised; other trouble is in the result."""
    result = FileResult(path=name, status="checked")
    try:
        profiles = read_profiles(open_source(), progress, jobs)
        linter = linters.for_file(path)
        for profile in profiles:
            checked, problems = linter.check(profile, path and path.resolve())
            result.profiles.append(checked)
            result.errors += problems
    except (NotAProfile, Unreadable) as problem:
        result.status = "not-a-profile" if isinstance(problem, NotAProfile) else "unreadable"
        result.errors.append(Problem(problem.code, f"{name} {problem}"))
        return result, []
    return result, profiles


class Result:
    """What `lint` found."""

    def __init__(self, files: list[FileResult]) -> None:
        self.files = files

    @property
    def findings(self) -> list[Finding]:
        return [f for file in self.files for profile in file.profiles for f in profile.reported]


def lint(target: str | os.PathLike[str], *, select: Iterable[str] | None = None) -> Result:
    """Check a profile."""
    linters = Linters(Settings(select=None if select is None else tuple(select)))
    result, _ = check_source(os.fspath(target), lambda: open_path(target), Path(target), linters)
    if result.errors:
        raise TracelintError(result.errors[0].message)
    return Result([result])
