"""`tracelint rules`."""

import click

from tracelint.cli.options import with_settings
from tracelint.cli.terminal import print_error, print_lines, terminal_width
from tracelint.engine.linter import Linter
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.report.terminal.rule_pages import catalogue_lines


@click.command()
@with_settings
def rules(settings: Settings) -> None:
    """List the built-in rules and your team's."""
    linter = linter_here(settings)
    enabled = {rule.name for rule in linter.rules}
    print_lines(catalogue_lines(linter.catalogue.rules, enabled, terminal_width()))


def linter_here(settings: Settings) -> Linter:
    """Returns the working folder's linter, and prints any warnings about its rules."""
    linter = Linters(settings).for_file(None)
    for warning in linter.catalogue.warnings:
        print_error(str(warning), "warning")
    return linter
