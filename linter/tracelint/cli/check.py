"""`tracelint check`."""

import sys
from functools import partial
from pathlib import Path

import click

from tracelint.api import check_source
from tracelint.cli.commands import CLEAN, FINDINGS, TROUBLE
from tracelint.cli.options import with_settings
from tracelint.cli.terminal import ProgressBar, print_error, print_lines, print_text, terminal_width
from tracelint.engine.linter import Linters, Settings
from tracelint.model.finding import Severity
from tracelint.report.concise import concise_lines
from tracelint.report.json_output import json_report
from tracelint.report.pretty import pretty_lines
from tracelint.source.opening import open_path, open_stream


@click.command()
@click.argument("paths", nargs=-1, required=True)
@click.option(
    "--format", "form", type=click.Choice(["pretty", "concise", "json"]), default="pretty"
)
@click.option("--fail-on", type=click.Choice([*map(str, Severity), "never"]), default="warning")
@with_settings
def check(paths: tuple[str, ...], form: str, fail_on: str, settings: Settings) -> int:
    """Lint traces and tables: files, or - for standard input."""
    linters, files = Linters(settings), []
    with ProgressBar() as bar:
        for name in paths:
            path = None if name == "-" else Path(name)
            opener = (
                partial(open_path, name) if path else partial(open_stream, sys.stdin.buffer, name)
            )
            files.append(check_source(name, opener, path, linters, partial(bar.show, name))[0])
    if form == "json":
        print_text(json_report(files))
    else:
        print_lines(
            pretty_lines(files, terminal_width()) if form == "pretty" else concise_lines(files)
        )
    errors = [error for file in files for error in file.errors]
    for error in errors:
        print_error(error.message)
    worst = max(
        (f.severity.weight for file in files for p in file.profiles for f in p.reported), default=0
    )
    failed = fail_on != "never" and worst >= Severity(fail_on).weight
    return TROUBLE if errors else FINDINGS if failed else CLEAN
