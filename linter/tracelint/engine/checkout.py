"""Matches the Python frames in a profile to the files of this checkout."""

from pathlib import Path

from tracelint.engine.config import Config
from tracelint.model.finding import SourceLine
from tracelint.model.profile import Profile


class Checkout:
    def __init__(self, config: Config) -> None:
        self._config = config

    def source_of(
        self, profile: Profile, record: int | None, path: Path | None
    ) -> SourceLine | None:
        """The user's line behind a record. `path` is the profile's file."""
        return None
