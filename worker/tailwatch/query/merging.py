"""Any number of stored digests into one for each step of time, a bounded number at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailwatch.digest import Digests
from tailwatch.digest.columns import shape_of
from tailwatch.digest.shape import MAX_GRID_BITS
from tailwatch.query.archive import Stored

_CHUNK_BYTES = 2 << 20


class Merger:
    """The same records in the same order give the same bytes."""

    def __init__(self, step_ms: int | None = None) -> None:
        self.damaged = 0
        self.spans: dict[int, tuple[int, int]] = {}  # for each step with data, what its records cover
        self._step_ms = step_ms
        self._waiting: list[Stored] = []
        self._waiting_bytes = 0
        self._parts: list[Digests] = []
        self._part_steps: list[int] = []

    def add(self, record: Stored) -> None:
        self._waiting.append(record)
        self._waiting_bytes += len(record.digest)
        if self._waiting_bytes >= _CHUNK_BYTES:
            self._merge_waiting()

    def finish(self) -> Digests:
        """A row for each of `spans`, in order of time."""
        self._merge_waiting()
        return merge_by(Digests.concatenate(self._parts), self._part_steps)

    def _merge_waiting(self) -> None:
        digests, faults = Digests.from_row_bytes([record.digest for record in self._waiting])
        self.damaged += len(faults)
        steps = []
        for index, record in enumerate(self._waiting):
            if index not in faults:
                steps.append(step := record.start // self._step_ms if self._step_ms else 0)
                start, end = self.spans.get(step, (record.start, record.end))
                self.spans[step] = (min(start, record.start), max(end, record.end))
        if steps:
            self._parts.append(merge_by(digests, steps))
            self._part_steps += sorted(set(steps))
        self._waiting, self._waiting_bytes = [], 0


def merge_by(digests: Digests, keys: Sequence[int]) -> Digests:
    """A row for each distinct key, ascending, at the digests' own resolution."""
    distinct, targets = np.unique(keys, return_inverse=True)
    if len(distinct) == len(keys):
        return digests.take(targets.argsort())
    finest = shape_of(digests.heads[digests.heads["compression"].argmax()])
    shape = replace(finest, cells_per_octave=1 << MAX_GRID_BITS)
    return Digests.merge([digests], [targets], len(distinct), shape)
