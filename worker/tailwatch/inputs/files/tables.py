"""CSV and TSV.

`FieldMapping` is the judge of a row, but it takes microseconds. So plain numbers are converted a column at a
time, each distinct series is judged once, and only the rows that this leaves in doubt are read one by one.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from tailwatch.config.field_syntax import parse_field, parse_label
from tailwatch.config.inputs import Unit
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.inputs.files.batches import UNKNOWN, Batcher, Draft, FileBatch
from tailwatch.inputs.files.cells import Column, split_cells
from tailwatch.inputs.files.header import find_header
from tailwatch.inputs.files.numbers import NumberStyle, shortened_times
from tailwatch.inputs.files.text import Text
from tailwatch.inputs.quantities import NS_PER_MS, read_latency_ms, read_time_ns
from tailwatch.model.columns import Event
from tailwatch.model.validity import MAX_LABELS, MAX_NAME_LENGTH, SECONDS_FROM, SECONDS_TO, Invalid

_UNITS_PER_MS = {"ms": 1, "us": 1000, "ns": NS_PER_MS}
# Appended to a cell, these scale it in decimal, with one rounding.
_EXPONENT_TO_MS = {"s": "e3", "ms": "", "us": "e-3", "ns": "e-6"}


def read_table(text: Text, batcher: Batcher) -> Iterator[FileBatch]:
    header = find_header(text, batcher.mapping)
    layout = _Layout(header.names, batcher)
    styles = {name: NumberStyle() for name in (layout.time, layout.latency) if name in header.names}
    for first_line, block in text.blocks(header.line):
        lines, cells, faults = split_cells(block, first_line, header)
        if not lines:
            continue
        columns = {name: column for name, column in zip(header.names, cells, strict=True) if name}
        columns |= {name: style.plain(columns[name]) for name, style in styles.items()}
        if "E+" in block:
            faults |= shortened_times(columns.get(layout.time, ()))
        rows = _Rows(columns, faults, layout, batcher)
        draft = rows.draft() if layout.by_columns else Draft.blank(len(lines))
        yield batcher.finish(lines, draft, rows.event)


class _Layout:
    """What each column is for."""

    def __init__(self, names: list[str], batcher: Batcher) -> None:
        settings, mapping = batcher.input, batcher.mapping
        self.time = settings.time_field or "timestamp"
        self.latency = settings.latency_field or "latency_ms"
        self.trace = settings.trace_field
        self.labels = [name for name in names if name and name not in mapping.consumed]
        made_labels = dict(map(parse_label, settings.label))
        deciding = {parse_field(settings.service_field).path, *mapping.wanted_labels}
        deciding |= {field.path for field in made_labels.values()}
        # Rows that agree in these columns agree in service, series, made labels and what the filters say.
        self.deciding = [name for name in names if name in deciding]
        self.made_labels = [*made_labels]
        self.by_columns = (
            {self.time, self.latency} <= set(names)
            and not (settings.start_field or parse_field(self.trace).pattern or "labels" in names)
            and len(names) + len(made_labels) <= MAX_LABELS
            and all(map(_is_plain, [*names, *made_labels]))
        )


class _Rows:
    def __init__(
        self, columns: dict[str, Column], faults: dict[int, Invalid], layout: _Layout, batcher: Batcher
    ) -> None:
        self._columns, self._faults, self._layout, self._batcher = columns, faults, layout, batcher

    def event(self, row: int) -> Event | None:
        if row in self._faults:
            raise self._faults[row]
        fields: dict[str, Any] = {name: column[row].strip() for name, column in self._columns.items()}
        if fields.get("labels"):
            with suppress(orjson.JSONDecodeError):
                fields["labels"] = orjson.loads(fields["labels"])
        return self._batcher.event(fields)

    def draft(self) -> Draft:
        columns, layout, batcher = self._columns, self._layout, self._batcher
        times = _times_ms(columns[layout.time], batcher.input.time_unit)
        latencies = _latencies_ms(columns[layout.latency], batcher.input.latency_unit)
        sound = (times >= 0) & (times <= batcher.latest_ms) & ((times < SECONDS_FROM) | (times >= SECONDS_TO))
        sound &= (latencies >= 0) & (latencies < np.inf)
        sound[[*self._faults]] = False
        for column in columns.values():
            if max(map(len, column)) > MAX_NAME_LENGTH or not "".join(column).isascii():
                sound &= np.fromiter(map(_is_plain, column), bool)

        deciding = [columns[name] for name in layout.deciding]
        keys = deciding[0] if len(deciding) == 1 else list(zip(*deciding, strict=True))
        indexes: dict[object, int] = dict.fromkeys(keys, UNKNOWN)
        judged: dict[object, Any] = {}
        for key, row in dict(compress(zip(keys, range(len(keys)), strict=True), sound.tolist())).items():
            with suppress(Invalid):
                judged[key] = self.event(row)
                indexes[key] = batcher.index_of(judged[key])
        series_index = np.where(sound, np.fromiter(map(indexes.__getitem__, keys), np.int32), UNKNOWN)

        traces = columns.get(layout.trace)
        own_labels = [(name, columns[name]) for name in layout.labels if name not in layout.made_labels]

        def sound_event(row: int) -> Event:
            like = judged[keys[row]]
            labels = {name: value for name, column in own_labels if (value := column[row].strip())}
            labels.update((name, like.labels[name]) for name in layout.made_labels if name in like.labels)
            trace_id = traces[row].strip() if traces else None
            return Event(times.item(row), latencies.item(row), trace_id or None, like.service, labels)

        return Draft(times, latencies, series_index, sound_event)


def _times_ms(cells: Column, unit: Unit) -> Ints:
    with suppress(ValueError, OverflowError):
        numbers = np.fromiter(map(int, cells), np.int64)
        return numbers.clip(-1, 1 << 50) * 1000 if unit == "s" else numbers // _UNITS_PER_MS[unit]
    return _each(cells, lambda cell: read_time_ns(cell, unit) // NS_PER_MS, np.int64)


def _latencies_ms(cells: Column, unit: Unit) -> Floats:
    exponent = _EXPONENT_TO_MS[unit]
    with suppress(ValueError):
        return np.fromiter(map(float, [cell + exponent for cell in cells] if exponent else cells), np.float64)
    return _each(cells, lambda cell: read_latency_ms(cell, unit), np.float64)


def _each(cells: Column, convert: Callable[[str], float], kind: type[np.generic]) -> NDArray[Any]:
    """Convert cell by cell, leaving -1 where that fails."""
    numbers = np.full(len(cells), -1, kind)
    for row, cell in enumerate(cells):
        try:
            numbers[row] = convert(cell)
        except (Invalid, OverflowError):
            continue
    return numbers


def _is_plain(text: str) -> bool:
    """Within every limit on text, whatever it is used as."""
    return len(text) <= MAX_NAME_LENGTH and text.isprintable()
