"""`tracelint test`."""

from pathlib import Path

import click
from msgspec.structs import replace

from tracelint.cli.commands import CLEAN, FINDINGS, TROUBLE
from tracelint.cli.options import with_settings
from tracelint.cli.rules import linter_here
from tracelint.cli.terminal import print_lines, terminal_width
from tracelint.config.toml_files import ConfigError
from tracelint.engine.loading.catalogue import BUILT_IN, rule_files
from tracelint.engine.settings import Settings
from tracelint.report.terminal.example_results import outcome_lines
from tracelint.testing.runner import run_examples


@click.command()
@click.argument("paths", metavar="[PATH]", nargs=-1, type=click.Path(exists=True, path_type=Path))
@with_settings
def test(paths: tuple[Path, ...], settings: Settings) -> int:
    """Run the examples of rules.

    Those in PATH, a rule file or a folder. Without it, your team's rules, or the built-in ones
    if there are no others.
    """
    paths = tuple(path.resolve() for path in paths)
    linter = linter_here(replace(settings, rule_paths=settings.rule_paths + paths))
    chosen = list(linter.catalogue.rules.values())
    if paths:
        files = {file.resolve() for path in paths for file in rule_files(path)}
        chosen = [loaded for loaded in chosen if loaded.path.resolve() in files]
    elif settings.select is None:
        team = [loaded for loaded in chosen if loaded.origin != BUILT_IN]
        chosen = team if team or settings.rule_paths or linter.config.keys.rule_paths else chosen
    chosen = [
        loaded
        for loaded in chosen
        if (name := loaded.rule.name) in (settings.select or [name]) and name not in settings.ignore
    ]
    if not chosen:
        raise ConfigError("there is no rule to test. `tracelint new NAME` writes one.")
    outcomes = [run_examples(loaded) for loaded in chosen]
    print_lines(outcome_lines(outcomes, terminal_width()))
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    return TROUBLE if any(f.broken for f in failures) else FINDINGS if failures else CLEAN
