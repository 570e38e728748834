"""Looks up what keys mean. A key is an event's values for the fields that decide its series and its filters.

Other fields are no part of it, so they cost nothing however many values they take.
"""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import ABSENT, KIND_BITS, KIND_MASK, ROUTE, TEMPLATE, TEXT, Cells
from tailwatch.native.compiling import Bytes, called, compiled, inlined
from tailwatch.native.intrinsics import byte, fold_product, get, prefetch, put, shift_right
from tailwatch.native.routes import next_id, reduce_path
from tailwatch.native.scanning import find_byte, two_words_at, word_at

# What a key can mean, in place of a series' index. Until it is learned, NEW minus its place in `words`.
EXCLUDED, PLAIN, UNREAD, REJECTED, NEW = -1, -2, -3, -4, -5
FOR_WEIGHT = -1  # in place of a part's route templates
# A table starts small, so that it stays in the processor's cache.
FEW_KEYS, MANY_KEYS = 1 << 15, 1 << 18
_WORDS = 1 << 22
_LONGEST_KEY_WORDS = 1 << 10
_CACHED_WORDS = 1 << 14  # a look-up in a table of fewer seldom misses the cache
_WAITING_WORDS = 1 << 9  # of keys that are spelled, but not yet looked up
_HEAD_WORDS, _PART_SHIFT, _BUCKET_MASK = 2, 40, (1 << 32) - 1
_MOST_PROBES = 64
_EVENTS_AHEAD = 8  # the walker passed over a trace state, so it is asked for this early
_MIX = 0x9E3779B97F4A7C15 - (1 << 64)
_KEYS_USED, _WORDS_USED = 0, 1
_COMMA, _SEMICOLON, _EQUALS, _SPACE, _TAB = b",;= \t"
_OT, _TH = (int.from_bytes(name, "little") for name in (b"ot=", b"th:"))


class KeyTable(NamedTuple):
    """Open addressing. Keys are compared in full, and pages that are never touched take no memory."""

    buckets: NDArray[np.int32]  # where in `words` a key's parts start, or 0
    # For each key its meaning, its plan and size, and then each part that is not absent: a word with its
    # place and its tag, and its payload or text. Text is padded with zeros to a multiple of 16 bytes.
    words: Ints
    used: Ints  # how many keys, and how many words
    seed: int  # random, so that no input can be built to collide

    @classmethod
    def empty(cls, capacity: int) -> "KeyTable":
        """`capacity` is a power of two."""
        used = np.zeros(2, np.int64)
        words = np.empty(_WORDS + _WAITING_WORDS + 2 * _LONGEST_KEY_WORDS, np.int64)
        return cls(np.zeros(2 * capacity, np.int32), words, used, secrets.randbits(63))

    def learn(self, new: int, meaning: int) -> None:
        self.words[NEW - new] = meaning

    def meanings_now(self, new: NDArray[np.int32]) -> Ints:
        return self.words[NEW - new]

    @property
    def capacity(self) -> int:
        return len(self.buckets) // 2

    @property
    def is_full(self) -> bool:
        return bool(self.used[_KEYS_USED] >= self.capacity or self.used[_WORDS_USED] >= 0.9 * _WORDS)


@compiled
def look_up_keys(
    data: Bytes,
    cells: Cells,
    parts: Ints,
    table: Ints,
    plan: int,
    keys: KeyTable,
    meanings: NDArray[np.int32],
) -> None:
    """`parts` has each naming field's cell; and if it is a path, where the plan's route templates are.

    Those that are only FOR_WEIGHT come first.
    """
    differing = 0  # the part that last told an event from the one before; it mostly does so again
    first = begin_keys(keys)
    for event in range(len(meanings)):
        ahead = min(_EVENTS_AHEAD, len(meanings) - 1 - event)
        _keep_thresholds(data, cells.words, event * cells.width, ahead * cells.width, parts)
        if event and (differing == len(parts) or _is_as_last(cells, event, get(parts, differing))):
            differing = 0
            while differing < len(parts) and _is_as_last(cells, event, get(parts, differing)):
                differing += 2
            if differing == len(parts):  # as the spans of one resource mostly are
                first = settle_keys(keys, first, meanings) if first > begin_keys(keys) else first
                put(meanings, event, get(meanings, event - 1))
                continue
        last, hashed, part = first, keys.seed, 0
        while part < len(parts):
            cell, templates = event * cells.width + get(parts, part), get(parts, part + 1)
            tag, payload = get(cells.words, cell), get(cells.words, cell + 1)
            part += 2
            if tag != ABSENT:
                if templates > 0 and tag & KIND_MASK == TEXT:
                    tag, payload = reduce_path(data, tag, payload, table, templates)
                    if tag & KIND_MASK == ROUTE:
                        last, hashed = _extend_by_route(keys, first, last, hashed, part, data, tag, payload)
                        continue
                last, hashed = extend_key(keys, first, last, hashed, part, data, tag, payload)
        first = end_key(keys, first, last, hashed, plan, event, meanings)
    settle_keys(keys, first, meanings)


@inlined
def _extend_by_route(
    keys: KeyTable, first: int, last: int, hashed: int, part: int, data: Bytes, tag: int, at: int
) -> tuple[int, int]:
    """By the stretches between its ids."""
    end = at + (tag >> KIND_BITS)
    while at <= end:
        start, after = next_id(data, at, end)
        last, hashed = extend_key(
            keys, first, last, hashed, part, data, ROUTE | (start - at) << KIND_BITS, at
        )
        at = after
    return last, hashed


@inlined
def _keep_thresholds(data: Bytes, words: Ints, first_word: int, words_ahead: int, parts: Ints) -> None:
    """Of a trace state, only what `inputs.weights` reads: the rest can differ from span to span."""
    part = 0
    while part < len(parts) and get(parts, part + 1) == FOR_WEIGHT:
        cell, part = first_word + get(parts, part), part + 2
        if get(words, cell) & KIND_MASK == TEXT:
            prefetch(data, get(words, cell + words_ahead + 1))
            tag, payload = _threshold(data, get(words, cell), get(words, cell + 1))
            put(words, cell, tag)
            put(words, cell + 1, payload)


@inlined
def _threshold(data: Bytes, tag: int, start: int) -> tuple[int, int]:
    end = start + (tag >> KIND_BITS)
    if word_at(data, start, min(start + 6, end)) == _OT | _TH << 24:  # as nearly all begin
        start, end = (
            start + 6,
            min(find_byte(data, start, end, _COMMA), find_byte(data, start, end, _SEMICOLON)),
        )
    elif find_byte(data, start, end, _EQUALS) == end:
        return tag, start
    else:
        start, end = _entry(data, start, end, _COMMA, _OT)
        start, end = _entry(data, start, end, _SEMICOLON, _TH)
    if end - start <= 8:  # by value, so that it can be seen to be the last event's
        return TEMPLATE | (end - start) << KIND_BITS, word_at(data, start, end)
    return ROUTE | (end - start) << KIND_BITS, start


@inlined
def _entry(data: Bytes, at: int, end: int, separator: int, name: int) -> tuple[int, int]:
    """What follows a name of three bytes, in the first entry that starts with it, spaces aside."""
    while at < end:
        stop = find_byte(data, at, end, separator)
        while at < stop and byte(data, at) in (_SPACE, _TAB):
            at += 1
        if word_at(data, at, min(at + 3, stop)) == name:
            return at + 3, stop
        at = stop + 1
    return end, end


@inlined
def _is_as_last(cells: Cells, event: int, place: int) -> bool:
    words, cell = cells.words, event * cells.width + place
    tag, last = get(words, cell), cell - cells.width
    return tag == get(words, last) and (tag == ABSENT or get(words, cell + 1) == get(words, last + 1))


@inlined
def begin_keys(keys: KeyTable) -> int:
    """Where the first one's parts start. Keys wait in the free words, each under its event and bucket."""
    return get(keys.used, _WORDS_USED) + _HEAD_WORDS


@inlined
def extend_key(
    keys: KeyTable, first: int, last: int, hashed: int, part: int, data: Bytes, tag: int, payload: int
) -> tuple[int, int]:
    """Returns the key's new end and hash."""
    is_text = tag & KIND_MASK >= TEXT
    size = tag >> KIND_BITS if is_text else 0
    if last + (size >> 3) + 8 > first + _LONGEST_KEY_WORDS:
        return first + _LONGEST_KEY_WORDS, hashed
    tag |= part << _PART_SHIFT
    put(keys.words, last, tag)
    if not is_text:
        put(keys.words, last + 1, payload)
        return last + 2, _mix(keys, hashed, tag, payload)
    at, end, last, hashed = payload, payload + size, last + 1, hashed + tag
    while at < end or at == payload:  # Empty text takes the same room, and so the same branches.
        low, high = two_words_at(data, at, end)
        put(keys.words, last, low)
        put(keys.words, last + 1, high)
        at, last, hashed = at + 16, last + 2, _mix(keys, hashed, low, high)
    return last, hashed


@inlined
def end_key(
    keys: KeyTable, first: int, last: int, hashed: int, plan: int, event: int, meanings: NDArray[np.int32]
) -> int:
    """Look the key up, or let it wait for `settle_keys`. Returns where the next one's parts start."""
    if last >= first + _LONGEST_KEY_WORDS:
        put(meanings, event, PLAIN)
        return first
    bucket = shift_right((hashed + plan) * _MIX, 32) * len(keys.buckets) >> 32
    put(keys.words, first - 2, event << 32 | bucket)
    put(keys.words, first - 1, plan * _LONGEST_KEY_WORDS + last - first)
    if get(keys.used, _WORDS_USED) < _CACHED_WORDS:
        put(meanings, event, _meaning(keys, first, last - first))
        return begin_keys(keys)
    prefetch(keys.buckets, bucket)
    first = last + _HEAD_WORDS
    return first if first < begin_keys(keys) + _WAITING_WORDS else settle_keys(keys, first, meanings)


@called
def settle_keys(keys: KeyTable, end: int, meanings: NDArray[np.int32]) -> int:
    """Give the waiting keys' events their meanings. Returns where the next key's parts start.

    With many series each look-up misses the cache twice. Done together, their waits overlap.
    """
    words, first = keys.words, begin_keys(keys)
    while first < end:
        size = get(words, first - 1) & _LONGEST_KEY_WORDS - 1
        other = get(keys.buckets, get(words, first - 2) & _BUCKET_MASK)
        prefetch(words, other - _HEAD_WORDS)
        prefetch(words, other + size - 1)
        first += size + _HEAD_WORDS
    first = begin_keys(keys)
    while first < end:
        event, size = get(words, first - 2) >> 32, get(words, first - 1) & _LONGEST_KEY_WORDS - 1
        put(meanings, event, _meaning(keys, first, size))
        first += size + _HEAD_WORDS
    return begin_keys(keys)


@inlined
def _meaning(keys: KeyTable, first: int, size: int) -> int:
    """Of a waiting key, which is added if it is new. PLAIN if the table is full."""
    buckets, words = keys.buckets, keys.words
    bucket = get(words, first - 2) & _BUCKET_MASK
    for _ in range(_MOST_PROBES):
        other = get(buckets, bucket)
        if other == 0:
            count, other = get(keys.used, _KEYS_USED), begin_keys(keys)
            if 2 * count >= len(buckets) or other + size > _WORDS:
                break
            for at in range(-1, size):
                put(words, other + at, get(words, first + at))
            put(words, other - 2, NEW - (other - 2))
            put(buckets, bucket, other)
            put(keys.used, _KEYS_USED, count + 1)
            put(keys.used, _WORDS_USED, other + size)
        else:
            at = -1
            while at < size and get(words, first + at) == get(words, other + at):
                at += 1
            if at < size:
                bucket = (bucket + 1) & (len(buckets) - 1)
                continue
        return get(words, other - 2)
    return PLAIN


@inlined
def _mix(keys: KeyTable, hashed: int, low: int, high: int) -> int:
    return fold_product(hashed ^ low, keys.seed * _MIX ^ high)
