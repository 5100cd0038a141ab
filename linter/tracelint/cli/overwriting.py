"""Refuses to write a report or a baseline over a file that the user needs."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tracelint.api import holds_profile, is_baseline
from tracelint.config.files import CONFIG_NAME, PYPROJECT, load_config
from tracelint.config.toml_files import ConfigError
from tracelint.engine.linters import Linters
from tracelint.source.compression import compression_of
from tracelint.source.errors import TracelintError
from tracelint.source.foreign import SQLITE_MAGIC
from tracelint.source.walking import STDIN, Input

_HEAD = 1 << 16
_TRACE_JSON = rb'(?s)\s*+\{.*?"traceEvents"\s*+:'


def guard_files(
    report: Path | None, baseline: Path | None, inputs: Sequence[Input], linters: Linters
) -> None:
    """Checks both outputs before any profile is read, so that it holds however the run ends."""
    for output in filter(None, (report, baseline)):
        refuse_to_overwrite(output, [entry.name for entry in inputs if entry.named])
        refuse_to_overwrite(output, _settings_files(inputs, linters, baselines=output is report))
        # Another run's settings, or a module that a rule imports, are known only by their kind.
        target = Path(os.path.realpath(output))
        if target.name in (CONFIG_NAME, PYPROJECT):
            raise _refusal(output, "a config")
        if target.suffix in (".toml", ".py") and os.path.exists(target):  # noqa: PTH110 - never raises
            raise _refusal(output, "a config, a rule or source code")
    if report and is_baseline(report):
        raise _refusal(report, "a baseline")
    # As after `--output traces/*`, where the shell makes the first profile the output.
    if report and _is_recording(report):
        refuse_to_overwrite(report, [entry.name for entry in inputs])
        raise _refusal(report, "a profile, a database or a compressed file")


def refuse_to_overwrite(output: Path | None, inputs: Iterable[str | Path]) -> None:
    if output and any(is_same_file(output, name) for name in inputs):
        raise _refusal(output, "an input of this run")


def is_same_file(output: Path, name: str | Path) -> bool:
    """Whether `output` is that input under any name or link, or redirected to standard input."""
    try:
        read = os.fstat(0) if name == STDIN else Path(name).stat()
        return output.is_file() and os.path.samestat(output.stat(), read)
    except OSError:
        return os.path.realpath(output) == os.path.realpath(name)


def _is_recording(path: Path) -> bool:
    """Whether the file starts as a recording may, however damaged, or is read as a profile."""
    head = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD)
    if head.startswith(SQLITE_MAGIC) or compression_of(head) or re.match(_TRACE_JSON, head):
        return True
    return bool(head) and holds_profile(path)


def _settings_files(
    inputs: Sequence[Input], linters: Linters, *, baselines: bool
) -> Iterator[Path]:
    """Finds the configs of the inputs and of the working folder, and the files that they name."""
    from tracelint.engine.loading.catalogue import rule_files

    rule_paths = list(linters.settings.rule_paths)
    configs: set[Path | None] = set()
    for path in {None, *(entry.path for entry in inputs)}:
        with suppress(ConfigError):  # The run reports it, if a profile needs that config.
            configs.add(linters.config_path(path))
    for file in filter(None, configs):
        yield file
        with suppress(ConfigError):
            config = load_config(file)
            rule_paths += [config.root / path for path in config.keys.rule_paths]
            if baselines and config.baseline:
                yield config.baseline
    for path in rule_paths:
        with suppress(ConfigError):
            yield from rule_files(path)


def _refusal(output: Path, what: str) -> TracelintError:
    return TracelintError(f"{output} is {what}, so it will not be written over.")
