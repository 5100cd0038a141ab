"""Loads the Lark grammars of grammar/."""

import sys
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lark import Lark


def load_grammar(*names: str, **options: Any) -> "Lark":
    """An LALR parser for the named grammar files, joined. Callers cache it."""
    _import_lark()
    from lark import Lark

    # importlib.resources would import zipfile, a few percent of a small run.
    folder = Path(next(iter(import_module("tracelint.grammar").__path__)))
    text = "\n".join((folder / f"{name}.lark").read_text(encoding="utf-8") for name in names)
    # Building the tables is a tenth of a small run, so Lark keeps them beside this file's bytecode.
    # Its own choice, the temporary folder, would load a pickle that another user can write.
    label = "+".join([*names, *options.get("start", ())])
    kept = Path(cache_from_source(__file__)).with_suffix(f".{label}.lark-tables")
    return Lark(text, parser="lalr", cache=str(kept), **options)


class _Deferred(ModuleType):
    """Stands in for a module, which is imported when one of its public names is first used."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def _import_lark() -> None:
    # Lark imports `regex` for an option that no grammar here uses. That takes 0.1 times as long as
    # `import numpy`, which puts start-up over its limit. Any import statement wakes a LazyLoader.
    stand_in = _Deferred("regex")
    sys.modules.setdefault("regex", stand_in)
    try:
        import_module("lark")
    finally:
        if sys.modules.get("regex") is stand_in:
            del sys.modules["regex"]
