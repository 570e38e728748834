"""A number for each series that a recorder has met lately."""

from itertools import count
from typing import Any

from tailwatch.formats.validity import check_series
from tailwatch.series import Series

_MAX_SPELLINGS = 1 << 15
# Well above the spellings and the waiting calls together, so a number outlives the calls that use it.
_MAX_NUMBERS = 1 << 17


class SeriesNumbers(dict[Any, int]):
    """By a service, or by a tuple of one and its labels' items. Raises for what the worker would refuse."""

    def __init__(self) -> None:
        self.series: dict[int, Series] = {}
        self._counter = count()

    def __missing__(self, spelling: Any) -> int:
        service, *labels = spelling if isinstance(spelling, tuple) else (spelling,)
        texts = {name: str(value) for name, value in labels if value is not None}
        check_series(service, texts)
        series = Series.of(service, texts, texts)
        if len(self) >= _MAX_SPELLINGS:
            self.clear()
        number = next(self._counter)
        self.series[number] = series
        self.series.pop(number - _MAX_NUMBERS, None)
        self[spelling] = number
        return number
