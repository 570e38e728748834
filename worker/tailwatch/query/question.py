"""What a query asks, from the text that a flag or a URL holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, DecimalException
from typing import Self

from tailwatch.config.units import parse_latency_ms, parse_span
from tailwatch.model.errors import TailwatchError
from tailwatch.model.records import HEADLINE_QUANTILES
from tailwatch.model.times import format_time, parse_time_ms

MAX_VALUES = 100
_YEAR_3000_MS = 32_503_680_000_000


class BadQuestion(TailwatchError):
    """The question is malformed."""


@dataclass(frozen=True)
class Question:
    service: str
    from_ms: int
    to_ms: int
    labels: dict[str, str] = field(default_factory=dict)
    quantiles: tuple[float, ...] = HEADLINE_QUANTILES
    thresholds_ms: tuple[float, ...] = ()

    @classmethod
    def parse(
        cls,
        service: str,
        start: str,
        end: str,
        now_ms: int,
        labels: Sequence[str] = (),
        quantiles: Sequence[str] = (),
        thresholds: Sequence[str] = (),
    ) -> Self:
        if not service:
            raise BadQuestion("name a service")
        from_ms, to_ms = _moment("from", start, now_ms), _moment("to", end, now_ms)
        if from_ms >= to_ms:
            raise BadQuestion(f"from ({format_time(from_ms)}) must be before to ({format_time(to_ms)})")
        return cls(
            service,
            from_ms,
            to_ms,
            _labels(labels),
            tuple(sorted(set(map(_quantile, _listed("quantiles", quantiles))))) or HEADLINE_QUANTILES,
            tuple(sorted(set(map(_threshold, _listed("thresholds", thresholds))))),
        )


def _moment(name: str, text: str, now_ms: int) -> int:
    ago = text.strip().lower().removeprefix("now").removeprefix("-").removesuffix(" ago")
    try:
        moment = now_ms - parse_span(ago or "0s").ms
    except (ValueError, DecimalException):
        try:
            moment = parse_time_ms(text.strip().upper())
        except (ValueError, OverflowError):
            raise BadQuestion(
                f"{name}: {text!r} is not a time such as 2026-01-05T10:00:00Z, 1h (ago) or now"
            ) from None
    if not 0 <= moment <= _YEAR_3000_MS:
        raise BadQuestion(f"{name}: {text!r} is not between the years 1970 and 3000")
    return moment


def _listed(what: str, texts: Iterable[str]) -> list[str]:
    items = [item.strip() for text in texts for item in text.split(",") if item.strip()]
    if len(items) > MAX_VALUES:
        raise BadQuestion(f"a query takes at most {MAX_VALUES} {what}, not {len(items)}")
    return items


def _quantile(text: str) -> float:
    try:
        q = Decimal(text[1:]) / 100 if text[0] in "pP" else Decimal(text)
        if 0 <= q <= 1:
            return abs(float(q))
    except DecimalException:
        pass
    raise BadQuestion(f"quantile: {text!r} is not from 0 to 1, or a percentile such as p99.9")


def _threshold(text: str) -> float:
    try:
        return parse_latency_ms(text)
    except ValueError as error:
        raise BadQuestion(f"over: {error}") from None


def _labels(texts: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (name and equals):
            raise BadQuestion(f"label: {text!r} is not NAME=VALUE")
        if labels.setdefault(name, value) != value:
            raise BadQuestion(f"label: {name!r} is given two values, and no series has both")
    return labels
