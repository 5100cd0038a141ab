"""The flags that choose a config and rules, which several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from tracelint.engine.linter import Settings

_FLAGS = (
    click.option("--select", metavar="RULES", multiple=True, help="Run only these, with commas."),
    click.option("--ignore", metavar="RULES", multiple=True, help="Do not run these."),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Use this config, and not the nearest.",
    ),
    click.option("--isolated", is_flag=True, help="Use no config."),
    click.option(
        "--rules",
        "rule_paths",
        multiple=True,
        type=click.Path(exists=True, path_type=Path),
        help="A file or folder of team rules.",
    ),
)


def with_settings(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the flags, and passes them to the command as `settings`."""

    @wraps(command)
    def configured(
        select: tuple[str, ...],
        ignore: tuple[str, ...],
        config: Path | None,
        isolated: bool,
        rule_paths: tuple[Path, ...],
        **others: Any,
    ) -> int:
        if config and isolated:
            raise click.UsageError("--config and --isolated cannot be used together.")
        if select and not _names(select):
            raise click.UsageError("--select needs at least one rule.")
        settings = Settings(
            config=config and config.resolve(),
            isolated=isolated,
            select=_names(select) or None,
            ignore=_names(ignore),
            rule_paths=tuple(path.resolve() for path in rule_paths),
        )
        return command(settings=settings, **others)

    decorated: Callable[..., int] = configured
    for flag in reversed(_FLAGS):
        decorated = flag(decorated)
    return decorated


def _names(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for value in values for name in value.replace(",", " ").split())
