"""What a digest is about: a service and the labels listed in `group_by`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Self

import orjson

OVERFLOW = "__overflow__"
ERROR = "__error__"
FAILED = (ERROR, "true")  # the label of failed requests
CACHED_SERIES = 1 << 17

Labels = tuple[tuple[str, str], ...]  # sorted by name


class Series(str):
    """As text it is its one stored spelling, `[service, labels]` in JSON.

    So a stored name finds its series in a dictionary without being parsed, and is written as it is.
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
        """Keep the labels in `group_by`, and the mark of failure. An empty value is an absent label."""
        names = {*group_by, ERROR} if labels.get(ERROR) == FAILED[1] else group_by
        return _named(service, tuple((name, labels[name]) for name in sorted(names) if labels.get(name)))

    @property
    def failed(self) -> bool:
        """Failed requests form a series of their own, beside that of the others with the same labels."""
        return FAILED in self.labels

    def without_error(self) -> "Series":
        """The name under which the two series of a pair are put together again."""
        return _named(self.service, tuple(pair for pair in self.labels if pair != FAILED))

    def overflow(self, kept: Labels = ()) -> "Series":
        """Where this series' data goes once the limit on series is reached. Failures stay failures."""
        labels = {**dict(kept), OVERFLOW: "true", **dict([FAILED] if self.failed else [])}
        return _named(self.service, tuple(sorted(labels.items())))


_named = lru_cache(maxsize=CACHED_SERIES)(Series)


def parse_series(text: str) -> Series:
    service, labels = orjson.loads(text)
    return _named(service, tuple(labels.items()))


def series_name(service: str, labels: Mapping[str, str]) -> str:
    """For people to read."""
    return " ".join([service, *map("=".join, labels.items())])
