"""A compiled table that numbers keys. A key is the service and the labels that grouping or a filter needs.

Other labels are no part of it, so they cost nothing however many values they take.
"""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.model.validity import MAX_VALUE_LENGTH, SECONDS_FROM, SECONDS_TO
from tailwatch.native.compiling import Bytes, inlined
from tailwatch.native.scan import I64, SLACK, U64, word_at

DEFERRED = 0  # in place of a key's number: the row is left to the plain decoder
# A table starts small, so that it stays in the processor's cache.
FEW_KEYS, MANY_KEYS = 1 << 15, 1 << 18
MAX_WORDS = 1 << 22
MAX_PROBES = 64
_MIX = U64(0x9E3779B97F4A7C15)
_MAX_PART_WORDS = 3 * (MAX_VALUE_LENGTH // 16 + 1)
KEYS_USED, WORDS_USED = 0, 1

Words = NDArray[np.uint64]


class Keys(NamedTuple):
    """Open addressing. Keys are compared in full, and pages that are never touched take no memory."""

    slots: NDArray[np.int32]  # where in `words` a key starts, or 0
    words: Words  # for each key its number, then its service and labels
    first_rows: NDArray[np.int32]  # by number, the row in which the key was first met
    used: Ints  # KEYS_USED and WORDS_USED
    seed: np.uint64  # random, so that no input can be built to collide
    names: Bytes  # of the wanted labels, end to end
    name_edges: Ints
    labels: Ints  # where the value of each wanted label starts and ends in the current row


class Rows(NamedTuple):
    """A batch's values, and the columns that a walk fills for them."""

    data: Bytes
    starts: Ints
    lengths: Ints
    spare: Bytes  # room for one value and its slack
    latest_ms: int
    timestamp_ms: Ints
    latency_ms: Floats
    key: NDArray[np.int32]


def new_keys(wanted_labels: Sequence[str], capacity: int) -> Keys:
    """`capacity` is a power of two."""
    names = [name.encode(errors="surrogatepass") for name in wanted_labels]
    return Keys(
        np.zeros(2 * capacity, np.int32),
        np.zeros(MAX_WORDS, np.uint64),
        np.zeros(capacity, np.int32),
        np.array([DEFERRED + 1, 0], np.int64),
        U64(secrets.randbits(64)),
        np.frombuffer(bytearray(b"".join(names) + bytes(SLACK)), np.uint8),
        np.cumsum([0, *map(len, names)], dtype=np.int64),
        np.zeros(2 * len(names), np.int64),
    )


def is_full(keys: Keys) -> bool:
    return bool(
        keys.used[KEYS_USED] >= len(keys.first_rows) or keys.used[WORDS_USED] >= 0.9 * len(keys.words)
    )


@inlined
def open_row(rows: Rows, keys: Keys, row: int) -> tuple[Bytes, int, int]:
    """Bytes that hold the row's value and slack after it, and where it starts and ends. Empty if none do."""
    for label in range(len(keys.name_edges) - 1):
        keys.labels[U64(2 * label)] = keys.labels[U64(2 * label + 1)] = 0  # an absent label is an empty one
    start, length = rows.starts[U64(row)], rows.lengths[U64(row)]
    if start < 0 or not 0 <= length <= len(rows.data) - start:
        return rows.spare, 0, 0
    if start + length + SLACK <= len(rows.data):
        return rows.data, start, start + length
    if length + SLACK > len(rows.spare):
        return rows.spare, 0, 0
    for at in range(length):
        rows.spare[U64(at)] = rows.data[U64(start + at)]
    return rows.spare, 0, length


@inlined
def find_label(keys: Keys, data: Bytes, start: int, end: int) -> int:
    """Where in `labels` the one with this name belongs, or -1 if it is not wanted."""
    for label in range(len(keys.name_edges) - 1):
        at, name_end = keys.name_edges[U64(label)], keys.name_edges[U64(label + 1)]
        if name_end - at == end - start:
            shift = start - at
            while at < name_end and word_at(keys.names, at, name_end) == word_at(data, at + shift, end):
                at += 8
            if at >= name_end:
                return 2 * label
    return -1


@inlined
def accept(
    rows: Rows, keys: Keys, row: int, data: Bytes, service: tuple[int, int], time_ms: int, latency_ms: float
) -> None:
    """Fill in a row, unless its numbers are invalid."""
    is_time = 0 <= time_ms <= rows.latest_ms and not SECONDS_FROM <= time_ms < SECONDS_TO
    if is_time and 0 <= latency_ms < np.inf:
        rows.timestamp_ms[U64(row)] = time_ms
        rows.latency_ms[U64(row)] = latency_ms
        rows.key[U64(row)] = _number_key(keys, data, service, row)


@inlined
def _number_key(keys: Keys, data: Bytes, service: tuple[int, int], row: int) -> Any:
    # Spell the key in the free words, where it stays if it is new.
    words, label_count = keys.words, len(keys.name_edges) - 1
    first = keys.used[WORDS_USED] + 1
    if first + _MAX_PART_WORDS * (1 + label_count) > len(words):
        return DEFERRED
    last, hashed = _spell(words, first, keys.seed, data, service[0], service[1])
    for label in range(label_count):
        start, end = keys.labels[U64(2 * label)], keys.labels[U64(2 * label + 1)]
        last, hashed = _spell(words, last, hashed, data, start, end)

    slot = (hashed >> U64(32)) * U64(len(keys.slots)) >> U64(32)
    for _ in range(MAX_PROBES):
        other = keys.slots[slot]
        if other == 0:
            return _add_key(keys, slot, first, last, row)
        # Lengths come first, so no key is the beginning of another.
        at, shift = first, other - first
        while at < last and _same_three(words, at, at + shift):
            at += 3
        if at == last:
            return I64(words[U64(other - 1)])
        slot = (slot + U64(1)) & U64(len(keys.slots) - 1)
    return DEFERRED


@inlined
def _spell(words: Words, last: int, hashed: Any, data: Bytes, at: int, end: int) -> tuple[int, Any]:
    """Three words for each sixteen bytes: how many bytes are left, and those sixteen padded with zeros."""
    while True:
        left, low, high = U64(end - at), word_at(data, at, end), word_at(data, at + 8, end)
        words[U64(last)], words[U64(last + 1)], words[U64(last + 2)] = left, low, high
        hashed = (hashed ^ low) * _MIX
        hashed = ((hashed >> U64(32) | hashed << U64(32)) + left ^ high) * _MIX
        hashed = (hashed ^ hashed >> U64(32)) * _MIX
        at, last = at + 16, last + 3
        if at >= end:
            return last, hashed


@inlined
def _same_three(words: Words, one: int, other: int) -> Any:
    differences = words[U64(one)] ^ words[U64(other)]
    differences |= words[U64(one + 1)] ^ words[U64(other + 1)]
    return differences | words[U64(one + 2)] ^ words[U64(other + 2)] == U64(0)


@inlined
def _add_key(keys: Keys, slot: int, first: int, last: int, row: int) -> int:
    number: int = keys.used[KEYS_USED]
    if number >= len(keys.first_rows):
        return DEFERRED
    keys.slots[slot], keys.words[first - 1], keys.first_rows[number] = first, number, row
    keys.used[KEYS_USED], keys.used[WORDS_USED] = number + 1, last
    return number
