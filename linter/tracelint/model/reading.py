"""Finds the profiles in a source, by content alone."""

from collections.abc import Callable

from tracelint.model.profile import Profile
from tracelint.source.errors import NotAProfile
from tracelint.source.text import Source
from tracelint.syntax.envelope import find_events

Progress = Callable[[float | None], None]
"""Told the share of the file that has been read, or None where its size is unknown."""


def read_profiles(source: Source, progress: Progress | None = None, jobs: int = 1) -> list[Profile]:
    """At least one profile, in file order; or NotAProfile or Unreadable."""
    if opening := find_events(source.text):
        from tracelint.model.trace_reader import read_traces

        return list(read_traces(source, opening, progress, jobs))
    raise NotAProfile("is not a profile: it holds no trace events and no profiler table.")
