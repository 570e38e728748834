"""Byte strings built a column at a time, so that no Python runs for each event."""

import numba
import numpy as np

WIDTH = 192


class Choices:
    """A table of byte strings to pick from."""

    def __init__(self, strings):
        strings = list(strings)
        self.lengths = np.array([len(string) for string in strings])
        self.data = np.array(strings).view(np.uint8).reshape(len(strings), -1)


class Rows:
    """Each method appends to every row. A row holds at most WIDTH bytes."""

    def __init__(self, count):
        self.data = np.empty((count, WIDTH), np.uint8)
        self.lengths = np.zeros(count, np.int64)

    @classmethod
    def of(cls, values):
        """Finished rows, of up to 8,000 bytes."""
        rows, table = cls(0), Choices(values)
        rows.data, rows.lengths = table.data, table.lengths
        return rows

    def pick(self, choices, index):
        _append(self.data, self.lengths, choices.data, choices.lengths, index)

    def text(self, constant):
        if constant:
            self.pick(Choices([constant]), np.zeros_like(self.lengths))

    def raw(self, array):
        """The bytes of one element, or one row, of the array."""
        count = len(self.lengths)
        table = array.view(np.uint8).reshape(count, -1)
        _append(self.data, self.lengths, table, np.full(count, table.shape[1]), np.arange(count))

    def varint(self, values):
        _append_varints(self.data, self.lengths, values)

    def decimal(self, values, min_digits=1):
        _append_decimals(self.data, self.lengths, values, min_digits)

    def joined(self):
        return self.data[np.arange(WIDTH) < self.lengths[:, None]].tobytes()

    def as_records(self, keys, key_index, offset_delta):
        """The rows as the values of Kafka records, end to end, and where each record starts."""
        buffer = np.empty(self.lengths.sum() + len(self.lengths) * (keys.data.shape[1] + 16), np.uint8)
        starts = _frame(buffer, self.data, self.lengths, keys.data, keys.lengths, key_index, offset_delta)
        return buffer[: starts[-1]].tobytes(), starts


@numba.njit(cache=True, inline="always")
def _put_varint(buffer, at, value):
    value <<= 1  # zigzag, for values that are not negative
    while value > 127:
        buffer[at] = value & 127 | 128
        value >>= 7
        at += 1
    buffer[at] = value
    return at + 1


@numba.njit(cache=True, inline="always")
def _put_bytes(buffer, at, table, row, length):
    for column in range(length):
        buffer[np.uint64(at + column)] = table[row, column]
    return at + length


@numba.njit(cache=True)
def _append(data, lengths, table, table_lengths, index):
    if lengths.max() + table.shape[1] > WIDTH - 20:  # leaves room for a number
        raise ValueError("a row is too long")
    flat = data.reshape(-1)
    for row in range(len(lengths)):
        _put_bytes(flat, row * WIDTH + lengths[row], table, index[row], table_lengths[index[row]])
        lengths[row] += table_lengths[index[row]]


@numba.njit(cache=True)
def _append_varints(data, lengths, values):
    flat = data.reshape(-1)
    for row in range(len(lengths)):
        lengths[row] = _put_varint(flat, row * WIDTH + lengths[row], values[row]) - row * WIDTH


@numba.njit(cache=True)
def _append_decimals(data, lengths, values, min_digits):
    for row in range(len(lengths)):
        value, digits = values[row], min_digits
        limit = 10**digits
        while value >= limit:
            digits += 1
            limit *= 10
        for place in range(digits - 1, -1, -1):
            data[row, lengths[row] + place] = 48 + value % 10
            value //= 10
        lengths[row] += digits


@numba.njit(cache=True)
def _frame(buffer, data, lengths, keys, key_lengths, key_index, offset_delta):
    starts = np.zeros(len(lengths) + 1, np.int64)
    at = 0
    for row in range(len(lengths)):
        key_length, length, delta = key_lengths[key_index[row]], lengths[row], offset_delta[row]
        # Keys are under 64 bytes and batches under 8,192 records, so a varint has one byte or two.
        at = _put_varint(buffer, at, 6 + (delta > 63) + key_length + (length > 63) + length)
        buffer[at] = buffer[at + 1] = 0  # attributes, timestamp delta
        at = _put_varint(buffer, at + 2, delta)
        at = _put_bytes(buffer, _put_varint(buffer, at, key_length), keys, key_index[row], key_length)
        at = _put_bytes(buffer, _put_varint(buffer, at, length), data, row, length)
        buffer[at] = 0  # headers
        at += 1
        starts[row + 1] = at
    return starts
