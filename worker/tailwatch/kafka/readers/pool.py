"""Memory that is used again, because faulting in fresh pages costs more than filling them."""

import mmap
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray


class BufferPool:
    """Lends blocks of one size. A block comes back only when the last view of it is gone."""

    def __init__(self, block_bytes: int, spare_blocks: int = 3) -> None:
        self._block_bytes = block_bytes
        self._spare: deque[memoryview] = deque(maxlen=spare_blocks)

    def take(self, size: int) -> NDArray[np.uint8]:
        if not self._block_bytes // 64 <= size <= self._block_bytes:
            return np.empty(size, np.uint8)
        block = self._spare.pop() if self._spare else self._new_block()
        # Views name the last array in their chain as their base, and the memoryview ends the chain here.
        loan = np.frombuffer(block, np.uint8, size)
        weakref.finalize(loan, self._spare.append, block)
        return loan

    def _new_block(self) -> memoryview:
        """Outside the heap, so that pages never filled take no memory and blocks leave no holes there."""
        return memoryview(mmap.mmap(-1, self._block_bytes, mmap.MAP_PRIVATE))
