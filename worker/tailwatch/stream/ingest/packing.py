"""Route pieces to the agent's partitions, in records that Kafka's default size limit takes."""

from collections.abc import Iterable, Iterator

import numpy as np

from tailwatch.series import series_key
from tailwatch.stream.routing import partition_of
from tailwatch.windows.partial import Partial, Piece, Progress

# A record holds at most this, plus one row, and no digest is over 400 KB.
_TARGET_BYTES = 450_000
_ROW_OVERHEAD_BYTES = 32
_PIECE_OVERHEAD_BYTES = 128


def pack(pieces: Iterable[Piece], progress: Progress, partition_count: int) -> Iterator[tuple[int, Partial]]:
    """Every partition gets the progress, after its data."""
    waiting: list[list[Piece]] = [[] for _ in range(partition_count)]
    waiting_bytes = [0] * partition_count
    for piece in pieces:
        for partition, part, nbytes in _split(piece, partition_count):
            if waiting[partition] and waiting_bytes[partition] + nbytes > _TARGET_BYTES:
                yield partition, Partial(waiting[partition])
                waiting[partition], waiting_bytes[partition] = [], 0
            waiting[partition].append(part)
            waiting_bytes[partition] += nbytes
    for partition, rest in enumerate(waiting):
        yield partition, Partial(rest, progress)


def _split(piece: Piece, partition_count: int) -> Iterator[tuple[int, Piece, int]]:
    block = piece.block
    partitions = np.array([partition_of(one.service, partition_count) for one in block.series])
    row_bytes = (
        block.digests.row_nbytes
        + _ROW_OVERHEAD_BYTES
        + [len(series_key(one).encode()) for one in block.series]
    )
    if block.evidence:
        extra = {
            one: len(series_key(one).encode()) + sum(map(len, parts)) for one, parts in block.evidence.items()
        }
        row_bytes += [extra.get(one, 0) for one in block.series]
    for partition in np.unique(partitions).tolist():
        rows = np.flatnonzero(partitions == partition)
        chunks = np.cumsum(row_bytes[rows]) // _TARGET_BYTES
        for chunk in np.split(rows, np.flatnonzero(np.diff(chunks)) + 1):
            yield partition, piece.take(chunk), int(row_bytes[chunk].sum()) + _PIECE_OVERHEAD_BYTES
