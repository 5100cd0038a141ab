"""`tracelint check`."""

from collections.abc import Sequence
from os.path import realpath
from pathlib import Path

import click
from msgspec.structs import replace

from tracelint.api import Run, judge_jobs, open_baseline
from tracelint.cli.commands import CLEAN, FINDINGS, TROUBLE
from tracelint.cli.fan_out import check_inputs, is_one_large_file
from tracelint.cli.options import with_settings
from tracelint.cli.overwriting import guard_files, is_same_file, refuse_to_overwrite
from tracelint.cli.terminal import (
    ProgressBar,
    print_error,
    print_lines,
    print_text,
    print_verbatim,
    terminal_width,
)
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.model.finding import Severity
from tracelint.model.results import FileResult
from tracelint.pool import usable_cores
from tracelint.source.walking import Input, find_inputs
from tracelint.text.wording import listed

_FORMATS = ("pretty", "concise", "json", "sarif", "github", "markdown", "html")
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
@click.option("--baseline", type=_FILE, help="Report only what is new or has grown since this.")
@click.option("--write-baseline", type=_FILE, help="Accept today's findings, and list them here.")
@click.option(
    "--omit-suppressed", is_flag=True, help="Leave suppressed and baselined findings out of SARIF."
)
def check(
    paths: tuple[str, ...],
    form: str,
    output: Path | None,
    fail_on: str,
    settings: Settings,
    skip_unknown: bool,
    jobs: int | None,
    baseline: Path | None,
    write_baseline: Path | None,
    omit_suppressed: bool,
) -> int:
    """Lint traces and tables: files, folders, or - for standard input."""
    output = None if output == Path("-") else output
    linters, inputs = Linters(replace(settings, for_page=form == "html")), find_inputs(paths)
    baseline = _baseline_path(baseline, write_baseline, output)
    guard_files(output, write_baseline, inputs, linters)
    chosen = open_baseline(baseline, to_rewrite=bool(write_baseline)) if baseline else None
    # A mistake in the config comes first. A large trace has it loaded while its workers decode.
    if inputs and inputs[0].named and not skip_unknown and not is_one_large_file(inputs):
        linters.for_file(inputs[0].path)
    with ProgressBar() as bar:
        found = check_inputs(inputs, linters, jobs or usable_cores(), bar.show, chosen is None)
    results = _without_strays(dict(zip(inputs, found, strict=True)), output, skip_unknown)
    files = list(results.values())
    located = [(file, entry.path) for entry, file in results.items()]
    notes = judge_jobs(located, linters, use_baseline=chosen is None)
    run = Run(located, linters)

    errors = [error.message for file in files for error in file.errors]
    if not (run.linted or errors or skip_unknown):
        errors.append(f"No profile was found in {listed([f'`{path}`' for path in paths])}.")
    # A run that could read nothing leaves the baseline as it is.
    notes += run.apply_baseline(chosen, rewrite=bool(write_baseline and (run.linted or not errors)))

    # The terminal's formats have nothing to say of such a run, so an earlier report stays.
    if run.linted or not errors or form not in ("pretty", "concise"):
        _print_report(files, run, form, output, omit_suppressed)
    for label, messages in (("note", notes), ("warning", run.warnings), ("error", errors)):
        for message in messages:
            print_error(message, label)
    return TROUBLE if errors else FINDINGS if _fails(files, fail_on) else CLEAN


def _baseline_path(read: Path | None, write: Path | None, output: Path | None) -> Path | None:
    """Returns the baseline that the flags name, which replaces any config's."""
    if read and write and realpath(read) != realpath(write):
        raise click.UsageError("--baseline and --write-baseline name different files.")
    if output and realpath(output) in [realpath(path) for path in (read, write) if path]:
        raise click.UsageError("--output names the baseline.")
    return write or read


def _without_strays(
    results: dict[Input, FileResult], output: Path | None, skip_unknown: bool
) -> dict[Input, FileResult]:
    """Drops an earlier report, and the error of a file that is no profile unless it was named."""
    refuse_to_overwrite(output, [e.name for e, f in results.items() if f.status != "not-a-profile"])
    for entry, file in results.items():
        if file.status == "not-a-profile" and (skip_unknown or not entry.named):
            file.errors.clear()
    # An earlier report in a checked folder must not change the next one.
    return {e: f for e, f in results.items() if not (output and is_same_file(output, e.name))}


def _print_report(
    files: Sequence[FileResult], run: Run, form: str, output: Path | None, omit_suppressed: bool
) -> None:
    if form == "pretty":
        from tracelint.report.terminal.pretty import pretty_lines

        print_lines(pretty_lines(files, 80 if output else terminal_width()), output)
    elif form == "concise":
        from tracelint.report.terminal.concise import concise_lines

        print_lines(concise_lines(files), output)
    elif form == "json":
        from tracelint.report.json_output import json_report

        print_text(json_report(files), output)
    elif form == "sarif":
        from tracelint.report.ci.sarif import sarif_report

        rules = {rule.name: type(rule) for file in run.linted for rule in file.linter.rules}
        print_text(sarif_report(files, rules, omit_suppressed=omit_suppressed), output)
    elif form == "github":
        from tracelint.report.ci.github import github_report

        print_verbatim(github_report(files), output)
    elif form == "html":
        from tracelint.report.page.rendering import report_page

        print_text(report_page(files), output)
    else:
        from tracelint.report.ci.markdown import markdown_report

        print_text(markdown_report(files), output)


def _fails(files: Sequence[FileResult], fail_on: str) -> bool:
    reported = (finding for file in files for p in file.profiles for finding in p.reported)
    return fail_on != "never" and any(
        finding.severity.weight >= Severity(fail_on).weight for finding in reported
    )
