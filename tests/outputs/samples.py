"""Output records for tests."""

from tailwatch.digest import TDigest
from tailwatch.records import HEADLINE_QUANTILES

START_MS = 1_767_607_200_000  # 2026-01-05T10:00:00Z


def digest_record(values=(1.0, 2.0, 900.0), **changes):
    digest = TDigest(values, cuts=[500])
    return {
        "id": "first",
        "origin": "test",
        "service": "checkout",
        "labels": {"région": "eu"},
        "start": START_MS,
        "end": START_MS + 10_000,
        "late": False,
        "count": digest.count,
        "sum_ms": digest.sum,
        "min_ms": digest.min,
        "max_ms": digest.max,
        "quantiles": {str(q): digest.quantile(q) for q in HEADLINE_QUANTILES},
        "over": [{"threshold_ms": 500.0, "count": digest.count_above(500)[0]}],
        "digest": digest.to_bytes(),
    } | changes


DEAD_LETTER = {
    "topic": "latency-events",
    "partition": 2,
    "offset": 41,
    "timestamp": START_MS + 1,
    "reason": "unreadable",
    "detail": "neither Avro nor JSON",
    "key": None,
    "value": b"\xff\x1b[2J",
    "truncated": False,
}
