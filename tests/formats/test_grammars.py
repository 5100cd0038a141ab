"""The grammars' stored tables, and what loading them imports."""

import subprocess
import sys

import pytest

from tracelint.formats import grammars


def cells(line):
    parser = grammars.load_grammar("torch_table", start=["row"])
    return [str(token) for token in parser.parse(line, "row").children]


@pytest.mark.parametrize("stored", ["whole", "cut", "garbage", "no folder"])
def test_a_grammar_parses_alike_whatever_became_of_its_tables(tmp_path, monkeypatch, capfd, stored):
    folder = tmp_path / "absent" if stored == "no folder" else tmp_path
    monkeypatch.setattr(grammars, "cache_from_source", lambda _: str(folder / "grammars.pyc"))
    cells("aten::add  1.000us")
    files = list(tmp_path.iterdir())
    assert len(files) == (stored != "no folder")
    for file in files:
        whole = file.read_bytes()
        file.write_bytes({"whole": whole, "cut": whole[:-500], "garbage": b"\x80\n?"}[stored])
    assert cells("aten::mm  2.000ms  3") == ["aten::mm", "2.000ms", "3"]
    assert capfd.readouterr().err == ""


def test_regex_is_not_imported_until_the_host_program_uses_it_through_lark():
    script = r"""
import sys
from tracelint.formats.grammars import load_grammar
load_grammar("torch_table", start=["header", "row", "footers"])
assert "regex" not in sys.modules
from lark import Lark
assert Lark(r"start: /\p{Lu}+/", parser="lalr", regex=True).parse("ÄB").children == ["ÄB"]
import regex
assert regex.__file__
"""
    subprocess.run([sys.executable, "-c", script], check=True)
