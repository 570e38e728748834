"""Writes a span's digest records as Avro, a column at a time: fastavro takes ten times as long.

Tests hold these bytes equal to what the `avro` package writes from the schema.
"""

import struct
from functools import lru_cache
from itertools import repeat

import numpy as np

from tailwatch.core.windows.digest_records import ID_CHARACTERS, QUANTILE_NAMES, DigestTable
from tailwatch.digest import Cuts
from tailwatch.model.series import Series
from tailwatch.outputs.avro_datums import END_OF_BLOCKS, labels_datum, long_datum, text_datum


def encode_digests(header: bytes, table: DigestTable) -> list[bytes]:
    _, start_ms, end_ms, late, block = table.closed
    digests = block.digests.row_bytes()
    columns = (
        repeat(header + long_datum(ID_CHARACTERS)),
        map(str.encode, table.ids),
        repeat(text_datum(table.origin)),
        table.series.facts(_service_and_labels, object).tolist(),
        repeat(long_datum(start_ms) + long_datum(end_ms) + bytes([late])),
        map(long_datum, block.digests.count.tolist()),
        _figures(table),
        map(_over, block.digests.cuts, table.counts_over_cuts),
        map(long_datum, map(len, digests)),
        digests,
    )
    return list(map(b"".join, zip(*columns, strict=False)))


def _service_and_labels(series: Series) -> bytes:
    return text_datum(series.service) + labels_datum(dict(series.labels))


def _figures(table: DigestTable) -> list[bytes]:
    """From `sum_ms` to the end of `quantiles`, which has the same length and layout in every record."""
    digests = table.closed.block.digests
    names = list(map(text_datum, QUANTILE_NAMES))
    before = [b"", b"", b"", long_datum(len(names)) + names[0], *names[1:]]
    layout = b"".join(text + bytes(8) for text in before) + END_OF_BLOCKS
    rows = np.tile(np.frombuffer(layout, np.uint8), (len(digests), 1))
    end = 0
    for text, values in zip(before, (digests.sum, digests.min, digests.max, *table.quantiles.T), strict=True):
        end += len(text) + 8
        rows[:, end - 8 : end].view("<f8")[:, 0] = values
    figures: list[bytes] = rows.view(f"V{len(layout)}").ravel().tolist()
    return figures


@lru_cache(maxsize=4096)
def _over(cuts: Cuts, counts: tuple[int, ...]) -> bytes:
    items = [struct.pack("<d", cut) + long_datum(count) for cut, count in zip(cuts, counts, strict=False)]
    return b"".join([long_datum(len(items)), *items, END_OF_BLOCKS]) if items else END_OF_BLOCKS
