"""Loads the Lark grammars of grammar/."""

from importlib import resources
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lark import Lark


def load_grammar(*names: str, **options: Any) -> "Lark":
    """An LALR parser for the named grammar files, joined. Callers cache it."""
    from lark import Lark

    folder = resources.files("tracelint.grammar")
    text = "\n".join((folder / f"{name}.lark").read_text(encoding="utf-8") for name in names)
    return Lark(text, parser="lalr", **options)
