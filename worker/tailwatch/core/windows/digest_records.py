"""The output records of a closed span."""

from collections.abc import Iterator
from hashlib import blake2b

import numpy as np

from tailwatch.core.windows.tier import Closed
from tailwatch.model.records import HEADLINE_QUANTILES, CountOver, DigestRecord

_QUANTILE_NAMES = tuple(map(str, HEADLINE_QUANTILES))


def digest_records(closed: Closed, origin: str) -> Iterator[DigestRecord]:
    kind, start_ms, end_ms, late, block = closed
    digests = block.digests
    columns = (block.first_offsets, digests.count, digests.sum, digests.min, digests.max)
    rows = zip(
        block.series,
        digests.row_bytes(),
        _counts_over_cuts(closed),
        digests.quantiles(HEADLINE_QUANTILES).tolist(),
        *(column.tolist() for column in columns),
        strict=True,
    )
    for series, digest, over, quantiles, first_offset, count, sum_ms, min_ms, max_ms in rows:
        identity = f"{origin} {kind} {start_ms} {end_ms} {first_offset} {series}"
        yield {
            "id": blake2b(identity.encode(), digest_size=16).hexdigest(),
            "origin": origin,
            "service": series.service,
            "labels": dict(series.labels),
            "start": start_ms,
            "end": end_ms,
            "late": late,
            "count": count,
            "sum_ms": sum_ms,
            "min_ms": min_ms,
            "max_ms": max_ms,
            "quantiles": dict(zip(_QUANTILE_NAMES, quantiles, strict=True)),
            "over": over,
            "digest": digest,
        }


def _counts_over_cuts(closed: Closed) -> list[list[CountOver]]:
    """Counts each row's first cut in one call, then each row's second, and so on."""
    digests = closed.block.digests
    cuts = list(digests.cuts)
    over: list[list[CountOver]] = [[] for _ in cuts]
    for nth in range(max(map(len, cuts))):
        counts, _ = digests.count_above(np.array([own[nth] if nth < len(own) else 0.0 for own in cuts]))
        for own, listed, count in zip(cuts, over, counts.tolist(), strict=True):
            if nth < len(own):
                listed.append({"threshold_ms": own[nth], "count": count})
    return over
