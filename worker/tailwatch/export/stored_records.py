"""A topic's digest records from the copy of history, where the last one with each id has won."""

from collections.abc import Iterator
from typing import Any

from tailwatch.core.windows.digest_records import digest_figures
from tailwatch.history.archive import Archive
from tailwatch.history.chosen_records import Records
from tailwatch.history.parquet_rows import RowKind
from tailwatch.history.stored_digests import StoredDigest, open_digests

_WITHDRAWN = {"count": 0, "sum_ms": 0.0, "min_ms": None, "max_ms": None, "digest": None}


def stored_records(
    archive: Archive, topic: str, services: tuple[str, ...], from_ms: int, to_ms: int, faults: list[str]
) -> Iterator[dict[str, Any]]:
    """Those that start in the range. A withdrawn one has no digest. Adds to `faults` what cannot be read."""

    def in_range(records: Records) -> Records:
        every_kind = records.of_kinds(RowKind.RECORD, RowKind.WITHDRAWN, RowKind.FAULTY).within(
            from_ms, to_ms
        )
        return every_kind.where(f"start >= {from_ms:d} OR kind = {RowKind.FAULTY:d}")

    for batch in archive.scan(topic, services, from_ms, in_range):
        sound, digests, damaged = open_digests([record for record in batch if record.digest is not None])
        faults += (_fault(topic, record) for record in damaged)
        yield from (_names(record) | _WITHDRAWN for record in batch if record.digest is None)
        if not sound:
            continue
        for record, figures in zip(sound, digest_figures(digests), strict=True):
            yield {**_names(record), **figures, "digest": record.digest}


def _fault(topic: str, record: StoredDigest) -> str:
    """A record that could not be decoded has the reason in place of its id."""
    return (
        f"{topic}[{record.partition}]@{record.offset}: its digest is damaged" if record.start else record.id
    )


def _names(record: StoredDigest) -> dict[str, Any]:
    series = {"service": record.series.service, "labels": dict(record.series.labels)}
    return series | {"id": record.id, "start": record.start, "end": record.end, "late": record.late}
