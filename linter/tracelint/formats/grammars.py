"""Loads the Lark grammars of grammar/."""

from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lark import Lark


def load_grammar(*names: str, **options: Any) -> "Lark":
    """An LALR parser for the named grammar files, joined. Callers cache it."""
    from lark import Lark

    # importlib.resources would import zipfile, a few percent of a small run.
    folder = Path(next(iter(import_module("tracelint.grammar").__path__)))
    text = "\n".join((folder / f"{name}.lark").read_text(encoding="utf-8") for name in names)
    # Building the tables is a tenth of a small run, so Lark keeps them beside this file's bytecode.
    # Its own choice, the temporary folder, would load a pickle that another user can write.
    kept = Path(cache_from_source(__file__)).with_suffix(f".{'+'.join(names)}.lark-tables")
    return Lark(text, parser="lalr", cache=str(kept), **options)
