"""What a digest is about: a service and the labels listed in `group_by`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson

OVERFLOW = "__overflow__"
_CACHED_KEYS = 1 << 17


class Series(NamedTuple):
    service: str
    labels: tuple[tuple[str, str], ...] = ()  # sorted by name

    @classmethod
    def of(cls, service: str, labels: Mapping[str, str], group_by: Iterable[str]) -> "Series":
        """Keep the labels in `group_by`. An empty value counts as an absent label."""
        return cls(service, tuple((name, labels[name]) for name in sorted(group_by) if labels.get(name)))

    def overflow(self) -> "Series":
        """Where this series' data goes once the limit on series is reached."""
        return Series(self.service, ((OVERFLOW, "true"),))


@lru_cache(maxsize=_CACHED_KEYS)
def series_key(series: Series) -> str:
    """The one stored spelling of a series."""
    return orjson.dumps([series.service, dict(series.labels)]).decode()


@lru_cache(maxsize=_CACHED_KEYS)
def parse_series_key(key: str) -> Series:
    service, labels = orjson.loads(key)
    return Series(service, tuple(labels.items()))
