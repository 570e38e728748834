"""What ingest sends to the agent: pieces of windows, then progress."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.core.windows.block import Block
from tailwatch.digest.arrays import Ints
from tailwatch.formats import stored
from tailwatch.model.errors import TailwatchError


class WindowPiece(NamedTuple):
    start_ms: int
    block: Block
    identities: Ints | None = None  # for uploads: one hash a row, equal for a repeat

    def take(self, rows: Ints) -> "WindowPiece":
        """Pieces are only on their way to a partial, so they may share memory."""
        identities = None if self.identities is None else self.identities[rows]
        return WindowPiece(self.start_ms, self.block.take(rows, may_share=True), identities)


class PartitionProgress(NamedTuple):
    """How one input partition stands."""

    topic: str
    partition: int
    progress_ms: int | None
    idle: bool  # holds no windows: caught up and silent, or skewed
    keeping_up: bool  # not working through a backlog


class Progress(NamedTuple):
    wall_ms: int
    partition_counts: dict[str, int]
    reports: Sequence[PartitionProgress]


class Partial(NamedTuple):
    pieces: Sequence[WindowPiece] = ()
    progress: Progress | None = None

    def to_bytes(self, layout: str) -> bytes:
        pieces = [
            {
                "start_ms": start_ms,
                "block": block.to_bytes(),
                "identities": None if identities is None else identities.astype("<i8").tobytes(),
            }
            for start_ms, block, identities in self.pieces
        ]
        progress = self.progress and self.progress._asdict() | {
            "reports": [report._asdict() for report in self.progress.reports]
        }
        return stored.store("partial", {"layout": layout, "pieces": pieces, "progress": progress})

    @classmethod
    def from_bytes(cls, data: bytes, layout: str) -> "Partial":
        record = stored.load("partial", data)
        require_layout(record["layout"], layout)
        pieces = [
            WindowPiece(
                piece["start_ms"],
                Block.from_bytes(piece["block"]),
                None if piece["identities"] is None else np.frombuffer(piece["identities"], "<i8"),
            )
            for piece in record["pieces"]
        ]
        if progress := record["progress"]:
            progress = Progress(
                **progress | {"reports": [PartitionProgress(**report) for report in progress["reports"]]}
            )
        return cls(pieces, progress)


def layout_of(settings: Settings, partition_count: int) -> str:
    """The settings that stored data depends on. Partials, state and input offsets all carry this text."""
    rollup = settings.rollup if settings.topics.rollups else "none"
    return f"window {settings.window}, rollup {rollup}, {partition_count} partitions"


def require_layout(stored_layout: str, layout: str) -> None:
    if stored_layout != layout:
        raise TailwatchError(
            f"this prefix holds state for {stored_layout}, but this worker has {layout}; restore those "
            "settings, or start the new ones under a new --prefix (with --start TIME to skip old input), "
            "move your consumers over, then stop the old workers"
        )
