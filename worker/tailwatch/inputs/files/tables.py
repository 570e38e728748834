"""CSV, TSV and W3C logs. Each row becomes a JSON object of strings, which the decoder reads as any other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from json.encoder import encode_basestring

import orjson

from tailwatch.inputs.files.cells import CellSplitter, CsvBlock
from tailwatch.inputs.files.header import Header, WantedColumns
from tailwatch.inputs.files.numbers import NumberStyle, shortened_times
from tailwatch.inputs.files.rows import Rows, rows_of_lines
from tailwatch.inputs.files.text import InputFile
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.model.columns import Reject


def read_table(file: InputFile, header: Header, mapping: FieldMapping) -> Iterator[Rows]:
    wanted = WantedColumns(mapping)
    styles: dict[str, NumberStyle] = defaultdict(NumberStyle)
    for cells in CellSplitter(header, wanted).split(file.blocks(header.line)):
        if cells.header.names != header.names:
            wanted.check(file, cells.header)
        yield _rows(cells, mapping, styles)


def _rows(cells: CsvBlock, mapping: FieldMapping, styles: dict[str, NumberStyle]) -> Rows:
    columns = {name: column for name, column in zip(cells.header.names, cells.columns, strict=False) if name}
    shortened: dict[int, str] = {}
    for field in (mapping.start, mapping.end, mapping.latency):
        if field and field.path in columns:
            if field is not mapping.latency:
                shortened |= shortened_times(columns[field.path])
            columns[field.path] = styles[field.path].plain(columns[field.path])
    members = (encode_basestring(name).replace("%", "%%") + ":%s" for name in columns)
    template = "{" + ",".join(members) + "}\n"
    values = (map(_as_labels if name == "labels" else encode_basestring, columns[name]) for name in columns)
    objects: Iterable[str] = map(template.__mod__, zip(*values, strict=True))
    lines: Sequence[int] = cells.lines
    faults = [*cells.faults, *(Reject(lines[row], "bad_time", why) for row, why in shortened.items())]
    if shortened:
        is_kept = [row not in shortened for row in range(len(lines))]
        objects, lines = compress(objects, is_kept), list(compress(lines, is_kept))
    return Rows(rows_of_lines("".join(objects)).records, lines, faults)


def _as_labels(cell: str) -> str:
    with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
        return orjson.dumps(orjson.loads(cell)).decode()
    return encode_basestring(cell)
