"""Finds the tables in a stretch of text, whichever profilers wrote them."""

from tracelint.model.table import Table
from tracelint.source.lines import Line, encoded, lines_with
from tracelint.source.text import Source
from tracelint.vocabulary import columns

MARKERS = (*columns.TORCH_MARKERS, *columns.NVIDIA_MARKERS)


def find_tables(source: Source, start: int = 0, stop: int | None = None) -> list[Table]:
    """The tables whose headers lie between `start` and `stop`, in file order."""
    tables = []
    nvidia: list[Line] = []
    for line in lines_with(source, MARKERS, start, stop):
        if any(marker in encoded(line.text) for marker in columns.NVIDIA_MARKERS):
            nvidia.append(line)
        elif table := _torch_table(source, line):
            tables.append(table)
    return sorted(tables, key=lambda table: table.header)


def _torch_table(source: Source, line: Line) -> Table | None:
    from tracelint.model.torch_reader import read_torch_table
    from tracelint.syntax.torch_table import parse_torch_table

    parsed = parse_torch_table(source, line)
    return read_torch_table(source, parsed) if parsed else None
