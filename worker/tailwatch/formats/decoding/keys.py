"""A compiled table that numbers keys. A key is the service and the labels that grouping or a filter needs.

Other labels are no part of it, so they cost nothing however many values they take.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.columns import Floats, Ints
from tailwatch.compiled import Bytes, inlined
from tailwatch.formats.decoding.scan import U64, word_at
from tailwatch.formats.validity import SECONDS_FROM, SECONDS_TO

DEFERRED = 0  # in place of a key's number: the row is left to the plain decoder
MAX_KEYS = 1 << 18
MAX_WORDS = 1 << 22
MAX_PROBES = 64
_SLOT_BITS = 19
_MIX = U64(0x9E3779B97F4A7C15)
KEYS_USED, WORDS_USED = 0, 1


class Keys(NamedTuple):
    """Open addressing. Keys are compared in full, and pages that are never touched take no memory."""

    slots: NDArray[np.int32]  # where in `words` a key starts, or 0
    words: NDArray[np.uint64]  # for each key its number, then each part's length and zero-padded bytes
    first_rows: NDArray[np.int32]  # by number, the row in which the key was first met
    used: Ints  # KEYS_USED and WORDS_USED
    seed: np.uint64  # random, so that no input can be built to collide
    names: Bytes  # of the wanted labels, end to end
    name_edges: Ints
    parts: Ints  # the current row's key: the start and end of its service, then of each wanted label


class Rows(NamedTuple):
    """A batch's values, and the columns that a walk fills for them."""

    data: Bytes
    starts: Ints
    lengths: Ints
    latest_ms: int
    timestamp_ms: Ints
    latency_ms: Floats
    key: NDArray[np.int32]


def new_keys(wanted_labels: Sequence[str]) -> Keys:
    names = [name.encode(errors="surrogatepass") for name in wanted_labels]
    return Keys(
        np.zeros(1 << _SLOT_BITS, np.int32),
        np.zeros(MAX_WORDS, np.uint64),
        np.zeros(MAX_KEYS, np.int32),
        np.array([DEFERRED + 1, 0], np.int64),
        U64(secrets.randbits(64)),
        np.frombuffer(bytearray(b"".join(names) + bytes(8)), np.uint8),
        np.cumsum([0, *map(len, names)], dtype=np.int64),
        np.zeros(2 + 2 * len(names), np.int64),
    )


def is_full(keys: Keys) -> bool:
    return bool(keys.used[KEYS_USED] >= MAX_KEYS or keys.used[WORDS_USED] >= 0.9 * len(keys.words))


@inlined
def clear_parts(keys: Keys) -> None:
    for part in range(len(keys.parts) // 2):
        keys.parts[2 * part] = keys.parts[2 * part + 1]  # an absent part is an empty one


@inlined
def part_named(keys: Keys, data: Bytes, start: int, end: int) -> int:
    """Where in `parts` the label with this name belongs, or 0 if it is not wanted."""
    for label in range(len(keys.name_edges) - 1):
        at, name_end = keys.name_edges[label], keys.name_edges[label + 1]
        if name_end - at == end - start:
            shift = start - at
            while at < name_end and word_at(keys.names, at, name_end) == word_at(data, at + shift, end):
                at += 8
            if at >= name_end:
                return 2 + 2 * label
    return 0


@inlined
def accept(rows: Rows, keys: Keys, row: int, time_ms: int, latency_ms: float) -> None:
    """Fill in a row whose key lies in `keys.parts`, unless its numbers are invalid."""
    if (
        0 <= time_ms <= rows.latest_ms
        and not SECONDS_FROM <= time_ms < SECONDS_TO
        and 0 <= latency_ms < np.inf
    ):
        rows.timestamp_ms[U64(row)] = time_ms
        rows.latency_ms[U64(row)] = latency_ms
        rows.key[U64(row)] = _number_key(keys, rows.data, row)


@inlined
def _number_key(keys: Keys, data: Bytes, row: int) -> int:
    # Spell the key in the free words, where it stays if it is new.
    words = keys.words
    first = last = keys.used[WORDS_USED] + 1
    hashed = keys.seed
    for part in range(len(keys.parts) // 2):
        at, end = keys.parts[2 * part], keys.parts[2 * part + 1]
        if last + ((end - at) >> 3) + 2 > len(words):
            return DEFERRED
        words[U64(last)] = end - at
        last += 1
        hashed = (hashed + U64(end - at)) * _MIX
        while at < end:
            word = words[U64(last)] = word_at(data, at, end)
            hashed = (hashed ^ word) * _MIX
            hashed ^= hashed >> U64(32)
            at, last = at + 8, last + 1

    slot = hashed * _MIX >> U64(64 - _SLOT_BITS)
    for _ in range(MAX_PROBES):
        other = keys.slots[slot]
        if other == 0:
            return _add_key(keys, slot, first, last, row)
        # Lengths come first, so no key is the beginning of another.
        at = first
        while at < last and words[U64(at)] == words[U64(other + at - first)]:
            at += 1
        if at == last:
            return np.int64(words[U64(other - 1)])  # type: ignore[return-value]
        slot = (slot + U64(1)) & U64((1 << _SLOT_BITS) - 1)
    return DEFERRED


@inlined
def _add_key(keys: Keys, slot: int, first: int, last: int, row: int) -> int:
    number: int = keys.used[KEYS_USED]
    if number >= len(keys.first_rows):
        return DEFERRED
    keys.slots[slot], keys.words[first - 1], keys.first_rows[number] = first, number, row
    keys.used[KEYS_USED], keys.used[WORDS_USED] = number + 1, last
    return number
