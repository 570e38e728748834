"""Integer ids for series, so that work on many rows is array arithmetic and not a step for each name.

Ids never leave the process. Partials and state spell their series out, so that each can be read alone,
whoever wrote it, and whatever was aborted or deleted before it.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.model.series import Series, parse_series

NO_ID = -1


class SeriesCatalog:
    """Gives each series the next id, and remembers what has been worked out about it. Only grows."""

    def __init__(self) -> None:
        self._series: list[Series] = []
        self._ids: dict[str, int] = {}
        self._columns: dict[Hashable, tuple[NDArray[Any], int]] = {}  # each with how much of it is filled

    def __len__(self) -> int:
        return len(self._series)

    def __contains__(self, series: object) -> bool:
        return series in self._ids

    def __getitem__(self, series_id: int) -> Series:
        return self._series[series_id]

    def add(self, series: Series) -> int:
        series_id = self._ids.setdefault(series, len(self._series))
        if series_id == len(self._series):
            self._series.append(series)
        return series_id

    def find(self, series: Collection[Series]) -> Ints:
        """Each one's id, or NO_ID."""
        names = series.names if isinstance(series, SpelledSeries) else series
        return np.fromiter(map(self._ids.get, names, repeat(NO_ID)), np.int64, len(names))

    def number(self, series: Sequence[Series]) -> "NumberedSeries":
        """Adds those that are new."""
        if isinstance(series, NumberedSeries) and series.catalog is self:
            return series
        ids = self.find(series)
        new = np.flatnonzero(ids == NO_ID)
        ids[new] = [self.add(series[row]) for row in new.tolist()]
        return NumberedSeries(self, ids)

    def column(self, fact: Callable[..., Any], dtype: DTypeLike, *arguments: Hashable) -> NDArray[Any]:
        """`fact(series, *arguments)` by id, called once for each series. Pass the same function each time."""
        values, filled = self._columns.get((fact, arguments)) or (np.empty(0, dtype), 0)
        if filled < len(self):
            if len(values) < len(self):
                values = np.concatenate([values[:filled], np.empty(len(self) * 5 // 4 - filled, dtype)])
            facts = map(fact, self._series[filled:], *map(repeat, arguments))
            values[filled : len(self)] = np.fromiter(facts, dtype)
            self._columns[fact, arguments] = values, len(self)
        return values

    def keeping(self, in_use: Collection["NumberedSeries"]) -> "SeriesCatalog":
        """A catalog of only their series, to which they are moved. Other holders of ids keep this one."""
        used = np.zeros(len(self), bool)
        for series in in_use:
            used[series.ids] = True
        if used.all():
            return self
        smaller, kept, new_ids = SeriesCatalog(), np.flatnonzero(used), used.cumsum(dtype=np.int32) - 1
        for series_id in kept.tolist():
            smaller.add(self._series[series_id])
        for key, (values, filled) in self._columns.items():
            known = values[kept[kept < filled]]
            smaller._columns[key] = known, len(known)
        for series in in_use:
            if series.catalog is self:  # not yet moved, as one may be listed twice
                series.catalog, series.ids = smaller, new_ids[series.ids]
        return smaller


class NumberedSeries(Sequence[Series]):
    """The series of some rows, as ids in a catalog."""

    def __init__(self, catalog: SeriesCatalog, ids: NDArray[Any]) -> None:
        self.catalog = catalog
        self.ids = ids.astype(np.int32, copy=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return NumberedSeries(self.catalog, self.ids[row])
        return self.catalog[self.ids.item(row)]

    def __iter__(self) -> Iterator[Series]:
        listed: list[Series] = self.facts(_itself, object).tolist()
        return iter(listed)

    def __contains__(self, series: Any) -> bool:
        return bool(len(self.rows_of([series])))

    def index(self, series: Any, start: int = 0, stop: int | None = None) -> int:
        if not len(rows := self[start:stop].rows_of([series])):
            raise ValueError(f"no row has the series {series}")
        return start + int(rows[0])

    def take(self, rows: Ints) -> "NumberedSeries":
        return NumberedSeries(self.catalog, self.ids[rows])

    def rows_of(self, series: Collection[Series]) -> Ints:
        """The rows that have any of these."""
        wanted = np.zeros(len(self.catalog) + 1, bool)  # NO_ID marks the spare last place
        wanted[self.catalog.find(series)] = True
        return np.flatnonzero(wanted[self.ids])

    def facts(self, fact: Callable[..., Any], dtype: DTypeLike, *arguments: Hashable) -> NDArray[Any]:
        """`SeriesCatalog.column`, by row."""
        return self.catalog.column(fact, dtype, *arguments).take(self.ids)


class SpelledSeries(Sequence[Series]):
    """The series of some rows as they were stored. A name that a catalog knows is never parsed."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: Any) -> Any:
        return SpelledSeries(self.names[row]) if isinstance(row, slice) else parse_series(self.names[row])


def numbered(series: Sequence[Series]) -> NumberedSeries:
    """In whatever catalog they already are, else in a new one."""
    return series if isinstance(series, NumberedSeries) else SeriesCatalog().number(series)


def distinct(ids: NDArray[Any], catalog: SeriesCatalog) -> Ints:
    """Ascending. Marking them is quicker than the sort of `np.unique`."""
    used = np.zeros(len(catalog), bool)
    used[ids] = True
    return np.flatnonzero(used)


def by_service(ids: Ints, catalog: SeriesCatalog) -> Ints:
    """In order of `service_key`. Rows that go to one place are then mostly a stretch, which needs no copy."""
    return ids[catalog.column(service_key, np.int64)[ids].argsort(kind="stable")]


def service_key(series: Series) -> int:
    """The same in every process. Two services may share one."""
    return crc32(series.service.encode())


def renumber(numbers: Ints) -> tuple[Ints, Ints]:
    """The distinct numbers, ascending, and each entry's place among them. None may be negative."""
    if (size := int(numbers.max()) + 1) > 8 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    used = np.zeros(size, bool)
    used[numbers] = True
    return np.flatnonzero(used), (used.cumsum() - 1).take(numbers)


def rows_by_id(ids: Ints, catalog: SeriesCatalog) -> Ints:
    """A table from each of these ids to its place among them."""
    rows = np.empty(len(catalog), np.int64)
    rows[ids] = np.arange(len(ids))
    return rows


def _itself(series: Series) -> Series:
    return series
