"""The output records of a closed interval."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple, cast

import numpy as np

from tailwatch.core.catalog import NumberedSeries, numbered
from tailwatch.core.windows.tier import ClosedInterval
from tailwatch.digest import Digests
from tailwatch.model.records import HEADLINE_QUANTILES, DigestRecord, Document
from tailwatch.model.series import Series

QUANTILE_NAMES = tuple(map(str, HEADLINE_QUANTILES))
ID_CHARACTERS = 32
# Records are made this many at a time, so that a large window's are never all in memory.
_TABLE_ROWS = 8192


class DigestTable(NamedTuple):
    """Some records of an interval, in columns."""

    closed: ClosedInterval
    origin: str
    ids: list[str]
    series: NumberedSeries

    def records(self) -> Iterator[DigestRecord]:
        _, start_ms, end_ms, late, block = self.closed
        rows = zip(
            self.ids, self.series, digest_figures(block.digests), block.digests.row_bytes(), strict=True
        )
        for record_id, series, figures, digest in rows:
            names = {"service": series.service, "labels": dict(series.labels)}
            times = {"start": start_ms, "end": end_ms, "late": late}
            record = {"id": record_id, "origin": self.origin, **names, **times, **figures, "digest": digest}
            yield cast(DigestRecord, record)


def digest_tables(closed: ClosedInterval, origin: str) -> Iterator[DigestTable]:
    interval = f"{origin} {closed.kind} {closed.start_ms} {closed.end_ms}"
    whole = replace(closed.block, evidence={})
    for first in range(0, len(whole), _TABLE_ROWS):
        block = whole.take(np.arange(first, min(first + _TABLE_ROWS, len(whole))), may_share=True)
        ids = _record_ids(interval, block.first_offsets.tolist(), series := numbered(block.series))
        yield DigestTable(closed._replace(block=block), origin, ids, series)


def digest_records(closed: ClosedInterval, origin: str) -> Iterator[DigestRecord]:
    return (record for table in digest_tables(closed, origin) for record in table.records())


def _record_ids(interval: str, first_offsets: list[int], series: Iterable[Series]) -> list[str]:
    # Copying a hash that has begun takes half as long as starting one.
    begun = {
        at: blake2b(f"{interval} {at} ".encode(), digest_size=ID_CHARACTERS // 2) for at in set(first_offsets)
    }
    ids = []
    for offset, name in zip(first_offsets, map(str.encode, series), strict=True):
        (hashed := begun[offset].copy()).update(name)
        ids.append(hashed.hexdigest())
    return ids


def digest_figures(digests: Digests) -> Iterator[Document]:
    """The fields of each row's record that its digest decides, from `count` to `over`."""
    counts_over = iter(digests.counts_over_cuts().tolist())
    columns = digests.count, digests.sum, digests.min, digests.max, digests.quantiles(HEADLINE_QUANTILES)
    for cuts, *figures, quantiles in zip(digests.cuts, *(column.tolist() for column in columns), strict=True):
        yield {
            **dict(zip(("count", "sum_ms", "min_ms", "max_ms"), figures, strict=True)),
            "quantiles": dict(zip(QUANTILE_NAMES, quantiles, strict=True)),
            "over": [{"threshold_ms": cut, "count": next(counts_over)} for cut in cuts],
        }
