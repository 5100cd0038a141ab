"""The flags that choose a config and rules, which several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from tracelint.engine.settings import Settings

_Result = TypeVar("_Result")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_PATH = click.Path(exists=True, path_type=Path)


def with_settings(command: Callable[..., _Result]) -> Callable[..., _Result]:
    """Adds the flags, and passes them to the command as `settings`."""

    @click.option("--select", metavar="RULES", multiple=True, help="Run only these, with commas.")
    @click.option("--ignore", metavar="RULES", multiple=True, help="Do not run these.")
    @click.option("--config", type=_FILE, help="Use this config, and not the nearest.")
    @click.option("--isolated", is_flag=True, help="Use no config.")
    @click.option("--rules", multiple=True, type=_PATH, help="A file or folder of team rules.")
    @wraps(command)
    def configured(
        select: tuple[str, ...],
        ignore: tuple[str, ...],
        config: Path | None,
        isolated: bool,
        rules: tuple[Path, ...],
        **others: Any,
    ) -> _Result:
        if config and isolated:
            raise click.UsageError("--config and --isolated cannot be used together.")
        if select and not _names(select):
            raise click.UsageError("--select needs at least one rule.")
        settings = Settings(
            config=config and config.resolve(),
            isolated=isolated,
            select=_names(select) or None,
            ignore=_names(ignore),
            rule_paths=tuple(path.resolve() for path in rules),
        )
        return command(settings=settings, **others)

    return configured


def _names(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for value in values for name in value.replace(",", " ").split())
