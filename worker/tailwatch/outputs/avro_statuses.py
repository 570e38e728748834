"""A status as Avro. It has up to hundreds of verdicts, which fastavro is slow to write."""

from functools import lru_cache
from operator import itemgetter
from typing import Any

from tailwatch.formats.avro_schemas import load_schema
from tailwatch.model.alerts import StatusRecord, VerdictRecord
from tailwatch.outputs.avro_datums import double_datum, labels_datum, long_datum, text_datum, texts_datum

_NULL, _GIVEN = long_datum(0), long_datum(1)  # the branches of a union
_budget_fields = itemgetter(
    *("slow_count", "min_samples", "budget_remaining", "failed_count", "budget_remaining_min"),
    *("estimated", "burn_rate", "target", "description"),
)


def encode_status(status: StatusRecord) -> bytes:
    schema, verdicts = load_schema("status"), status["verdicts"]
    start = schema.header + text_datum(status["service"]) + long_datum(status["at"])
    items = [long_datum(len(verdicts)), *map(_verdict, verdicts)] if verdicts else []
    return b"".join([start, *items, schema.encode({**status, "verdicts": []})[len(start) :]])


def _verdict(verdict: VerdictRecord) -> bytes:
    """Series that are well differ in little but their labels and counts, so the rest is remembered."""
    return b"".join(
        (
            text_datum(verdict["objective"]),
            labels_datum(tuple(verdict["labels"].items())),
            _standing(verdict["quantile"], verdict["threshold_ms"], verdict["state"], *verdict["firing"]),
            long_datum(verdict["last_seen"]),
            long_datum(verdict["count"]),
            _budget(_budget_fields(verdict)),
            labels_datum(tuple(verdict["extra_labels"].items())),
        )
    )


@lru_cache(maxsize=256)
def _standing(quantile: float, threshold_ms: float, state: str, *firing: str) -> bytes:
    return (
        double_datum(quantile)
        + double_datum(threshold_ms)
        + text_datum(state)
        + texts_datum(len(firing), firing)
    )


@lru_cache(maxsize=256)
def _budget(fields: tuple[Any, ...]) -> bytes:
    slow_count, min_samples, remaining, failed_count, least, estimated, burn_rate, target, description = (
        fields
    )
    return b"".join(
        (
            long_datum(slow_count),
            long_datum(min_samples),
            _double_or_null(remaining),
            long_datum(failed_count),
            _double_or_null(least),
            b"\1" if estimated else b"\0",
            _double_or_null(burn_rate),
            _double_or_null(target),
            _NULL if description is None else _GIVEN + text_datum(description),
        )
    )


def _double_or_null(number: float | None) -> bytes:
    return _NULL if number is None else _GIVEN + double_datum(number)
