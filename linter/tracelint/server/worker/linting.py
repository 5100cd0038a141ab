"""Runs what the command line runs, and keeps the model for questions."""

import gc
import os
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from tracelint.api import awaits_job, check_source
from tracelint.config.paths import shown_path
from tracelint.config.toml_files import ConfigError
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.model.finding import Severity
from tracelint.server.messages import Ask, Inspect, Judge, Lint, Outcome, Place, Render, unchecked
from tracelint.server.worker import notes
from tracelint.server.worker.hover import definition, hover
from tracelint.server.worker.jobs import judged
from tracelint.server.worker.model import Model, open_profile
from tracelint.server.worker.outline import outline
from tracelint.text.escaping import printable

_PROGRESS_SECONDS = 0.1
_HUGE_BYTES = 10 << 20


class Service:
    def __init__(self, progress: Callable[[float], None]) -> None:
        self._progress = progress
        self._reported_at = 0.0
        self._model: Model | None = None

    def answer(self, request: Inspect | Ask, text: bytes | None) -> object:
        if isinstance(request, Ask):
            ask = hover if request.what == "hover" else definition
            return self._model and ask(self._model, request.position)
        if self._model:
            self._model = None
            gc.collect()  # A profile and its analyses refer to each other.
        if isinstance(request, Judge):
            return judged(request, _linters(request))
        if not isinstance(request, Lint):
            return _inspect(request)
        try:
            return (
                self._render(request, text)
                if isinstance(request, Render)
                else self._lint(request, text)
            )
        except ConfigError as mistake:
            place = notes.mistake_note(mistake, Severity.ERROR, request).place
            return unchecked(printable(f"Not checked: {mistake}"), (("the mistake", place),))

    def _render(self, request: Render, text: bytes | None) -> object:
        from tracelint.server.worker.page import rendered

        with suppress(OSError):
            os.chdir(request.folder)
        return rendered(request, text, _linters(request), self._report)

    def _lint(self, request: Lint, text: bytes | None) -> Outcome:
        path = request.path
        name = shown_path(path) if path else request.name
        source = cache(partial(open_profile, name, path, text))
        linters = _linters(request)
        result, profiles = check_source(
            name, source, path, linters, self._report, among_others=not request.keep
        )
        errors = tuple(problem.message for problem in result.errors)
        if result.status == "not-a-profile":
            return Outcome(result.status, errors=errors)
        linter = linters.for_file(path) if result.profiles else None
        found = [n for error in result.errors for n in notes.problem_notes(error, linter, request)]
        if linter is None or not profiles:
            return Outcome(result.status, tuple(found), errors)
        linted = list(zip(profiles, result.profiles, strict=True))
        model = Model(request, source(), text, linter, linted)
        for profile in result.profiles:
            for finding in () if awaits_job(result) else profile.reported:
                found += notes.finding_notes(model, profile, finding)
            header = Place(model.range_at(profile.location))
            found += [
                notes.rule_warning_note(text, header, linter, request) for text in profile.warnings
            ]
        found += [notes.mistake_note(m, Severity.ERROR, request) for m in linter.catalogue.mistakes]
        self._model = model if request.keep else None
        return Outcome(
            result.status,
            tuple(found),
            errors,
            outline(model) if request.keep else (),
            {note.code: notes.rule_doc(linter, note.code) for note in found},
            notes.sources(linter),
            tuple(linter.catalogue.held_back),
            notes.python_texts(found, linter),
            text is not None and len(text) < _HUGE_BYTES and not model.is_wide(header.range),
            pickle.dumps(result) if awaits_job(result) else b"",
        )

    def _report(self, share: float | None) -> None:
        if share is not None and time.monotonic() - self._reported_at > _PROGRESS_SECONDS:
            self._reported_at = time.monotonic()
            self._progress(share)


def _linters(request: Inspect) -> Linters:
    """The server has chosen the config already, and it may not be saved."""
    project = request.project
    settings = Settings(
        config=project.config,
        isolated=not project.config,
        trusted=request.trusted,
        keep_going=True,
        for_page=isinstance(request, Render),
    )
    return Linters(settings, project.folder, request.config_text)


def _inspect(request: Inspect) -> Outcome:
    try:
        catalogue = _linters(request).for_file(None).catalogue
    except ConfigError as mistake:
        return Outcome("checked", (notes.mistake_note(mistake, Severity.ERROR, request),))
    found = [notes.mistake_note(m, Severity.ERROR, request) for m in catalogue.mistakes]
    found += [notes.mistake_note(w, Severity.WARNING, request) for w in catalogue.warnings]
    return Outcome("checked", tuple(found), held_back=tuple(catalogue.held_back))
