"""The choices that a command or a call makes."""

from pathlib import Path

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    """What the caller asks for, over and above the config."""

    config: Path | None = None
    isolated: bool = False
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    rule_paths: tuple[Path, ...] = ()
    trusted: bool = True
    """Whether local Python rules may run."""
    for_page: bool = False
    """Whether each result is to carry what the report page draws."""
    keep_going: bool = False
    """Whether the other rules run when a team's rule cannot be loaded."""
