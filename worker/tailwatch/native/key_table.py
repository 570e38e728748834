"""Numbers keys. A key is an event's values for the naming fields, which decide its series and its filters.

Other fields are no part of it, so they cost nothing however many values they take.
"""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import ABSENT, KIND_BITS, KIND_MASK, TEXT, Cells
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import get, put, shift_right
from tailwatch.native.routes import make_route
from tailwatch.native.scanning import word_at

NO_KEY = 0  # in place of a key's number: the key is too long, or the table is full
# A table starts small, so that it stays in the processor's cache.
FEW_KEYS, MANY_KEYS = 1 << 15, 1 << 18
_WORDS = 1 << 22
_LONGEST_KEY_WORDS = 1 << 10
_MOST_PROBES = 64
_MIX = 0x9E3779B97F4A7C15 - (1 << 64)
_KEYS_USED, _WORDS_USED = 0, 1


class KeyTable(NamedTuple):
    """Open addressing. Keys are compared in full, and pages that are never touched take no memory."""

    buckets: NDArray[np.int32]  # where in `words` a key starts, or 0
    # For each key its number, its plan's number, and then each part: a tag, and a payload or text.
    # Text is padded with zeros to a multiple of 16 bytes.
    words: Ints
    used: Ints  # how many keys, and how many words
    seed: int  # random, so that no input can be built to collide

    @classmethod
    def empty(cls, capacity: int) -> "KeyTable":
        """`capacity` is a power of two."""
        used = np.array([NO_KEY + 1, 0], np.int64)
        words = np.empty(_WORDS + _LONGEST_KEY_WORDS, np.int64)
        return cls(np.zeros(2 * capacity, np.int32), words, used, secrets.randbits(63))

    @property
    def is_full(self) -> bool:
        return bool(2 * self.used[_KEYS_USED] >= len(self.buckets) or self.used[_WORDS_USED] >= 0.9 * _WORDS)


@compiled
def number_keys(
    data: Bytes, cells: Cells, parts: Ints, table: Ints, plan: int, keys: KeyTable, numbers: Ints
) -> None:
    """`parts` has each naming field's cell; and if it is a path, where the plan's route templates are."""
    for event in range(len(numbers)):
        first, last, hashed = begin_key(keys, plan)
        part = 0
        while part < len(parts):
            cell, templates = event * cells.width + get(parts, part), get(parts, part + 1)
            tag, payload = get(cells.words, cell), get(cells.words, cell + 1)
            if templates and tag & KIND_MASK == TEXT:
                tag, payload = make_route(data, tag, payload, table, templates)
            last, hashed = extend_key(keys, first, last, hashed, data, tag, payload)
            part += 2
        put(numbers, event, end_key(keys, first, last, hashed))


@inlined
def begin_key(keys: KeyTable, plan: int) -> tuple[int, int, int]:
    """Its first word, its end so far, and its hash. It is spelled in free words, and stays if it is new."""
    first = get(keys.used, _WORDS_USED) + 1
    put(keys.words, first, plan)
    return first, first + 1, keys.seed + plan


@inlined
def extend_key(
    keys: KeyTable, first: int, last: int, hashed: int, data: Bytes, tag: int, payload: int
) -> tuple[int, int]:
    is_text = tag & KIND_MASK >= TEXT
    size = tag >> KIND_BITS if is_text else 0
    if last + (size >> 3) + 8 > first + _LONGEST_KEY_WORDS:
        return first + _LONGEST_KEY_WORDS, hashed
    put(keys.words, last, tag)
    if not is_text:
        payload = 0 if tag == ABSENT else payload
        put(keys.words, last + 1, payload)
        return last + 2, _mix(hashed, tag, payload)
    at, end, last, hashed = payload, payload + size, last + 1, hashed + tag
    while at < end:
        low, high = word_at(data, at, end), word_at(data, at + 8, end)
        put(keys.words, last, low)
        put(keys.words, last + 1, high)
        at, last, hashed = at + 16, last + 2, _mix(hashed, low, high)
    return last, hashed


@inlined
def end_key(keys: KeyTable, first: int, last: int, hashed: int) -> int:
    """The key's number."""
    buckets, words = keys.buckets, keys.words
    bucket = shift_right(hashed * _MIX, 32) * len(buckets) >> 32
    for _ in range(_MOST_PROBES if last < first + _LONGEST_KEY_WORDS else 0):
        other = get(buckets, bucket)
        if other == 0:
            number = get(keys.used, _KEYS_USED)
            if 2 * number >= len(buckets) or last + _LONGEST_KEY_WORDS >= len(words):
                break
            put(buckets, bucket, first)
            put(words, first - 1, number)
            put(keys.used, _KEYS_USED, number + 1)
            put(keys.used, _WORDS_USED, last)
            return number
        # The plan gives the number of parts and the tags their sizes, so no key is the beginning of another.
        at = first
        while at < last and get(words, at) == get(words, at + other - first):
            at += 1
        if at == last:
            return get(words, other - 1)
        bucket = (bucket + 1) & (len(buckets) - 1)
    return NO_KEY


@inlined
def _mix(hashed: int, low: int, high: int) -> int:
    hashed = (hashed ^ low) * _MIX
    hashed = ((shift_right(hashed, 32) | hashed << 32) ^ high) * _MIX
    return hashed ^ shift_right(hashed, 32)
