"""A status as Avro. It has up to hundreds of verdicts, which fastavro is slow to write."""

from tailwatch.formats.avro_schemas import load_schema
from tailwatch.model.alerts import StatusRecord, VerdictRecord
from tailwatch.outputs.avro_datums import END_OF_BLOCKS, double_datum, labels_datum, long_datum, text_datum

_NULL, _GIVEN = long_datum(0), long_datum(1)  # the branches of a union


def encode_status(status: StatusRecord) -> bytes:
    schema, verdicts = load_schema("status"), status["verdicts"]
    start = schema.header + text_datum(status["service"]) + long_datum(status["at"])
    items = [long_datum(len(verdicts)), *map(_verdict, verdicts)] if verdicts else []
    return b"".join([start, *items, schema.encode({**status, "verdicts": []})[len(start) :]])


def _verdict(verdict: VerdictRecord) -> bytes:
    firing, description = verdict["firing"], verdict["description"]
    return b"".join(
        (
            text_datum(verdict["objective"]),
            labels_datum(verdict["labels"]),
            double_datum(verdict["quantile"]),
            double_datum(verdict["threshold_ms"]),
            text_datum(verdict["state"]),
            b"".join([long_datum(len(firing)), *map(text_datum, firing)]) if firing else b"",
            END_OF_BLOCKS,
            long_datum(verdict["last_seen"]),
            long_datum(verdict["count"]),
            long_datum(verdict["slow_count"]),
            long_datum(verdict["min_samples"]),
            _double_or_null(verdict["budget_remaining"]),
            long_datum(verdict["failed_count"]),
            _double_or_null(verdict["budget_remaining_min"]),
            b"\1" if verdict["estimated"] else b"\0",
            _double_or_null(verdict["burn_rate"]),
            _double_or_null(verdict["target"]),
            _NULL if description is None else _GIVEN + text_datum(description),
            labels_datum(verdict["extra_labels"]),
        )
    )


def _double_or_null(number: float | None) -> bytes:
    return _NULL if number is None else _GIVEN + double_datum(number)
