"""Splits a block of CSV text into columns of cells."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from tailwatch.inputs.files.header import W3C_HEADER, Header, WantedColumns
from tailwatch.model.columns import Reject
from tailwatch.model.validity import MAX_RECORD_BYTES

csv.field_size_limit(MAX_RECORD_BYTES)  # a failed request's row can hold a whole error page


class CsvBlock(NamedTuple):
    header: Header
    lines: Sequence[int]  # where each row starts
    columns: Sequence[Sequence[str]]
    faults: list[Reject]  # by line


class CellSplitter:
    """Leaves out empty rows. A later header, as in files that were joined, holds from there on."""

    def __init__(self, header: Header, wanted: WantedColumns) -> None:
        self._wanted = wanted
        self._use(header)
        self._unfinished: list[str] = []  # the lines of a row with a quote that is still open
        self._next_line = 0

    def split(self, blocks: Iterator[tuple[int, str]]) -> Iterator[CsvBlock]:
        for first_line, block in chain(blocks, [(0, "")]):
            if not self._unfinished and (columns := self._split_unquoted(block)):
                yield CsvBlock(self._header, range(first_line, first_line + len(columns[0])), columns, [])
                continue
            self._next_line = self._next_line if self._unfinished else first_line
            lines, self._unfinished = self._unfinished + io.StringIO(block).readlines(), []
            yield from self._gather(self._parse(lines, is_last=not block))

    def _use(self, header: Header) -> None:
        self._header = header
        self._header_names = set(header.names)

    def _split_unquoted(self, block: str) -> list[list[str]] | None:
        """One call for the whole block, where nothing is quoted and every line is a full row."""
        if '"' in block or self._header.is_w3c or not block:
            return None
        separator, stride = self._header.separator, len(self._header.names) + 1
        # Each line break becomes a cell, and those must then form a column of their own.
        cells = block.replace("\n", f"{separator}\n{separator}").split(separator)[:-1]
        *columns, breaks = (cells[start::stride] for start in range(stride))
        if not len(breaks) == breaks.count("\n") == block.count("\n"):
            return None
        # A column of numbers shows that there is neither a header nor an empty row.
        has_numbers = any(all(map(_starts_with_digit, column)) for column in columns)
        return columns if has_numbers else None

    def _parse(self, lines: list[str], is_last: bool) -> Iterator[tuple[int, list[str] | str]]:
        """Each row's line, and its cells or what is wrong with it."""
        index, first_line = 0, self._next_line
        if self._header.is_w3c:
            yield from enumerate(map(_w3c_cells, lines), first_line)
            return
        while index < len(lines):
            start, rest = index, map(lines.__getitem__, range(index, len(lines)))
            reader = csv.reader(rest, delimiter=self._header.separator, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    yield first_line + index, cells
                    index = start + reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not is_last:
                    self._unfinished, self._next_line = lines[index:], first_line + index
                    return
                # Starting again on the next line recovers the rows that an unclosed quote took in.
                yield first_line + index, f"the row is not valid CSV; check its quotes ({error})"
                index += 1

    def _gather(self, parsed: Iterator[tuple[int, list[str] | str]]) -> Iterator[CsvBlock]:
        rows: list[list[str]] = []
        lines: list[int] = []
        faults: list[Reject] = []
        for line, cells in parsed:
            width = len(self._header.names)
            if isinstance(cells, str):
                faults.append(Reject(line, "unreadable", cells))
            elif names := self._as_header(cells):
                yield CsvBlock(self._header, lines, list(zip(*rows, strict=True)), faults)
                rows, lines, faults = [], [], []
                self._use(self._header._replace(line=line, names=names))
            elif not "".join(cells).strip():
                continue
            elif len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip()):
                rows.append(cells[:width])
                lines.append(line)
            else:
                detail = f"the header has {width} columns, but this row has {len(cells)}"
                faults.append(Reject(line, "unreadable", detail))
        yield CsvBlock(self._header, lines, list(zip(*rows, strict=True)), faults)

    def _as_header(self, cells: list[str]) -> list[str] | None:
        if cells[:1] == [W3C_HEADER]:
            return self._wanted.names_of(cells[1:])
        if any(map(_starts_with_digit, cells)) and self._header_names.isdisjoint(cells):
            return None
        names = self._wanted.names_of(cells)
        return names if names == self._header.names or not self._wanted.missing(names) else None


def _w3c_cells(line: str) -> list[str] | str:
    if line.startswith("#"):
        return line.split() if line.startswith(W3C_HEADER) else []
    if "\t" in line:
        return line.rstrip("\n").split("\t")
    try:
        return next(csv.reader([line], delimiter=" ", skipinitialspace=True))
    except csv.Error as error:
        return f"the row cannot be split ({error})"


def _starts_with_digit(cell: str) -> bool:
    return cell[:1].isdigit()
