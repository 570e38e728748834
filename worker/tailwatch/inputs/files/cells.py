"""Splits a block of CSV text into columns of cells."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailwatch.inputs.files.header import Header
from tailwatch.model.validity import Invalid

Column = Sequence[str]


class Cells(NamedTuple):
    lines: Sequence[int]  # where each row starts
    columns: Sequence[Column]
    faults: dict[int, Invalid]  # by row


def split_cells(block: str, first_line: int, header: Header) -> Cells:
    """Empty rows and repeats of the header are left out."""
    if columns := _split_plain(block, header):
        return Cells(range(first_line, first_line + len(columns[0])), columns, {})
    rows: list[list[str]] = []
    lines, faults = [], {}
    for index, row in _parse(io.StringIO(block).readlines(), header):
        if isinstance(row, Invalid):
            faults[len(rows)], row = row, [""] * len(header.names)
        lines.append(first_line + index)
        rows.append(row)
    return Cells(lines, list(zip(*rows, strict=True)), faults)


def _split_plain(block: str, header: Header) -> list[list[str]] | None:
    """One call for the whole block, where nothing is quoted and every line is a full row."""
    if '"' in block:
        return None
    separator, stride = header.separator, len(header.names) + 1
    # Each line break becomes a cell, and those must then form a column of their own.
    cells = block.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
    *columns, breaks = (cells[start::stride] for start in range(stride))
    if not len(breaks) == breaks.count("\n") == block.count("\n"):
        return None
    always_filled = columns[header.required_column]
    is_plain = (
        all(map(str.strip, always_filled)) and header.cells[header.required_column] not in always_filled
    )
    return columns if is_plain else None


def _parse(lines: list[str], header: Header) -> Iterator[tuple[int, list[str] | Invalid]]:
    width, index = len(header.names), 0
    while index < len(lines):
        start, rest = index, map(lines.__getitem__, range(index, len(lines)))
        reader = csv.reader(rest, delimiter=header.separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if "".join(cells).strip() and cells != header.cells:
                    yield index, cells if len(cells) == width else _fitted(cells, width)
                index = start + reader.line_num
        except csv.Error as error:
            # Starting again on the next line recovers the rows that an unclosed quote took in.
            yield index, Invalid("unreadable", f"the row is not valid CSV; check its quotes ({error})")
            index += 1


def _fitted(cells: list[str], width: int) -> list[str] | Invalid:
    if len(cells) > width and not "".join(cells[width:]).strip():
        return cells[:width]
    return Invalid("unreadable", f"the header has {width} columns, but this row has {len(cells)}")
