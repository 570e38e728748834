"""What a digest is about: a service and the labels listed in `group_by`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Self

import orjson

OVERFLOW = "__overflow__"
CACHED_SERIES = 1 << 17

Labels = tuple[tuple[str, str], ...]  # sorted by name


class Series(str):
    """As text it is its one stored spelling, `[service, labels]` in JSON.

    Every row of every flush is hashed, compared and written several times, and text is quickest at that.
    """

    __slots__ = ("labels", "service")
    service: str
    labels: Labels

    def __new__(cls, service: str, labels: Labels = ()) -> Self:
        series = super().__new__(cls, orjson.dumps([service, dict(labels)]).decode())
        series.service, series.labels = service, labels
        return series

    def __getnewargs__(self) -> tuple[str, Labels]:  # type: ignore[override]
        return self.service, self.labels

    @classmethod
    def of(cls, service: str, labels: Mapping[str, str], group_by: Iterable[str]) -> "Series":
        """Keep the labels in `group_by`. An empty value counts as an absent label."""
        return _named(service, tuple((name, labels[name]) for name in sorted(group_by) if labels.get(name)))

    def overflow(self) -> "Series":
        """Where this series' data goes once the limit on series is reached."""
        return _named(self.service, ((OVERFLOW, "true"),))


_named = lru_cache(maxsize=CACHED_SERIES)(Series)


@lru_cache(maxsize=CACHED_SERIES)
def parse_series(text: str) -> Series:
    service, labels = orjson.loads(text)
    return _named(service, tuple(labels.items()))


def series_name(service: str, labels: Mapping[str, str]) -> str:
    """For people to read."""
    return " ".join([service, *map("=".join, labels.items())])
