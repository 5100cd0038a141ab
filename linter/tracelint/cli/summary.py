"""`tracelint summary`."""

import gc
import sys
from collections.abc import Iterator, Sequence
from functools import partial

import click
from msgspec.structs import replace

from tracelint.analysis.accounting.rankings import By
from tracelint.api import check_source, judge_jobs
from tracelint.cli.commands import CLEAN, TROUBLE
from tracelint.cli.fan_out import check_inputs
from tracelint.cli.options import with_settings
from tracelint.cli.terminal import ProgressBar, print_error, print_lines, print_text, terminal_width
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.model.profile import Profile
from tracelint.model.results import FileResult
from tracelint.pool import usable_cores
from tracelint.source.walking import find_inputs
from tracelint.text.wording import listed

_BY_RANK = "rank"
_Read = Iterator[tuple[FileResult, Sequence[Profile]]]


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option(
    "--by", type=click.Choice([*map(str, By), _BY_RANK]), help="Show only the time by this."
)
@click.option("--top", type=click.IntRange(1), metavar="N", help="Show N rows in each ranking.")
@click.option(
    "--format", "form", type=click.Choice(["pretty", "json", "markdown", "html"]), default="pretty"
)
@with_settings
def summary(
    paths: tuple[str, ...], by: str | None, top: int | None, form: str, settings: Settings
) -> int:
    """Show where the time goes in traces and tables: files, folders, or - for standard input."""
    errors: list[str] = []
    linters = Linters(replace(settings, for_page=form == "html"))
    if form == "html":
        from tracelint.report.page.rendering import report_page

        print_text(report_page(_read_jobs(paths, linters, errors), by, top))
    elif by == _BY_RANK:
        _print_ranks(_read_jobs(paths, linters, errors), form, top)
    else:
        _print(_read(paths, linters, errors), form, By(by) if by else None, top)
    for message in errors:
        print_error(message)
    return TROUBLE if errors else CLEAN


def _read(paths: Sequence[str], linters: Linters, errors: list[str]) -> _Read:
    """Checks one file at a time, so that only one file's events are ever in memory."""
    found = False
    for entry in find_inputs(paths):
        with ProgressBar() as bar:
            progress = partial(bar.show, entry.name)
            file, profiles = check_source(
                entry.name, entry.open, entry.path, linters, progress, usable_cores()
            )
        if entry.named or file.status != "not-a-profile":
            found = True
            errors += [error.message for error in file.errors]
            yield file, profiles
            profiles.clear()
            gc.collect()  # A profile and its analyses refer to each other.
    if not found:
        errors.append(_nothing_found(paths))


def _read_jobs(paths: Sequence[str], linters: Linters, errors: list[str]) -> list[FileResult]:
    inputs = find_inputs(paths)
    with ProgressBar() as bar:
        checked = zip(inputs, check_inputs(inputs, linters, usable_cores(), bar.show), strict=True)
    found = [(f, entry.path) for entry, f in checked if entry.named or f.status != "not-a-profile"]
    for note in judge_jobs(found, linters):
        print_error(note, "note")
    errors += [error.message for file, _ in found for error in file.errors]
    if not found:
        errors.append(_nothing_found(paths))
    return [file for file, _ in found]


def _nothing_found(paths: Sequence[str]) -> str:
    return f"No profile was found in {listed([f'`{path}`' for path in paths])}."


def _print_ranks(files: Sequence[FileResult], form: str, top: int | None) -> None:
    from tracelint.report.json_output import json_text
    from tracelint.report.rank_summary import rank_json, rank_sections
    from tracelint.report.summary_markdown import section_blocks
    from tracelint.report.terminal.summary import section_lines

    sections = rank_sections(files, top)
    if form == "json":
        print_text(json_text([rank_json(file) for file in files]))
    elif form == "markdown":
        print_text("\n".join(f"{block}\n" for each in sections for block in section_blocks(each)))
    else:
        lines = [line for each in sections for line in ([], *section_lines(each, terminal_width()))]
        print_lines(lines[1:])


def _print(files: _Read, form: str, by: By | None, top: int | None) -> None:
    if form == "json":
        from tracelint.report.json_output import json_text
        from tracelint.report.summary_json import summary_json

        print_text(json_text([summary_json(*file, by, top) for file in files]))
    elif form == "markdown":
        from tracelint.report.summary_markdown import summary_markdown

        print_text("\n".join(f"{summary_markdown(*file, by, top)}\n" for file in files))
    else:
        from tracelint.report.terminal.summary import summary_lines
        from tracelint.report.terminal.summary_charts import BLOCKS

        blocks = b"?" not in BLOCKS.encode(sys.stdout.encoding or "ascii", "replace")
        parts = (summary_lines(*file, terminal_width(), blocks, by, top) for file in files)
        for number, lines in enumerate(filter(None, parts)):
            print_lines([[], *lines] if number else lines)
