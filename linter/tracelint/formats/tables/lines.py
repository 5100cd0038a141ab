"""What every table's parser shares: the AST of a line, and the faults of a table."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from tracelint.formats.grammars import load_grammar
from tracelint.model.damage import DamageLog, Fault
from tracelint.source.lines import Line, encoded
from tracelint.source.positions import Span
from tracelint.vocabulary import nvidia

if TYPE_CHECKING:
    from lark import Lark

UNREADABLE_ROW = Fault(
    "unreadable-row",
    "A line of this table does not fit its header, as when a terminal wraps it. It was left out.",
    "Send the table to a file, as in `python run.py > profile.txt`, and lint that file.",
    loses_records=True,
)
CUT_OFF_TABLE = Fault(
    "cut-off",
    "The table is cut off. Its whole rows were read; the rest is lost.",
    "Copy or print the table again, down to its last line.",
    loses_records=True,
)
UNREADABLE_HEADER = Fault(
    "unreadable-header",
    "The header of a table here is missing or cannot be read, so its rows were left out.",
    "Copy or print the table again, from its first line.",
    loses_records=True,
)
STRAY_ROW = Fault(
    "stray-row",
    "A row inside this table has another prefix, under which no table is open. It was left out.",
    "Send each process's table to a file of its own, and lint those files.",
    loses_records=True,
)
LONGEST_INTERRUPTION = 50
"""Log lines in a row, after which a table without a closing rule is taken to have ended."""

_LONGEST_PARSED = 1 << 20
_RULE = r"\s*+(?=.*?---)-++(?:\s++-++)*+\s*$"
_ELISION = r"\s*(?:[(\[<]?(?:\.\.\.|…|⋮)|#(?!#)|```|~~~|\"\"\"|''')"


class Cell(Struct, frozen=True):
    kind: str
    """The grammar's terminal, such as `TIME`."""
    text: str
    span: Span


class LineNode(Struct, frozen=True):
    """The AST of one line of a table."""

    kind: str
    """The grammar's rule, such as `row`."""
    span: Span
    cells: tuple[Cell, ...]


class LineGrammar(Struct, frozen=True):
    """A grammar file whose start rules each describe one kind of line."""

    name: str
    starts: tuple[str, ...]

    def parse(self, start: str, line: Line) -> LineNode | None:
        if len(line.text) > _LONGEST_PARSED:
            return None
        parser = _parser(self)
        from lark import Token, UnexpectedInput

        try:
            tree = parser.parse(line.text, start)
        except UnexpectedInput:
            return None
        cells, offset, column = [], line.start, 0
        for token in tree.children:
            assert isinstance(token, Token) and token.start_pos is not None
            offset += len(encoded(line.text[column : token.start_pos]))
            column = token.start_pos
            cells.append(cell(token.type, Line(offset, token.value, line.ended)))
        return LineNode(start, line.span, tuple(cells))


class RowClaims:
    """Finds the rows that one writer's table passed over, and that no other writer's took."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._passed_over: dict[int, tuple[Line, Callable[[Line], object], DamageLog]] = {}

    def add(
        self,
        rows: Iterable[Span],
        passed_over: Iterable[Line],
        parse_row: Callable[[Line], object],
        damage: DamageLog,
    ) -> None:
        """Note a table's rows, and the lines of other writers that lie among them."""
        self._taken.update(row.end for row in rows)
        self._passed_over |= {line.start: (line, parse_row, damage) for line in passed_over}

    def report_strays(self) -> None:
        """Log each row that no table took as damage to the last table that passed over it."""
        for line, parse_row, damage in self._passed_over.values():
            if line.span.end not in self._taken and parse_row(line):
                damage.add(STRAY_ROW, line.span)


@cache
def _parser(grammar: LineGrammar) -> "Lark":
    return load_grammar(grammar.name, start=list(grammar.starts))


def cell(kind: str, part: Line) -> Cell:
    return Cell(kind, encoded(part.text.strip()).decode("utf-8", "replace"), part.span)


def is_rule(line: Line) -> bool:
    return re.match(_RULE, line.text) is not None


def is_broken(name: str) -> bool:
    """Whether a name has lost its start or its end, with no mark of a cut."""
    unbalanced = any(name.count(pair[0]) != name.count(pair[1]) for pair in ("()", "[]", "<>"))
    is_piece = name.rpartition(" ")[2] == "void" or re.match(nvidia.NCU_ATTRIBUTE, name)
    return (unbalanced or bool(is_piece)) and not name.endswith(("...", "…"))


def is_cut_short(line: Line) -> bool:
    """Whether a line that comes straight after a row, and is none, is the start of one."""
    return not line.ended and bool(line.text.strip("- \t")) and not re.match(_ELISION, line.text)
