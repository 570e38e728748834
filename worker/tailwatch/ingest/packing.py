"""Route pieces to the agent's partitions, in records that Kafka's default size limit takes."""

from collections.abc import Iterable, Iterator

import numpy as np

from tailwatch.core.catalog import numbered
from tailwatch.core.windows.partial import Partial, Progress, WindowPiece
from tailwatch.kafka.partitioning import partition_of_series
from tailwatch.model.series import Series

# Few large records cost less than many small ones. This leaves room for the progress, and no row is larger.
_MOST_BYTES = 750_000
_ROW_OVERHEAD_BYTES = 32
_PIECE_OVERHEAD_BYTES = 128


def pack(
    pieces: Iterable[WindowPiece], progress: Progress | None, partition_count: int
) -> Iterator[tuple[int, Partial]]:
    """Every partition gets the progress, after its data."""
    waiting: list[list[WindowPiece]] = [[] for _ in range(partition_count)]
    waiting_bytes = [0] * partition_count
    for piece in pieces:
        for partition, part, nbytes in _split(piece, partition_count):
            if waiting[partition] and waiting_bytes[partition] + nbytes > _MOST_BYTES:
                yield partition, Partial(waiting[partition])
                waiting[partition], waiting_bytes[partition] = [], 0
            waiting[partition].append(part)
            waiting_bytes[partition] += nbytes
    for partition, rest in enumerate(waiting):
        if rest or progress:
            yield partition, Partial(rest, progress)


def _split(piece: WindowPiece, partition_count: int) -> Iterator[tuple[int, WindowPiece, int]]:
    block = piece.block
    series = numbered(block.series)
    partitions = series.facts(partition_of_series, np.int32, partition_count)
    name_bytes = series.facts(_name_bytes, np.int32)
    row_bytes = block.digests.row_nbytes + name_bytes + _ROW_OVERHEAD_BYTES
    for row in series.rows_of(block.evidence).tolist():
        row_bytes[row] += name_bytes[row] + sum(map(len, block.evidence[series[row]]))
    for partition in np.flatnonzero(np.bincount(partitions)).tolist():
        rows = np.flatnonzero(partitions == partition)
        # A chunk's first row can reach back into the step before.
        chunks = np.cumsum(row_bytes[rows]) // max(_MOST_BYTES - row_bytes.max(), 1)
        for chunk in np.split(rows, np.flatnonzero(np.diff(chunks)) + 1):
            yield partition, piece.take(chunk), int(row_bytes[chunk].sum()) + _PIECE_OVERHEAD_BYTES


def _name_bytes(series: Series) -> int:
    return len(series.encode())
