"""Many windows in one block, as a NumPy call costs about as much for an hour's rows as for one window's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.core.catalog import numbered, renumber
from tailwatch.core.windows.block import Block, EvidenceParts, gather_evidence, join_blocks
from tailwatch.digest import Digests, Shape
from tailwatch.digest.arrays import Ints
from tailwatch.native import compiled_steps


class WindowRun(NamedTuple):
    """Never empty. There may be gaps between its windows."""

    starts_ms: Ints  # of each row's window, ascending
    block: Block  # without evidence
    evidence: Mapping[int, EvidenceParts]  # by the start of each window that has some

    @classmethod
    def of(cls, windows: Sequence[tuple[int, Block]]) -> "WindowRun":
        """From different windows in time order, each with its start."""
        return cls(
            np.repeat([start_ms for start_ms, _ in windows], [len(block) for _, block in windows]),
            join_blocks([replace(block, evidence={}) for _, block in windows]),
            {start_ms: block.evidence for start_ms, block in windows if block.evidence},
        )

    def windows(self) -> Iterator[tuple[int, Block]]:
        """Each window's start and rows, with its evidence."""
        for start_ms, block in self._blocks(self.starts_ms):
            yield start_ms, replace(block, evidence=self.evidence.get(start_ms, {}))

    def split(self, groups: NDArray[Any]) -> Iterator[tuple[int, "WindowRun"]]:
        """Each group and its windows. `groups` has an entry a row, and ascends."""
        first, waiting = 0, sorted(self.evidence, reverse=True)
        for group, block in self._blocks(groups):
            starts_ms, evidence = self.starts_ms[first : first + len(block)], {}
            while waiting and waiting[-1] <= starts_ms.item(-1):
                start_ms = waiting.pop()
                evidence[start_ms] = self.evidence[start_ms]
            yield group, WindowRun(starts_ms, block, evidence)
            first += len(block)

    def _blocks(self, groups: NDArray[Any]) -> Iterator[tuple[int, Block]]:
        edges = np.flatnonzero(np.diff(groups)) + 1
        for first, end in pairwise([0, *edges.tolist(), len(groups)]):
            yield int(groups[first]), self.block.take(np.arange(first, end)) if len(edges) else self.block


def merge_runs(runs: Sequence[WindowRun], shape: Shape) -> WindowRun:
    """One row for each series in each window."""
    parts: dict[int, list[EvidenceParts]] = {}
    for run in runs:
        for start_ms, found in run.evidence.items():
            parts.setdefault(start_ms, []).append(found)
    evidence = {
        start_ms: gather_evidence(all_found) if all_found[1:] else all_found[0]
        for start_ms, all_found in parts.items()
    }
    whole = join_blocks([run.block for run in runs])
    starts_ms = np.concatenate([run.starts_ms for run in runs])
    series, (windows_ms, windows) = numbered(whole.series), np.unique(starts_ms, return_inverse=True)
    row_windows, _, targets = window_rows(windows, series.ids)
    if len(row_windows) == len(whole) and (np.diff(starts_ms) >= 0).all():
        return WindowRun(starts_ms, whole, evidence)
    # Only rows that share their series and window are merged. In input that is in order, these are few.
    sources = np.empty(len(row_windows), np.int64)
    sources[targets] = np.arange(len(whole))
    digests, digest_rows = whole.digests, sources.copy()
    if len(shared := np.flatnonzero(np.bincount(targets)[targets] > 1)):
        rows, places = np.unique(targets[shared], return_inverse=True)
        digest_rows[rows] = len(whole) + np.arange(len(rows))
        merged = Digests.merge([digests.take(shared)], [places], len(rows), shape, compiled_steps())
        digests = Digests.concatenate([digests, merged])
    block = Block(series.take(sources), digests.take(digest_rows), whole.first_offsets[sources])
    return WindowRun(windows_ms[row_windows], block, evidence)


def window_rows(windows: Ints, series: NDArray[Any]) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs of these numbers, in order and as two columns; and each entry's row among them."""
    width = int(series.max()) + 1
    pairs, rows = renumber(windows * width + series)
    return pairs // width, pairs % width, rows
