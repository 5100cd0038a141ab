"""`tracelint check`."""

from collections.abc import Sequence
from pathlib import Path

import click

from tracelint.analysis.wording import listed
from tracelint.cli.commands import CLEAN, FINDINGS, TROUBLE
from tracelint.cli.fan_out import check_inputs, usable_cores
from tracelint.cli.options import with_settings
from tracelint.cli.overwriting import is_same_file, refuse_to_overwrite
from tracelint.cli.terminal import ProgressBar, print_error, print_lines, print_text, terminal_width
from tracelint.cli.walking import Input, find_inputs
from tracelint.engine.linter import Linters, Settings
from tracelint.model.finding import Severity
from tracelint.model.results import FileResult

_FORMATS = ("pretty", "concise", "json")
_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--format", "form", type=click.Choice(_FORMATS), default="pretty")
@click.option("--output", type=_FILE, help="Write the report here, and not to standard output.")
@click.option(
    "--fail-on",
    type=click.Choice([*map(str, Severity), "never"]),
    default="warning",
    help="Exit 1 from this severity up.  [default: warning]",
)
@with_settings
@click.option("--skip-unknown", is_flag=True, help="Pass over files that are not profiles.")
@click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Processes to use.  [default: all cores]"
)
def check(
    paths: tuple[str, ...],
    form: str,
    output: Path | None,
    fail_on: str,
    settings: Settings,
    skip_unknown: bool,
    jobs: int | None,
) -> int:
    """Lint traces and tables: files, folders, or - for standard input."""
    linters, inputs = Linters(settings), find_inputs(paths)
    refuse_to_overwrite(output, [entry.name for entry in inputs if entry.named])
    if inputs and inputs[0].named and not skip_unknown:
        linters.for_file(inputs[0].path)  # A mistake in the config need not wait for a long read.
    with ProgressBar() as bar:
        results = check_inputs(inputs, linters, jobs or usable_cores(), bar.show)
    pairs = list(zip(inputs, results, strict=True))
    refuse_to_overwrite(output, [e.name for e, file in pairs if file.status != "not-a-profile"])
    # An earlier report in a checked folder must not change the next one.
    pairs = [(e, file) for e, file in pairs if not (output and is_same_file(output, e.name))]
    for entry, file in pairs:
        if file.status == "not-a-profile" and (skip_unknown or not entry.named):
            file.errors.clear()
    files = [file for _, file in pairs]
    errors = [error.message for file in files for error in file.errors]
    if not (errors or skip_unknown or any(file.profiles for file in files)):
        places = listed([f"`{path}`" for path in paths])
        errors.append(f"No profile was found in {places}.")
    _print_report(files, form, output)
    for warning in _warnings(pairs, linters):
        print_error(warning, "warning")
    for error in errors:
        print_error(error)
    return TROUBLE if errors else FINDINGS if _fails(files, fail_on) else CLEAN


def _print_report(files: Sequence[FileResult], form: str, output: Path | None) -> None:
    if form == "pretty":
        from tracelint.report.pretty import pretty_lines

        print_lines(pretty_lines(files, 80 if output else terminal_width()), output)
    elif form == "concise":
        from tracelint.report.concise import concise_lines

        print_lines(concise_lines(files), output)
    else:
        from tracelint.report.json_output import json_report

        print_text(json_report(files), output)


def _warnings(pairs: Sequence[tuple[Input, FileResult]], linters: Linters) -> list[str]:
    used = dict.fromkeys(linters.for_file(entry.path) for entry, file in pairs if file.profiles)
    of_rules = [str(warning) for linter in used for warning in linter.catalogue.warnings]
    of_profiles = [w for _, file in pairs for profile in file.profiles for w in profile.warnings]
    return list(dict.fromkeys(of_rules + of_profiles))


def _fails(files: Sequence[FileResult], fail_on: str) -> bool:
    reported = (finding for file in files for p in file.profiles for finding in p.reported)
    return fail_on != "never" and any(
        finding.severity.weight >= Severity(fail_on).weight for finding in reported
    )
