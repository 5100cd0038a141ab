"""`tracelint explain`."""

import click

from tracelint.cli.options import with_settings
from tracelint.cli.rules import linter_here
from tracelint.cli.terminal import print_lines, terminal_width
from tracelint.config.toml_files import ConfigError
from tracelint.engine.settings import Settings
from tracelint.report.terminal.rule_pages import explanation_lines


@click.command()
@click.argument("name", metavar="RULE")
@with_settings
def explain(name: str, settings: Settings) -> None:
    """Show a rule's documentation and options."""
    linter = linter_here(settings)
    if not (loaded := linter.catalogue.rules.get(name)):
        raise ConfigError(linter.catalogue.unknown_rule(name))
    configured = linter.config.keys.rules.get(name, {})
    enabled = any(rule.name == name for rule in linter.rules)
    print_lines(explanation_lines(loaded, configured, enabled, terminal_width()))
