"""`tracelint run`."""

from pathlib import Path
from typing import Any

import click

from tracelint.api import Diff, open_baseline
from tracelint.cli import GIVEN_ENVIRONMENT
from tracelint.cli.check import check
from tracelint.cli.commands import CLEAN, INTERRUPTED, TROUBLE
from tracelint.cli.diff import read_side
from tracelint.cli.options import with_settings
from tracelint.cli.overwriting import guard_files
from tracelint.cli.terminal import (
    ProgressBar,
    print_error,
    print_lines,
    print_to_stderr,
    terminal_width,
)
from tracelint.engine.linters import Linters
from tracelint.engine.settings import Settings
from tracelint.recording.history import DEFAULT_FOLDER
from tracelint.recording.inside.messages import Request
from tracelint.recording.launching import Script
from tracelint.recording.session import record
from tracelint.report.diff.terminal import rerun_lines
from tracelint.report.terminal.styled import plain
from tracelint.source.errors import TracelintError

_FOR_PEOPLE = ("pretty", "concise")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="SCRIPT [ARGS]...")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for `python -m`.")
@click.option("--python", metavar="PATH", help="The interpreter.  [default: tracelint's own]")
@click.option(
    "--steps",
    type=click.IntRange(1),
    metavar="N",
    help="Record N steps.  [default: 4, or a round of the loader's workers]",
)
@click.option(
    "--warmup",
    type=click.IntRange(0),
    metavar="N",
    help="Let N steps pass first.  [default: until their time settles]",
)
@click.option(
    "--step-at",
    type=click.Choice(["optimizer", "forward"]),
    help="What ends a step.  [default: the optimizer, if there is one]",
)
@click.option(
    "--max-wait",
    type=click.FloatRange(0),
    default=600,
    metavar="SECONDS",
    help="Stop a script that takes no step for this long.  [default: 600]",
)
@click.option("--run-on", is_flag=True, help="Let the script finish.")
@click.option(
    "--repeat", type=click.IntRange(1), default=1, metavar="N", help="Run the script N times."
)
@click.option(
    "--save-in",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FOLDER,
    help=f"Keep the traces here.  [default: {DEFAULT_FOLDER}]",
)
@click.pass_context
def run(
    context: click.Context,
    /,
    words: tuple[str, ...],
    is_module: bool,
    python: str | None,
    steps: int | None,
    warmup: int | None,
    step_at: str | None,
    max_wait: float,
    run_on: bool,
    repeat: int,
    save_in: Path,
    **checking: Any,
) -> int:
    """Profile a few steady steps of an unedited PyTorch script, and lint them.

    What follows SCRIPT is the script's. For a job of ranks, SCRIPT may be torchrun.
    """
    script = Script.find(words, is_module=is_module, python=python, environment=GIVEN_ENVIRONMENT)
    linters = _linters(**checking)
    output = None if checking["output"] == Path("-") else checking["output"]
    # A mistake in the options or the config need not wait for the script.
    guard_files(output, checking["write_baseline"], [], linters)
    linters.for_file(None)
    if checking["baseline"]:
        open_baseline(checking["baseline"], to_rewrite=bool(checking["write_baseline"]))
    for_people = checking["form"] in _FOR_PEOPLE
    request = Request("", steps, warmup, step_at, max_wait, run_on)
    status = CLEAN
    with record(
        script, request, save_in, repeat, keep_stdout_clear=not (for_people or output)
    ) as recorded:
        if recorded.traces:
            print_to_stderr("")
            status = context.invoke(check, paths=tuple(map(str, recorded.traces)), **checking)
            if recorded.previous and recorded.folder:
                _compare(recorded.previous, recorded.folder, linters, for_people and not output)
        remarks = {"note": recorded.notes, "warning": recorded.warnings, "error": recorded.errors}
        for label, messages in remarks.items():
            for message in dict.fromkeys(messages):
                print_error(message, label)
    return INTERRUPTED if recorded.interrupted else TROUBLE if recorded.errors else status


run.params += [param for param in check.params if isinstance(param, click.Option)]


def _linters(**checking: Any) -> Linters:
    def made(settings: Settings, **_: object) -> Linters:
        return Linters(settings)

    return with_settings(made)(**checking)


def _compare(before: Path, after: Path, linters: Linters, in_report: bool) -> None:
    """Says how the step has moved since the last run, which never changes the exit status."""
    job, paths = Diff(linters), (str(before), str(after))
    try:
        with ProgressBar() as bar:
            sides = [read_side(job, path, bar) for path in paths]
            comparison = job.compare(paths, sides, None)
    except TracelintError as problem:
        print_error(f"Not compared with the last run: {problem}", "note")
        return
    if comparison and in_report:
        print_lines([[], *rerun_lines(comparison, terminal_width())])
    elif comparison:
        print_to_stderr(plain(rerun_lines(comparison)))
