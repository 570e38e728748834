"""Gathers a file's rows into the columns that the worker's decoder also gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.inputs.files.text import Text
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.model.columns import Event, Events, Reject
from tailwatch.model.series import Series
from tailwatch.model.validity import END_OF_TIME_MS, Invalid

UNKNOWN = -1  # in place of a series: the row must be read in full to be judged
EXCLUDED = -2

_REMEMBERED_SERIES = 100_000


@dataclass(frozen=True)
class FileBatch:
    name: str
    events: Events
    rejects: list[Reject]  # `row` is the line, from 1
    excluded: int
    bytes_read: int  # of the file as stored; 0 for a pipe


@dataclass(frozen=True)
class Draft:
    """What is already known about a batch of rows."""

    timestamp_ms: Ints
    latency_ms: Floats
    series_index: NDArray[np.int32]
    event: Callable[[int], Event] | None = None  # of a row whose series is known

    @classmethod
    def blank(cls, size: int) -> "Draft":
        return cls(np.zeros(size, np.int64), np.zeros(size), np.full(size, UNKNOWN, np.int32))


class Batcher:
    def __init__(self, settings: Settings, text: Text, latest_ms: int) -> None:
        self.input = settings.input
        self.mapping = FieldMapping(settings.input, settings.group_by)
        self.latest_ms = min(latest_ms, END_OF_TIME_MS - 1)
        self._group_by = settings.group_by
        self._text = text
        self._forget_series()

    def event(self, fields: dict[str, Any]) -> Event | None:
        """As `FieldMapping.event`, but the fields that it does not take are labels too."""
        given = fields.get("labels") or {}
        if isinstance(given, dict):
            taken = self.mapping.consumed
            others = {
                name: value
                for name, value in fields.items()
                if name not in taken and value != "" and not isinstance(value, dict | list)
            }
            fields = {**fields, "labels": others | given}
        return self.mapping.event(fields, self.latest_ms)

    def index_of(self, event: Event | None) -> int:
        if event is None:
            return EXCLUDED
        key = (event.service, *map(event.labels.get, self._group_by))
        if (index := self._indexes.get(key)) is None:
            index = self._indexes[key] = len(self._series)
            self._series.append(Series.of(event.service, event.labels, self._group_by))
        return index

    def finish(self, lines: Sequence[int], draft: Draft, read: Callable[[int], Event | None]) -> FileBatch:
        """Judge the rows that the draft leaves open, by `read`, which raises Invalid."""
        rejects = []
        whole: dict[int, Event] = {}
        for row in np.flatnonzero(draft.series_index == UNKNOWN).tolist():
            try:
                event = read(row)
            except Invalid as fault:
                rejects.append(Reject(lines[row], fault.reason, fault.detail))
                continue
            draft.series_index[row] = self.index_of(event)
            if event:
                whole[row] = event
                draft.timestamp_ms[row], draft.latency_ms[row] = event.timestamp, event.latency_ms
        kept = np.flatnonzero(draft.series_index >= 0)

        def kept_event(index: int) -> Event:
            row = kept.item(index)
            return draft.event(row) if draft.event and row not in whole else whole[row]

        events = Events(
            draft.timestamp_ms[kept],
            draft.latency_ms[kept],
            draft.series_index[kept],
            self._series,
            kept_event,
        )
        if len(self._series) > _REMEMBERED_SERIES:
            self._forget_series()
        excluded = len(lines) - len(kept) - len(rejects)
        return FileBatch(self._text.name, events, rejects, excluded, self._text.bytes_read)

    def _forget_series(self) -> None:
        self._series: list[Series] = []
        self._indexes: dict[tuple[str | None, ...], int] = {}
