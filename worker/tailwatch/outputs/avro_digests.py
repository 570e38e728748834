"""An interval's digest records as Avro."""

from itertools import starmap

import numpy as np

from tailwatch.core.windows.digest_records import ID_CHARACTERS, QUANTILE_NAMES, DigestTable
from tailwatch.digest import Digests, row_format
from tailwatch.digest.arrays import offsets_of
from tailwatch.digest.memory_layout import cut_values
from tailwatch.model.records import HEADLINE_QUANTILES
from tailwatch.model.series import Series
from tailwatch.outputs.avro_datums import END_OF_BLOCKS, labels_datum, long_datum, text_datum
from tailwatch.outputs.avro_rows import (
    Column,
    centroids,
    fixed,
    joined,
    listed,
    longs,
    packed,
    rows_of,
    total_lengths,
)


def encode_digests(header: bytes, table: DigestTable) -> list[bytes]:
    _, start_ms, end_ms, late, block = table.closed
    digests = block.digests
    estimates = map(fixed, digests.quantiles(HEADLINE_QUANTILES).T)
    quantiles = zip(map(text_datum, QUANTILE_NAMES), estimates, strict=True)
    heads, samples = row_format.head_sections(digests), row_format.sample_sections(digests)
    sections = [*starmap(packed, heads), centroids(digests), *starmap(packed, samples)]
    return rows_of(
        len(block),
        header + long_datum(ID_CHARACTERS),
        Column("".join(table.ids).encode(), ID_CHARACTERS * np.arange(len(block)), ID_CHARACTERS),
        text_datum(table.origin),
        listed(table.series.facts(_service_and_labels, object).tolist()),
        long_datum(start_ms) + long_datum(end_ms) + bytes([late]),
        longs(digests.count),
        *map(fixed, (digests.sum, digests.min, digests.max)),
        long_datum(len(QUANTILE_NAMES)),
        *(part for entry in quantiles for part in entry),
        END_OF_BLOCKS,
        *_over(digests),
        longs(total_lengths(sections)),
        *sections,
    )


def _service_and_labels(series: Series) -> bytes:
    return text_datum(series.service) + labels_datum(series.labels)


def _over(digests: Digests) -> list[Column]:
    cuts, sizes = cut_values(digests.cuts), digests.heads["cut_count"]
    items, offsets = joined(len(cuts), fixed(cuts), longs(digests.counts_over_cuts()))
    # A list with no items ends at its size, which is 0 too.
    end = Column(END_OF_BLOCKS, 0, np.minimum(sizes, 1))
    return [longs(sizes), packed(items, offsets[offsets_of(sizes)]), end]
