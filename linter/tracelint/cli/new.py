"""`tracelint new`."""

import keyword
import re
from importlib.resources import files
from pathlib import Path

import click

from tracelint.cli.options import with_settings
from tracelint.cli.terminal import print_lines
from tracelint.config.files import CONFIG_NAME, PYPROJECT, load_config
from tracelint.config.paths import shown_path
from tracelint.config.toml_files import ConfigError
from tracelint.config.writing import write_atomically
from tracelint.engine.linters import Linters
from tracelint.engine.loading.catalogue import RULE_NAME, load_rules
from tracelint.engine.settings import Settings
from tracelint.report.terminal.styled import prose

_FOLDER = "perf/rules"


@click.command()
@click.argument("name")
@click.option("--python", is_flag=True, help="Write a Python rule, and not a TOML one.")
@with_settings
def new(name: str, python: bool, settings: Settings) -> None:
    """Write a working rule with examples, for you to edit.

    It goes in the first folder of --rules or of the config's rule-paths. If there is none, it
    goes in perf/rules, which is added to the config.
    """
    if not re.fullmatch(RULE_NAME, name):
        raise ConfigError(f"the name `{name}` must be lower-case words joined by hyphens.")
    found = Linters(settings).config_path(None)
    config = found or Path.cwd() / CONFIG_NAME
    listed = load_config(found).keys.rule_paths if found else ()
    paths = [*settings.rule_paths, *(config.parent / path for path in listed)]
    if name in load_rules([path for path in paths if path.exists()], trusted=True).rules:
        raise ConfigError(f"there is a rule named `{name}` already.")
    folders = [path for path in paths if path.is_dir() or path.suffix not in (".py", ".toml")]
    file = (folders[0] if folders else config.parent / _FOLDER) / _file_name(name, python)
    said = [f"Wrote {shown_path(file)}."]
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8", newline="\n") as output:
            output.write(_starter(name, python))
        if not folders and not settings.isolated:
            _add_rule_path(config)
            said.append(f"Added {_FOLDER} to `rule-paths` in {shown_path(config)}.")
    except OSError as problem:
        path = Path(problem.filename or file)
        raise ConfigError(f"cannot be written: {problem.strerror}.", path) from problem
    said.append(f"Edit the rule, then run `tracelint test {shown_path(file)}`.")
    print_lines(map(prose, said))


def _file_name(name: str, python: bool) -> str:
    # The loader passes over files that look like tests or configs.
    stem = f"rule-{name}" if re.match(r"test-|(?:conftest|tracelint|pyproject)$", name) else name
    return f"{stem.replace('-', '_')}.py" if python else f"{stem}.toml"


def _starter(name: str, python: bool) -> str:
    starter = files("tracelint.cli") / "starters" / f"rule.{'py' if python else 'toml'}.txt"
    text, title = starter.read_text("utf-8"), name.title().replace("-", "")
    if keyword.iskeyword(title) or re.search(rf"import .*\b{title}\b", text):
        title += "Check"
    return text.replace("@name@", name).replace("@class@", title)


def _add_rule_path(config: Path) -> None:
    import tomlkit

    document = tomlkit.parse(config.read_bytes().decode("utf-8-sig") if config.exists() else "")
    table = document
    if config.name == PYPROJECT:
        table = document.setdefault("tool", {}).setdefault("tracelint", {})
    table.setdefault("rule-paths", []).append(_FOLDER)
    write_atomically(config, tomlkit.dumps(document).encode())
