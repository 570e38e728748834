"""All that has arrived for one window or roll-up.

Blocks are stacked as they come, and merged only once the newer ones outweigh the oldest. So a commit
writes what is new, not the whole hour again, and a value passes through few merges.
"""

from collections.abc import Iterator, Set
from itertools import takewhile

import numpy as np

from tailwatch.core.windows.block import Block, join_blocks, merge_blocks
from tailwatch.digest import Shape
from tailwatch.model.series import Series

_MOST_LAYERS = 32
# Merging many series is dear, so the newer blocks may take this much for each, up to a limit.
_ROOM_BYTES_A_SERIES, _MOST_ROOM_BYTES = 8 << 10, 16 << 20


class Layer:
    """A block that, once stored, is held as those bytes alone."""

    def __init__(self, number: int, block: Block, data: bytes | None = None) -> None:
        self.number = number
        self.series = block.series
        self.nbytes = block.digests.nbytes
        self._content: Block | bytes = data or block

    @property
    def stored(self) -> bool:
        return isinstance(self._content, bytes)

    def block(self) -> Block:
        return Block.from_bytes(self._content) if isinstance(self._content, bytes) else self._content

    def to_bytes(self) -> bytes:
        if isinstance(self._content, Block):
            self._content = self._content.to_bytes()
        return self._content


class WindowState:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._layers: list[Layer] = []

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._layers)

    def restore(self, number: int, data: bytes) -> None:
        """Call in order of number."""
        self._layers.append(Layer(number, Block.from_bytes(data), data))

    def add(self, block: Block) -> None:
        layers = self._layers
        layers.append(Layer(layers[-1].number + 1 if layers else 0, block))
        oldest_bytes, newer_bytes = layers[0].nbytes, sum(layer.nbytes for layer in layers[1:])
        room_bytes = max(oldest_bytes, min(_ROOM_BYTES_A_SERIES * len(layers[0].series), _MOST_ROOM_BYTES))
        if len(layers) > _MOST_LAYERS or newer_bytes > room_bytes:
            self._merge_from(0 if newer_bytes > oldest_bytes else 1)

    def snapshot(self) -> dict[int, bytes]:
        """By number. What is new becomes one layer, as recovery pays for every key."""
        fresh = list(takewhile(lambda layer: not layer.stored, reversed(self._layers)))[::-1]
        if len(fresh) > 1:
            self._layers[-len(fresh) :] = [
                Layer(fresh[-1].number, join_blocks([one.block() for one in fresh]))
            ]
        return {layer.number: layer.to_bytes() for layer in self._layers}

    def merged(self, first: int = 0) -> Block:
        return merge_blocks([layer.block() for layer in self._layers[first:]], self._shape)

    def blocks(self) -> Iterator[Block]:
        return (layer.block() for layer in self._layers)

    def peek(self, series: Set[Series]) -> Block | None:
        found = []
        for layer in self._layers:
            if len(rows := np.flatnonzero(list(map(series.__contains__, layer.series)))):
                found.append(layer.block().take(rows))
        return merge_blocks(found, self._shape) if found else None

    def _merge_from(self, first: int) -> None:
        self._layers[first:] = [Layer(self._layers[-1].number, self.merged(first))]
