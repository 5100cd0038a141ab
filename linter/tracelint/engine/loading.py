"""Finds rules. The built-in ones are a package like any plug-in's."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from tracelint.engine.rule import Rule
from tracelint.engine.toml_files import ConfigError

BUILT_IN = "tracelint.rules"


class LoadedRule(Struct, frozen=True):
    rule: type[Rule]
    origin: str
    """`built-in`, an installed package's name, or `local`."""
    path: Path


class Catalogue(Struct):
    rules: dict[str, LoadedRule]
    held_back: list[Path]
    """Local Python rule files that were not run because the workspace is not trusted."""
    warnings: list[ConfigError]


def load_rules(paths: Sequence[Path], *, trusted: bool) -> Catalogue:
    package = importlib.import_module(BUILT_IN)
    rules = {}
    for entry in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{BUILT_IN}.{entry.name}")
        for rule in _rules_in(module):
            rules[rule.name] = LoadedRule(rule, "built-in", Path(module.__file__ or ""))
    return Catalogue(dict(sorted(rules.items())), [], [])


def _rules_in(module: ModuleType) -> Iterator[type[Rule]]:
    for value in vars(module).values():
        if (
            isinstance(value, type)
            and issubclass(value, Rule)
            and value.__module__ == module.__name__
        ):
            yield value
