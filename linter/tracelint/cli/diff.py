"""`tracelint diff`."""

import math
from functools import partial

import click
from msgspec.structs import replace

from tracelint.api import Diff
from tracelint.cli.commands import CLEAN, FINDINGS, TROUBLE
from tracelint.cli.options import with_settings
from tracelint.cli.terminal import ProgressBar, print_error, print_lines, print_text, terminal_width
from tracelint.compare.gate import Verdict
from tracelint.compare.recordings import Recording
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.pool import usable_cores
from tracelint.report.diff.json_output import diff_json
from tracelint.report.diff.markdown import diff_markdown
from tracelint.report.diff.terminal import diff_lines
from tracelint.report.diff.time_wording import gate_line
from tracelint.source.walking import STDIN, find_inputs


def _percentage(text: str) -> float:
    number = float(text.removesuffix("%"))
    if not 0 <= number < math.inf:
        raise ValueError(f"{text} is not a percentage of 0 or more.")
    return number


@click.command()
@click.argument("before")
@click.argument("after")
@click.option(
    "--format", "form", type=click.Choice(["pretty", "json", "markdown", "html"]), default="pretty"
)
@click.option(
    "--max-slowdown",
    type=_percentage,
    metavar="PERCENT",
    help="Exit 1 if the mean step is slower by more than this, and noise does not explain it.",
)
@with_settings
def diff(before: str, after: str, form: str, max_slowdown: float | None, settings: Settings) -> int:
    """Compare two profiles of one job, or two folders of repeated runs."""
    if before == after == STDIN:
        raise click.UsageError("Only one of BEFORE and AFTER can be standard input.")
    job = Diff(Linters(replace(settings, for_page=form == "html")), usable_cores())
    with ProgressBar() as bar:
        recordings = [read_side(job, path, bar) for path in (before, after)]
    comparison = job.compare((before, after), recordings, max_slowdown)
    verdict = None
    if comparison:
        if form == "pretty":
            print_lines(diff_lines(comparison, terminal_width()))
        elif form == "html":
            from tracelint.report.page.rendering import diff_page

            print_text(diff_page(comparison))
        else:
            print_text((diff_markdown if form == "markdown" else diff_json)(comparison))
        verdict = comparison.judgement.verdict if comparison.judgement else None
        if verdict is Verdict.INCONCLUSIVE and form != "pretty":
            # These reports go to a file, and the log would show only a step that passed.
            print_error(gate_line(comparison), "warning")
    for note in dict.fromkeys(job.notes):
        print_error(note, "note")
    for warning in dict.fromkeys(job.warnings):
        print_error(warning, "warning")
    for error in dict.fromkeys(job.errors):
        print_error(error)
    return TROUBLE if job.errors else FINDINGS if verdict is Verdict.FAILED else CLEAN


def read_side(job: Diff, path: str, bar: ProgressBar) -> list[Recording]:
    inputs = find_inputs([path])
    read = partial(job.read, among_others=len(inputs) > 1)
    found = (
        read(e.name, e.open, e.path, partial(bar.show, e.name), skip_unknown=not e.named)
        for e in inputs
    )
    return [recording for recording in found if recording]
