"""Finds rules. The built-in ones are a package like any plug-in's."""

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from tracelint.config.files import CONFIG_NAME, PYPROJECT
from tracelint.config.paths import shown_path
from tracelint.config.toml_files import ConfigError, TomlFile
from tracelint.engine.loading import python_rules
from tracelint.engine.loading.plugins import declaration_of, installed_plugins
from tracelint.engine.rule import Rule
from tracelint.text.wording import did_you_mean

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN, LOCAL = "built-in", "local"
RULE_NAME = r"^[a-z][a-z0-9]*(?:-[a-z0-9]+)*$"
_OUR_PACKAGE = "tracelint.rules"
_NOT_RULES = rf"[._].*|test_.*\.py|conftest\.py|{CONFIG_NAME}|{PYPROJECT}"


class LoadedRule(Struct, frozen=True):
    rule: type[Rule]
    origin: str
    """`built-in`, an installed package's name, or `local`."""
    path: Path

    @property
    def is_built_in(self) -> bool:
        return self.origin == BUILT_IN

    @property
    def line(self) -> int:
        """Where the rule is named."""
        if self.path.suffix == ".toml":
            return TomlFile(self.path).line_of("name") or 1
        return python_rules.line_in(self.path, self.rule, "name")


def load_rules(paths: Sequence[Path], *, trusted: bool, keep_going: bool = False) -> "Catalogue":
    """The built-in rules, installed packages' and those in `paths`, which are read afresh."""
    catalogue = Catalogue(keep_going)
    catalogue.add_module(importlib.import_module(_OUR_PACKAGE), BUILT_IN)
    for plugin in installed_plugins():
        with catalogue.noting_mistakes():
            catalogue.add_plugin(plugin)
    catalogue.add_local(paths, trusted)
    catalogue.rules = dict(sorted(catalogue.rules.items()))
    return catalogue


def rule_files(path: Path) -> Iterator[Path]:
    """Yields `path` if it is a file, or else the rule files in it at any depth."""
    if not path.is_dir():
        yield path
        return
    try:
        entries = sorted(path.iterdir())
    except OSError as problem:
        raise ConfigError(f"cannot be read: {problem.strerror}.", path) from problem
    for entry in entries:
        if re.fullmatch(_NOT_RULES, entry.name):
            continue
        if entry.is_dir():
            if not path.resolve().is_relative_to(entry.resolve()):
                yield from rule_files(entry)
        elif entry.suffix in (".toml", ".py"):
            yield entry


class Catalogue:
    """The rules that have been loaded, by name."""

    def __init__(self, keep_going: bool = False) -> None:
        self.rules: dict[str, LoadedRule] = {}
        self.held_back: list[Path] = []
        """Local Python rule files that were not run because the workspace is not trusted."""
        self.warnings: list[ConfigError] = []
        self.mistakes: list[ConfigError] = []
        """Why rules could not be loaded. Without `keep_going`, the first one is raised instead."""
        self._keep_going = keep_going
        self._toml_rules: list[Any] = []

    @contextmanager
    def noting_mistakes(self) -> Iterator[None]:
        try:
            yield
        except ConfigError as mistake:
            if not self._keep_going:
                raise
            self.mistakes.append(mistake)

    def unknown_rule(self, name: str) -> str:
        """Words the error for a name that is no rule's."""
        hint = did_you_mean(name, self.rules) or " `tracelint rules` lists them."
        return f"unknown rule `{name}`.{hint}"

    def add_plugin(self, plugin: "EntryPoint") -> None:
        package = (plugin.dist and plugin.dist.name) or plugin.name
        declared_in, line = declaration_of(plugin)

        def mistake(which: str) -> ConfigError:
            problem = f"the package {package} offers rules in `{plugin.value}`, which {which}."
            return ConfigError(problem, declared_in, line)

        if not plugin.pattern.match(plugin.value):
            raise mistake("it lacks")
        with python_rules.blamed_on(declared_in):
            spec = find_spec(plugin.module.partition(".")[0]) and find_spec(plugin.module)
        if spec is None:
            raise mistake("it lacks")
        path = Path(spec.origin) if spec.origin else declared_in
        with python_rules.blamed_on(path):
            module = importlib.import_module(plugin.module)
        if plugin.attr is None:
            exported = python_rules.rules_exported_by(module)
            for each, home in exported.items():
                self._add(each, package, home)
            if not self.add_module(module, package) and not exported:
                self.warnings.append(mistake("holds none"))
            return
        rule = getattr(module, plugin.attr, None)
        if not (isinstance(rule, type) and issubclass(rule, Rule)):
            raise mistake("it lacks" if rule is None else "is not a subclass of `Rule`")
        self._add(rule, package, path)

    def add_module(self, module: ModuleType, origin: str) -> bool:
        """Adds a module's rules and a package's rule files, and returns whether there were any."""
        found = self._add_defined(module, origin)
        for folder in map(Path, getattr(module, "__path__", ())):
            for path in rule_files(folder):
                if path.suffix == ".toml":
                    # Two entry points may lead to one file.
                    if all(other.path != path for other in self.rules.values()):
                        self._add_toml(path, origin)
                    found = True
                    continue
                name = ".".join([module.__name__, *path.relative_to(folder).with_suffix("").parts])
                with python_rules.blamed_on(path):
                    found |= self._add_defined(importlib.import_module(name), origin)
        return found

    def add_local(self, paths: Sequence[Path], trusted: bool) -> None:
        files: dict[Path, None] = {}
        for path in paths:
            with self.noting_mistakes():
                found = dict.fromkeys(file.resolve() for file in rule_files(path))
                if not found:
                    self.warnings.append(ConfigError("holds no .toml or .py rule.", path))
                files |= found
        # Before anything runs, in case the path is a whole project and its scripts.
        accepted = []
        for file in files:
            with self.noting_mistakes():
                if file.suffix != ".toml" and (trusted or file.suffix != ".py"):
                    _refuse_stranger(file)
                accepted.append(file)
        python_rules.forget_local_modules()
        for file in accepted:
            with self.noting_mistakes():
                self._add_file(file, trusted)

    def _add_file(self, file: Path, trusted: bool) -> None:
        if file.suffix == ".toml":
            self._add_toml(file, LOCAL)
        elif not trusted:
            self.held_back.append(file)
        elif not self._add_defined(python_rules.run_file(file), LOCAL):
            problem = "defines no rule. Start its name with `_` if other rules only import it."
            self.warnings.append(ConfigError(problem, file, 1))

    def _add_toml(self, path: Path, origin: str) -> None:
        from tracelint.engine.declarative.rule_files import read_rule

        rule, warnings = read_rule(path, self._toml_rules)
        self.warnings += warnings
        self._add(rule, origin, path)

    def _add_defined(self, module: ModuleType, origin: str) -> bool:
        rules = python_rules.rules_in(module)
        for rule in rules:
            self._add(rule, origin, Path(module.__file__ or ""))
        return bool(rules)

    def _add(self, rule: type[Rule], origin: str, path: Path) -> None:
        if path.suffix != ".toml":
            python_rules.refuse_malformed(rule, path)
        loaded = LoadedRule(rule, origin, path)
        if not isinstance(rule.name, str) or not re.fullmatch(RULE_NAME, rule.name):
            problem = f"the name `{rule.name}` must be lower-case words joined by hyphens."
            raise ConfigError(problem, path, loaded.line)
        if (earlier := self.rules.get(rule.name)) and earlier.rule is not rule:
            if not _is_source_of(loaded, earlier):
                owner = f"{shown_path(earlier.path)}:{earlier.line}"
                owner = "a built-in rule" if earlier.origin == BUILT_IN else owner
                raise ConfigError(f"the name `{rule.name}` is taken by {owner}.", path, loaded.line)
            loaded = replace(loaded, origin=earlier.origin)
        self.rules[rule.name] = loaded


def _is_source_of(local: LoadedRule, installed: LoadedRule) -> bool:
    """A pack's author has its rules twice: installed, and in the checkout."""
    return (
        local.origin == LOCAL != installed.origin
        and local.path.read_bytes() == installed.path.read_bytes()
    )


def _refuse_stranger(file: Path) -> None:
    if file.suffix != ".py":
        raise ConfigError("is not a rule file, which ends in .toml or .py.", file)
    if not python_rules.imports_tracelint(file):
        problem = "does not import tracelint, so it is no rule and was not run."
        raise ConfigError(f"{problem} Move it, or start its name with `_`.", file, 1)
