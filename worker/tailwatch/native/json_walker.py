"""Follows a plan through JSON records, and checks the grammar of all that it skips."""

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import (
    BYTES,
    EVENT_END,
    EVENT_START,
    EXTENT_WORDS,
    JSON_NUMBER,
    KIND_BITS,
    MOST_EVENTS,
    NULL,
    OPAQUE,
    ROOT,
    STACK_SIZE,
    TEXT,
    UNSURE,
    Cells,
    Values,
    clear,
    fill,
)
from tailwatch.native.compiling import Bytes, called, compiled, inlined
from tailwatch.native.intrinsics import VECTOR, byte, bytes_within, get, little32, put, trailing_zeros
from tailwatch.native.scanning import FAR, count_digits, find_name, may_hold_json

# A plan is made of nodes, each of which describes a value. Node 0 stands for a value that is skipped.
ROLE = 0
CELL = 1  # where among an event's words the value goes, or -1
MARK = 2  # a bit that shows if an event has the node twice
ITEM = 3  # the node of its items, if it is a list
NAMES = 4  # the list of its members' names, which gives their nodes; or 0

FIELD = 1
LABELS = 2  # a field whose members count only if it is an object, and not a string that holds one
PAIR, PAIR_KEY, PAIR_VALUE = 3, 4, 5  # an item such as {"key": ..., "value": ...}, and its two members
ABOVE_EVENTS, EVENT = 6, 7
DEFER = 8

_QUOTE, _BACKSLASH, _COLON, _COMMA, _DOT, _MINUS, _PLUS, _ZERO, _E, _U, _SPACE = b'"\\:,.-+0eu '
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_LIST = b"{}["
_WHITESPACE = sum(1 << code for code in b" \t\r\n")
_NULL, _TRUE, _FALS = (int.from_bytes(word, "little") for word in (b"null", b"true", b"fals"))
_ESCAPED = np.full(256, -1, np.int8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.full(256, -1, np.int8)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
_NOT_YET, _TAKEN = -1, -2


@compiled
def walk_json(values: Values, table: Ints, cells: Cells) -> int:
    """Returns the number of events."""
    count = 0
    for index in range(len(values.rows)):
        row = get(values.rows, index)
        start = get(values.starts, row)
        at, end = start + values.prefix_bytes, start + get(values.lengths, row)
        count = max(count, _read_record(values.data, at, end, table, cells, row, count))
    return count


@inlined
def _read_record(data: Bytes, at: int, end: int, table: Ints, cells: Cells, row: int, count: int) -> int:  # noqa: C901
    """One loop and a stack, as compiled code that is inlined cannot call itself.

    `parent` is the node of the innermost open object, or of the items of an open list, and `closer` ends
    it. A string that holds JSON is opened too. `state` is, in a pair, the node that its key named; above
    events, how many ways on were met beyond the first; and in a string, the end of what is around it.
    """
    words, stack, most_events = cells.words, cells.stack, min(len(cells.rows), count + MOST_EVENTS)
    parent, closer, state, depth, marks = get(table, ROOT), 0, _NOT_YET, 0, 0
    while True:
        node = parent
        at = _skip_space(data, at, end)
        if closer == _CLOSE_OBJECT:
            if byte(data, at) != _QUOTE:
                return UNSURE
            start = at + 1
            stop, at = _read_string(data, start, end, parent != 0)
            if at >= end:
                return UNSURE
            at = _skip_space(data, at, end)
            if byte(data, at) != _COLON:
                return UNSURE
            at = _skip_space(data, at + 1, end)
            node = find_name(table, get(table, parent + NAMES), data, start, stop) if parent else 0
            if node:
                if marks & get(table, node + MARK):
                    return UNSURE
                marks |= get(table, node + MARK)
                if get(table, node + ROLE) == PAIR_VALUE:
                    if state < 0 or (state and byte(data, at) | 0x20 == _OPEN_OBJECT):
                        return UNSURE
                    node, state = state, _TAKEN if state else 0
                elif get(table, node + ROLE) >= ABOVE_EVENTS:
                    state += 1
        if at >= end:
            return UNSURE

        first, start, opened = byte(data, at), at, 0
        role, cell = get(table, node + ROLE) if node else 0, get(table, node + CELL) if node else -1
        if first | 0x20 == _OPEN_OBJECT:  # or a list
            if cell >= 0 or role in (PAIR_KEY, DEFER):
                return UNSURE
            if first == _OPEN_LIST:
                node = get(table, node + ITEM) if node else 0
                if role >= ABOVE_EVENTS and not node:
                    return UNSURE
            elif role == EVENT:
                if count == most_events:
                    return UNSURE
                clear(words, count * cells.width, (count + 1) * cells.width)
                put(cells.rows, count, row)
                put(cells.extents, EXTENT_WORDS * count + EVENT_START, at)
                marks = 0
            opened, at = first + 2, at + 1
        else:
            if first == _QUOTE:
                stop, at = _read_string(data, start + 1, end, node != 0)
                tag, payload = TEXT | (stop - start - 1) << KIND_BITS, start + 1
            else:
                tag, payload, at = _read_literal(data, at)
                stop = at
            if at >= end or role >= ABOVE_EVENTS:
                return UNSURE
            if cell >= 0 and not fill(words, count * cells.width + cell, tag, payload):
                return UNSURE
            if role == PAIR_KEY:
                if state != _NOT_YET or first != _QUOTE:
                    return UNSURE
                state = find_name(table, get(table, node + NAMES), data, payload, stop)
                if state:
                    if marks & get(table, state + MARK):
                        return UNSURE
                    marks |= get(table, state + MARK)
            elif first == _QUOTE and node and get(table, node + NAMES) and role <= LABELS:
                opened = _QUOTE if may_hold_json(data, payload, stop) else 0
                if opened and (cell >= 0 or role == LABELS or byte(data, payload) != _OPEN_OBJECT):
                    return UNSURE

        if opened:
            if depth + 4 > STACK_SIZE:
                return UNSURE
            put(stack, depth, parent)
            put(stack, depth + 1, closer)
            put(stack, depth + 2, state)
            put(stack, depth + 3, at)
            parent, closer, state, depth = node, opened, _NOT_YET, depth + 4
            if opened == _QUOTE:
                at, end, state = payload, stop, end
                continue
            at = _skip_space(data, at, end)
            if byte(data, at) != closer:
                continue

        while True:  # close all that ends here
            at = _skip_space(data, at, end)
            if depth == 0:
                return count if at == end else UNSURE
            if closer == _QUOTE:
                if at != end:
                    return UNSURE
                at, end = get(stack, depth - 1), state
            else:
                last, at = byte(data, at), at + 1
                if at > end or (last != _COMMA and last != closer):
                    return UNSURE
                if last == _COMMA:
                    break
                role = get(table, parent + ROLE) if parent and closer == _CLOSE_OBJECT else 0
                if role == EVENT:
                    put(cells.extents, EXTENT_WORDS * count + EVENT_END, at)
                    count += 1
                elif role == ABOVE_EVENTS and state != 0:
                    return UNSURE
                elif role == PAIR and state > 0:
                    # Jaeger has no `value`, but a member for each type. The whole pair stands for it.
                    start, cell = get(stack, depth - 1), count * cells.width + get(table, state + CELL)
                    if get(table, state + NAMES) or not fill(
                        words, cell, BYTES | (at - start) << KIND_BITS, start
                    ):
                        return UNSURE
            depth -= 4
            parent, closer, state = get(stack, depth), get(stack, depth + 1), get(stack, depth + 2)


@inlined
def _skip_space(data: Bytes, at: int, end: int) -> int:
    while byte(data, at) <= _SPACE and at < end and _WHITESPACE >> byte(data, at) & 1:
        at += 1
    return at


@inlined
def _read_string(data: Bytes, start: int, end: int, is_needed: bool) -> tuple[int, int]:
    """Where its text ends, and the position after its closing quote or FAR.

    If it is needed, its escapes are undone in place, which can only shorten it.
    """
    at, first_escape = start, FAR
    while at < end:
        stops = bytes_within(data, at, _QUOTE, _QUOTE) | bytes_within(data, at, _BACKSLASH, _BACKSLASH)
        stops |= bytes_within(data, at, 0, _SPACE - 1)
        if not stops:
            at += VECTOR
            continue
        at += trailing_zeros(stops)
        if byte(data, at) == _QUOTE:
            is_escaped = is_needed and first_escape < at < end
            return _unescape(data, first_escape, at) if is_escaped else at, at + 1
        first_escape = min(first_escape, at)
        at = _read_escape(data, at)[1] if byte(data, at) == _BACKSLASH else FAR
    return start, FAR


@called
def _read_escape(data: Bytes, at: int) -> tuple[int, int]:
    """The code point, and the position after the escape or FAR."""
    if byte(data, at + 1) != _U:
        code = get(_ESCAPED, byte(data, at + 1))
        return code, at + 2 if code >= 0 else FAR
    code = _read_hex(data, at + 2)
    if not 0xD800 <= code < 0xE000:
        return code, at + 6 if code >= 0 else FAR
    low = _read_hex(data, at + 8) - 0xDC00
    is_pair = code < 0xDC00 and 0 <= low < 0x400 and byte(data, at + 6) == _BACKSLASH
    return 0x10000 + ((code - 0xD800) << 10) + low, at + 12 if is_pair and byte(data, at + 7) == _U else FAR


@inlined
def _read_hex(data: Bytes, at: int) -> int:
    """Four digits. Negative if they are not."""
    code = 0
    for digit in range(4):
        code = code << 4 | get(_HEX_DIGITS, byte(data, at + digit))
    return code


@called
def _unescape(data: Bytes, at: int, end: int) -> int:
    to = at
    while at < end:
        code, following = byte(data, at), 0
        if code == _BACKSLASH:
            code, at = _read_escape(data, at)
            following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)  # bytes of UTF-8
        else:
            at += 1
        put(data, to, 0xFF80 >> following | code >> 6 * following if following else code)
        to += 1
        while following:
            following -= 1
            put(data, to, 0x80 | code >> 6 * following & 0x3F)
            to += 1
    for unused in range(to, end):
        put(data, unused, 0)  # so that no other JSON looks the same
    return to


@inlined
def _read_literal(data: Bytes, start: int) -> tuple[int, int, int]:
    """A number, true, false or null: its cell, and the position after it or FAR."""
    at = start + (byte(data, start) == _MINUS)
    digits = count_digits(data, at)
    if digits == 0:
        word = little32(data, start)
        if word == _NULL or word == _TRUE:  # noqa: SIM109
            return NULL if word == _NULL else OPAQUE, 1, start + 4
        return OPAQUE, 0, start + 5 if word == _FALS and byte(data, start + 4) == _E else FAR
    is_valid = digits == 1 or byte(data, at) != _ZERO
    at += digits
    if byte(data, at) == _DOT:
        digits = count_digits(data, at + 1)
        at, is_valid = at + 1 + digits, is_valid and digits > 0
    if byte(data, at) | 0x20 == _E:
        at += 1 + (byte(data, at + 1) == _MINUS) + (byte(data, at + 1) == _PLUS)
        digits = count_digits(data, at)
        at, is_valid = at + digits, is_valid and 0 < digits <= 2  # more could overflow
    return JSON_NUMBER | (at - start) << KIND_BITS, start, at if is_valid else FAR
