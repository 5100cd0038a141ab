"""Makes the report page of a profile or of its job, with the places that its links lead to."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from tracelint.api import check_source, judge_jobs, read_source
from tracelint.config.paths import shown_path
from tracelint.engine.linters import Linters
from tracelint.model.results import FileResult, Problem
from tracelint.report.page.rendering import report_page
from tracelint.server.messages import START, Link, Page, Render
from tracelint.server.positions import positions_in
from tracelint.server.worker.excerpts import excerpt
from tracelint.server.worker.model import Model, open_profile, python_place
from tracelint.server.worker.notes import finding_id, sources
from tracelint.source.errors import NotAProfile, Unreadable
from tracelint.text.escaping import printable

_Progress = Callable[[float | None], None]
_Checked = tuple[FileResult, Path | None, Model | None]


def rendered(request: Render, text: bytes | None, linters: Linters, progress: _Progress) -> Page:
    checked = [*_job(request, linters, progress)] or [_alone(request, text, linters, progress)]
    files = [file for file, _, _ in checked]
    if not any(file.profiles for file in files):
        return Page(errors=tuple(error.message for file in files for error in file.errors))
    linter = linters.for_file(request.path)
    for mistake in linter.catalogue.mistakes:
        files[0].errors.append(Problem(mistake.code, f"A rule did not run: {mistake}"))
    links = tuple(link for each in checked for link in _links(request, *each))
    return Page(report_page(files), links, sources(linter))


def _alone(request: Render, text: bytes | None, linters: Linters, progress: _Progress) -> _Checked:
    path = request.path
    name = shown_path(path) if path else request.name
    source = cache(partial(open_profile, name, path, text))
    file, profiles = check_source(name, source, path, linters, progress)
    linted = [*zip(profiles, file.profiles, strict=False)]
    model = Model(request, source(), text, linters.for_file(path), linted) if linted else None
    return file, path, model


def _job(request: Render, linters: Linters, progress: _Progress) -> Iterator[_Checked]:
    """Holds one rank's events at a time. Only the leading rank is read again for its excerpts."""
    ranks: list[tuple[FileResult, Path]] = []
    for done, path in enumerate(request.job):
        progress(done / len(request.job))
        source = partial(open_profile, name := shown_path(path), path, None)
        ranks.append((check_source(name, source, path, linters, among_others=True)[0], path))
    judge_jobs(ranks, linters)
    for file, path in ranks:
        model = None
        if any(profile.leads_job for profile in file.profiles):
            with suppress(NotAProfile, Unreadable):
                again = cache(partial(open_profile, file.path, path, None))
                linted = [*zip(read_source(again, progress), file.profiles, strict=False)]
                of_rank = replace(request, path=path)
                model = Model(of_rank, again(), None, linters.for_file(path), linted)
        yield file, path, model


def _links(
    request: Render, file: FileResult, path: Path | None, model: Model | None
) -> Iterator[Link]:
    for profile in file.profiles:
        for finding in profile.reported:
            link = partial(Link, finding_id(finding))
            where = model.range_at(finding.location) if model else START
            yield link(
                ("event", printable(file.path), finding.location.line),
                None if path == request.path else path,
                where if model and not model.is_wide(where) else None,
                excerpt(model, profile, finding),
            )
            source = finding.source
            if source and (python := python_place(source, positions_in("", request.counting))):
                yield link(
                    ("source", printable(source.path), source.line), python.file, python.range
                )
