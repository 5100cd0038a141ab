"""Finds each file's config. Rules and analyses are imported only once some file needs them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tracelint.config.files import Config, ConfigKeys, find_config, load_config
from tracelint.config.paths import absolute_path
from tracelint.engine.settings import Settings

if TYPE_CHECKING:
    from tracelint.engine.linter import Linter


class Linters:
    """Gives each file the linter of its nearest config, or else of the working folder's."""

    def __init__(
        self, settings: Settings, cwd: Path | None = None, text: str | None = None
    ) -> None:
        """`cwd` stands in for the working folder, and `text` for the config file's content."""
        self.settings = settings
        self._folder = cwd or Path.cwd()
        self._text = text
        self._nearest = cache(find_config)
        self._linters: dict[Path | None, Linter] = {}

    def for_file(self, path: Path | None) -> "Linter":
        from tracelint.engine.linter import Linter

        file = self.config_path(path)
        if file not in self._linters:
            config = load_config(file, self._text) if file else Config(ConfigKeys(), self._folder)
            self._linters[file] = Linter(config, self.settings)
        return self._linters[file]

    def config_path(self, path: Path | None) -> Path | None:
        if self.settings.config or self.settings.isolated:
            return self.settings.config
        nearest = self._nearest(absolute_path(self._folder / path).parent) if path else None
        return nearest or self._nearest(self._folder.resolve())
