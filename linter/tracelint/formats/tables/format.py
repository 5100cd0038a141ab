"""Recognises the tables of torch, nsys, nvprof and ncu, which one pass over a text finds."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracelint.formats.format import Format
from tracelint.formats.tables.lines import CUT_OFF_TABLE, UNREADABLE_HEADER, RowClaims, is_broken
from tracelint.model.damage import Damage
from tracelint.source.errors import OverLimit
from tracelint.source.foreign import nothing_within_limit
from tracelint.source.lines import Line, lines_with
from tracelint.source.positions import Span
from tracelint.source.text import Source
from tracelint.vocabulary import columns, nvidia

if TYPE_CHECKING:
    from tracelint.model.table import Table

_FIRST_LINE = f"{columns.TORCH_TITLE}|{nvidia.FIRST_LINE}"
# Pasted text comes from a screen or a mail, and each repair of it is parsed in full.
_LONGEST_REPAIRED = 1 << 20
_RULE_REACH = 1 << 12
_LOST_INDENT = rf"(?m)^  .*\n(?!{nvidia.NCU_END})\S".encode()


class PrintedTables(Format):
    markers = (*columns.TORCH_MARKERS, *columns.NVIDIA_MARKERS)

    def find_tables(self, source: Source, start: int, stop: int | None) -> list[Table]:
        end = source.text.size() if stop is None else stop
        is_short = 0 < end - start <= _LONGEST_REPAIRED
        if is_short and not any(lines_with(source, self.markers, start, end)):
            return []
        tables = _tables_as_given(source, start, stop)
        suspect = not tables or any(table.damage or _broken_lines(table) for table in tables)
        if suspect and is_short:
            tables = _best_repaired(source, Span(start, end), tables)
        if tables and stop is None and source.cut_off:
            _note_cut(tables[-1])
        return tables


def _tables_as_given(source: Source, start: int, stop: int | None) -> list[Table]:
    torch: list[Line] = []
    reports: list[Line] = []
    try:
        for line in lines_with(source, PrintedTables.markers, start, stop, _FIRST_LINE):
            (torch if re.search(columns.TORCH_TITLE, line.text) else reports).append(line)
    except OverLimit:
        if torch or reports:
            raise
        raise nothing_within_limit() from None
    tables, unreadable = _torch_tables(source, torch) if torch else ([], [])
    if reports:
        from tracelint.formats.tables.nvidia.search import find_reports

        more, broken = find_reports(source, reports)
        tables, unreadable = tables + more, unreadable + broken
    tables.sort(key=lambda table: table.header)
    if tables and unreadable:
        lost = Damage(UNREADABLE_HEADER, min(unreadable), len(unreadable))
        tables[0].damage = [*tables[0].damage, lost]
    return tables


def _best_repaired(source: Source, within: Span, tables: list[Table]) -> list[Table]:
    """The tables of a repaired text, where that reads better than the text as given."""
    from tracelint.formats.tables.repairs import repaired

    readings = (_tables_as_given(text, 0, None) for text in repaired(source, within))
    # A wrong repair can leave the first piece of each row looking whole, and the rest as damage.
    sound = (read for read in readings if sum(map(len, read)) > sum(map(_lost_lines, read)))
    least_damaged = sorted(sound, key=lambda read: sum(map(_lost_lines, read)))
    best = max(least_damaged, key=lambda read: _completeness(read)[:2], default=tables)
    return max(tables, best, key=_completeness)


def _lost_lines(table: Table) -> int:
    return sum(damage.count for damage in table.damage) if table.rows else 0


def _completeness(tables: Sequence[Table]) -> tuple[int, int, int]:
    """Less damage does not count: joining two unreadable lines would halve it."""
    cells = sum(len(row.cells) for table in tables for row in table.rows)
    return sum(map(len, tables)), cells, -sum(map(_broken_lines, tables))


def _broken_lines(table: Table) -> int:
    """How many signs of a wrap a table has that lose no row: broken names, and lines in pieces."""
    if not table.rows:
        return 0
    if table.dialect == "ncu":
        start = table.rows[0].span.start
        end = min(table.rows[-1].span.end + _RULE_REACH, start + _LONGEST_REPAIRED)
        return len(re.findall(_LOST_INDENT, table.source.text.read(start, end)))
    gap = table.rows[0].span.start - table.header.end
    under_header = table.source.text.read(table.header.end, table.header.end + max(0, gap))
    rules = sum(b"-" in line for line in under_header[:_RULE_REACH].splitlines())
    # torch cuts names short itself.
    names = [row.name for row in table.rows if table.dialect != "torch"]
    return (rules > 1) + sum(map(is_broken, names))


def _note_cut(table: Table) -> None:
    """A compressed stream shows that it was cut, even between two rows."""
    if all(damage.fault != CUT_OFF_TABLE for damage in table.damage):
        end = table.source.text.size()
        table.damage = [*table.damage, Damage(CUT_OFF_TABLE, Span(end - 1, end), 1)]


def _torch_tables(source: Source, marked: Sequence[Line]) -> tuple[list[Table], list[Span]]:
    """The tables, and the footers of those whose headers are lost."""
    from tracelint.formats.tables.torch.parser import closes_rows, parse_torch_table
    from tracelint.formats.tables.torch.reader import read_torch_table

    tables, unreadable, read_to = [], [], 0
    claims = RowClaims()
    found = [parse_torch_table(source, line, claims) for line in marked]
    claims.report_strays()
    for line, parsed in zip(marked, found, strict=True):
        if parsed and (table := read_torch_table(source, parsed)) is not None:
            tables.append(table)
            read_to = max([read_to, parsed.end, *(footer.span.end for footer in parsed.footers)])
        elif line.start >= read_to and closes_rows(source, line, read_to):
            unreadable.append(line.span)
    return tables, unreadable
