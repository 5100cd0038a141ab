"""Judges the ranks that a config's `profiles` names as jobs, for the notes on Python files."""

import pickle
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from tracelint.api import judge_jobs
from tracelint.engine.linters import Linters
from tracelint.model.finding import Finding
from tracelint.model.ranks import JobResult
from tracelint.model.results import FileResult
from tracelint.report.ranks import shared_findings
from tracelint.server.messages import Judge, Note, Outcome
from tracelint.server.worker import notes


def judged(request: Judge, linters: Linters) -> dict[Path, Outcome]:
    """Each file's outcome, with the findings that had to wait for its job."""
    files: dict[Path, FileResult] = {path: pickle.loads(o.rank) for path, o in request.ranks}
    known = {path: len(file.errors) for path, file in files.items()}
    judge_jobs(((file, path) for path, file in files.items()), linters)
    members: dict[JobResult, list[Path]] = {}
    for path, file in files.items():
        for job in _jobs(file):
            members.setdefault(job, []).append(path)
    shared, outcomes = shared_findings(list(files.values())), {}
    for path, outcome in request.ranks:
        file, linter = files[path], linters.for_file(path)
        found = [*outcome.notes, *_finding_notes(file, path, shared, request)]
        for error in file.errors[known[path] :]:
            found += notes.problem_notes(error, linter, request)
        outcomes[path] = replace(
            outcome,
            notes=tuple(found),
            docs={note.code: notes.rule_doc(linter, note.code) for note in found},
            sources=notes.sources(linter),
            python_texts=notes.python_texts(found, linter),
            rank=b"",
            job=tuple(sorted({rank for job in _jobs(file) for rank in members[job]})),
        )
    return outcomes


def _finding_notes(
    file: FileResult, path: Path, shared: dict[int, list[Finding]], request: Judge
) -> Iterator[Note]:
    for profile in file.profiles:
        for finding in profile.reported:
            if shared.get(id(finding), [finding])[0] is finding:
                yield from notes.python_notes(path, profile, finding, request.counting)


def _jobs(file: FileResult) -> set[JobResult]:
    return {profile.job for profile in file.profiles if profile.job}
