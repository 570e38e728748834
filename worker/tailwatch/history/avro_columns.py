"""Reads many Avro records of one schema a field at a time, which is ten times as fast as one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tailwatch.digest.arrays import Bools, Ints, offsets_of

_MOST_LONG_BYTES = 9


def binary_array(items: NDArray[Any], offsets: Ints) -> pa.Array:
    """Each value is the bytes of the items from one offset to the next."""
    buffers = (offsets * items.itemsize).astype(np.int32), items.view(np.uint8)
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, [None, *map(pa.py_buffer, buffers)])


class AvroColumns:
    """Each method reads the next field of every record. Raises ValueError where one does not fit."""

    def __init__(self, values: Sequence[bytes]) -> None:
        self._data = np.frombuffer(b"".join(values), np.uint8)
        edges = offsets_of(np.fromiter(map(len, values), np.int64, len(values)))
        self.at, self._ends = edges[:-1], edges[1:]
        self._is_read = np.ones(len(values), bool)  # inside a list, only the records that have items left

    @property
    def is_at_end(self) -> bool:
        return np.array_equal(self.at, self._ends)

    def skip(self, sizes: Ints | int) -> None:
        sizes = sizes * self._is_read
        if ((sizes < 0) | (sizes > self._ends - self.at)).any():
            raise ValueError("a record is cut short")
        self.at = self.at + sizes

    def since(self, starts: Ints) -> pa.Array:
        """Each record's bytes from there to where it has been read."""
        edges = np.column_stack([starts, self.at]).ravel()
        return binary_array(self._data, edges).take(np.arange(0, len(edges), 2))

    def fixed(self, sizes: Ints | int) -> pa.Array:
        starts = self.at
        self.skip(sizes)
        return self.since(starts)

    def binary(self) -> pa.Array:
        return self.fixed(self.long())

    def skip_binary(self) -> None:
        self.skip(self.long())

    def flag(self) -> Bools:
        self.skip(1)
        return self._data[self.at - 1].astype(bool)

    def long(self) -> Ints:
        bits, sizes, goes_on = (
            np.zeros(len(self.at), np.int64),
            np.zeros(len(self.at), np.int64),
            self._is_read,
        )
        for place in range(_MOST_LONG_BYTES):
            groups = self._data.take(self.at + place, mode="clip") * goes_on
            bits |= (groups & 0x7F).astype(np.int64) << 7 * place
            sizes += goes_on
            if not (goes_on := groups >= 0x80).any():
                self.skip(sizes)
                return bits >> 1 ^ -(bits & 1)
        raise ValueError("a number is too long")

    def skip_items(self, *parts: Callable[[], object]) -> None:
        """An array or a map that is written as one block, and whose items `parts` read."""
        counts = self.long()
        for item in range(counts.max()):
            self._is_read = counts > item
            for read in parts:
                read()
        self._is_read = counts != 0
        if counts.min() < 0 or self.long().any():
            raise ValueError("a list has several blocks")
        self._is_read = np.ones(len(counts), bool)
