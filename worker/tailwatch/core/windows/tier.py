"""Tumbling spans of one length: the windows, or the roll-ups."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from tailwatch.core.windows.block import Block
from tailwatch.core.windows.window_state import WindowState
from tailwatch.digest import Shape
from tailwatch.model import stored
from tailwatch.model.series import Series

TierKind = Literal["window", "rollup"]


class Closed(NamedTuple):
    kind: TierKind
    start_ms: int
    end_ms: int
    late: bool
    block: Block


class Tier:
    """A span that ends after `closed_until_ms` is open. Any other holds late data."""

    def __init__(self, kind: TierKind, length_ms: int, shape: Shape, blobs: Mapping[str, bytes]) -> None:
        self._kind = kind
        self._length_ms = length_ms
        self._states: dict[int, WindowState] = defaultdict(lambda: WindowState(shape))
        state = stored.load("tier", blobs[kind]) if kind in blobs else {}
        self.closed_until_ms: int = state.get("closed_until_ms", 0)
        self._late_since_ms: int | None = state.get("late_since_ms")
        layers = [name.split("/")[1:] for name in blobs if name.startswith(f"{kind}/")]
        for start_ms, number in sorted((int(start), int(number)) for start, number in layers):
            self._states[start_ms].restore(number, blobs[f"{kind}/{start_ms}/{number}"])

    def is_closed(self, time_ms: int) -> bool:
        return time_ms < self.closed_until_ms

    def add(self, time_ms: int, block: Block, running_ms: int) -> None:
        self._states[time_ms - time_ms % self._length_ms].add(block)
        if self.is_closed(time_ms) and self._late_since_ms is None:
            self._late_since_ms = running_ms

    def close(self, until_ms: int) -> list[Closed]:
        """Close every span that ends by then, in order."""
        until_ms -= until_ms % self._length_ms
        if until_ms <= self.closed_until_ms:
            return []
        starts = [start for start in self._states if self.closed_until_ms <= start < until_ms]
        self.closed_until_ms = until_ms
        return self._remove(starts, late=False)

    def last_end_by(self, time_ms: int) -> int:
        """The end of the last span that holds data and ends by then, or 0."""
        ends = (start + self._length_ms for start in self._states)
        return max((end for end in ends if end <= time_ms), default=0)

    def supplements(self, waiting_since_ms: int) -> list[Closed]:
        """All late data, if some of it has waited since that running time."""
        if self._late_since_ms is None or self._late_since_ms > waiting_since_ms:
            return []
        self._late_since_ms = None
        return self._remove([start for start in self._states if self.is_closed(start)], late=True)

    def open_blocks(self) -> Iterator[tuple[int, Block]]:
        """What the open spans hold, unmerged and oldest first, each with its span's start. Decodes it all."""
        for start_ms in sorted(self._states):
            if not self.is_closed(start_ms):
                yield from ((start_ms, block) for block in self._states[start_ms].blocks())

    def peek(self, start_ms: int, series: Collection[Series]) -> Block | None:
        """What an open span holds so far of these series, merged, with their evidence. Changes nothing."""
        return self._states[start_ms].peek(set(series)) if start_ms in self._states else None

    def series(self) -> Iterator[Series]:
        return (one for window in self._states.values() for layer in window for one in layer.series)

    def snapshot(self) -> dict[str, bytes]:
        state = {"closed_until_ms": self.closed_until_ms, "late_since_ms": self._late_since_ms}
        blobs: dict[str, bytes] = {self._kind: stored.store("tier", state)}
        for start_ms, window in self._states.items():
            blobs.update(
                (f"{self._kind}/{start_ms}/{number}", data) for number, data in window.snapshot().items()
            )
        return blobs

    def _remove(self, starts: list[int], late: bool) -> list[Closed]:
        return [
            Closed(self._kind, start, start + self._length_ms, late, self._states.pop(start).merged())
            for start in sorted(starts)
        ]
