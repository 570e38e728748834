"""What a digest is about: a service and the labels listed in `group_by`."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Self, TypeVar
from unicodedata import normalize

import orjson

OVERFLOW = "__overflow__"
ERROR = "__error__"
FAILED = (ERROR, "true")  # the label of failed requests
ROUTE = "route"
OTHER_ROUTES = "/**"  # the route of every path that has none of its own
CACHED_SERIES = 1 << 17

Labels = tuple[tuple[str, str], ...]  # sorted by name
Part = TypeVar("Part", str, Labels)


def nfc(text: str) -> str:
    """An accent can be one character or two. Names take the composed form, so that both are one name."""
    return normalize("NFC", text)


class Series(str):
    """As text it is its one stored spelling, `[service, labels]` in JSON.

    So a stored name finds its series in a dictionary without being parsed, and is written as it is.
    """

    __slots__ = ("labels", "service")
    service: str
    labels: Labels

    def __new__(cls, service: str, labels: Labels = ()) -> Self:
        spelling = orjson.dumps([service, dict(labels)]).decode()
        if not spelling.isascii():
            service, labels = nfc(service), tuple(sorted((nfc(name), nfc(value)) for name, value in labels))
            spelling = orjson.dumps([service, dict(labels)]).decode()
        series = super().__new__(cls, spelling)
        series.service, series.labels = service, labels
        return series

    def __getnewargs__(self) -> tuple[str, Labels]:  # type: ignore[override]
        return self.service, self.labels

    @classmethod
    def of(cls, service: str, labels: Mapping[str, str], group_by: Iterable[str]) -> "Series":
        """Keep the labels in `group_by`, and the mark of failure. An empty value is an absent label."""
        names = {*group_by, ERROR} if labels.get(ERROR) == FAILED[1] else group_by
        kept = tuple((name, labels[name]) for name in sorted(names) if labels.get(name))
        return _named(_shared(service), _shared(kept))

    @property
    def failed(self) -> bool:
        """Failed requests form a series of their own, beside that of the others with the same labels."""
        return FAILED in self.labels

    def without_error(self) -> "Series":
        """The name under which the two series of a pair are put together again."""
        return _named(self.service, tuple(pair for pair in self.labels if pair != FAILED))

    def without_labels(self) -> "Series":
        return _named(self.service, ())

    def overflow(self, kept: Labels = ()) -> "Series":
        """Where this series' data goes once the limit on series is reached. Failures stay failures."""
        labels = {**dict(kept), OVERFLOW: "true", **dict([FAILED] if self.failed else [])}
        return _named(self.service, tuple(sorted(labels.items())))


is_failed = attrgetter("failed")  # one function, so that a catalog works it out once for all who ask
_named = lru_cache(maxsize=CACHED_SERIES)(Series)


@lru_cache(maxsize=4096)
def _shared(part: Part) -> Part:
    """Series are mostly every service with every value of a label, so they need not each have a copy."""
    return part


def parse_series(text: str) -> Series:
    service, labels = orjson.loads(text)
    return _named(_shared(service), _shared(tuple(labels.items())))


def series_name(service: str, labels: Mapping[str, str]) -> str:
    """For people to read."""
    return " ".join([service, *map("=".join, labels.items())])
