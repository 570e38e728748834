"""Finds the route in a raw path, by the rules of `inputs.routes`, so that a million paths are a few keys."""

from tailwatch.digest.arrays import Ints
from tailwatch.native.cells import KIND_BITS, ROUTE, TEMPLATE
from tailwatch.native.compiling import Bytes, called, inlined
from tailwatch.native.intrinsics import VECTOR, byte, bytes_within, get, leading_zeros, trailing_zeros
from tailwatch.native.scanning import count_digits, find_byte, find_name, word_at

ANY_PART, ANY_REST = -1, -2  # in a template

_LONGEST_PATH = 1000
_SLASH, _SPACE, _QUESTION, _HASH, _DASH, _COLON, _UNDERSCORE, _AT, _PERCENT, _EQUALS = b"/ ?#-:_@%="
_OTHER, _DIGIT, _LOWER, _UPPER = 0, 1, 2, 4
_SCHEME_END = int.from_bytes(b"://", "little")


@inlined
def reduce_path(data: Bytes, tag: int, start: int, table: Ints, templates: int) -> tuple[int, int]:
    """From the cell of a path to that of its TEMPLATE, or of the bare ROUTE. An unusual path stays as it is.

    `templates` lists for each its number of parts, and for each part a list with its one name, ANY_PART
    or ANY_REST. It ends with 0.
    """
    at, stop = _find_path(data, start, start + (tag >> KIND_BITS))
    if not 0 < stop - at <= _LONGEST_PATH or byte(data, at) != _SLASH:
        return tag, start
    while get(table, templates):
        if _fits(data, at, stop, table, templates):
            return TEMPLATE, templates
        templates += 1 + get(table, templates)
    return ROUTE | (stop - at) << KIND_BITS, at


@inlined
def next_id(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Where the first part that is an id starts and ends. With none, `end` and a place past it."""
    while at <= end:
        # Nearly all parts are short names or numbers, and those take one look at the next VECTOR bytes.
        ends = bytes_within(data, at, _SLASH, _SLASH) | -1 << min(end - at, VECTOR + 1)
        odd = trailing_zeros(_long_names(data, at) | ~(_name_bytes(data, at) | ends) | 1 << VECTOR)
        if end - at <= odd:
            return end, end + 1
        after_digits = odd + trailing_zeros(~(bytes_within(data, at, 0x30, 0x39) >> odd))
        if after_digits > odd and (ends << 1 | 1) >> odd & ends >> after_digits & 1:
            return at + odd, min(at + after_digits, end)
        at += 64 - leading_zeros(ends & (1 << odd) - 1)
        part_end = find_byte(data, at, end, _SLASH)
        if _is_id(data, at, part_end):
            return at, part_end
        at = part_end + 1
    return end, at


@inlined
def _find_path(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Without method, scheme, host, query and protocol. Empty if the text is at all unusual."""
    capitals = trailing_zeros(~bytes_within(data, at, 0x41, 0x5A))
    is_request_line = capitals > 0 and byte(data, at + capitals) == _SPACE
    at += capitals + 1 if is_request_line else 0
    stop = at
    while stop < end:
        stops = bytes_within(data, stop, _QUESTION, _QUESTION) | bytes_within(data, stop, _HASH, _HASH)
        stops |= bytes_within(data, stop, 0, _SPACE) | bytes_within(data, stop, 0x7F, 0xFF)
        stop += trailing_zeros(stops) if stops else VECTOR
        if stops:
            break
    last = byte(data, stop) if stop < end else _QUESTION
    if last != _QUESTION and last != _HASH and (last != _SPACE or not is_request_line):
        return 0, 0
    stop = min(stop, end)
    letters = trailing_zeros(~(bytes_within(data, at, 0x41, 0x5A) | bytes_within(data, at, 0x61, 0x7A)))
    if letters and at + letters + 3 <= stop and word_at(data, at + letters, at + letters + 3) == _SCHEME_END:
        at = find_byte(data, at + letters + 3, stop, _SLASH)
    return at, stop


@inlined
def _fits(data: Bytes, at: int, end: int, table: Ints, template: int) -> bool:
    for part in range(template + 1, template + 1 + get(table, template)):
        if at > end:
            return False
        stop, name = find_byte(data, at, end, _SLASH), get(table, part)
        if name == ANY_REST:
            return True
        if not (stop > at if name == ANY_PART else find_name(table, name, data, at, stop) > 0):
            return False
        at = stop + 1
    return at > end


@inlined
def _is_id(data: Bytes, at: int, end: int) -> bool:
    length = end - at
    if length <= count_digits(data, at):
        return length > 0
    return length > min(trailing_zeros(~_name_bytes(data, at)), 15) and _looks_random(data, at, end)


@inlined
def _name_bytes(data: Bytes, at: int) -> int:
    return bytes_within(data, at, 0x61, 0x7A) | bytes_within(data, at, _DASH, _DASH)


@inlined
def _long_names(data: Bytes, at: int) -> int:
    """A bit wherever 16 bytes of a name start."""
    long = _name_bytes(data, at)
    long &= long >> 1
    long &= long >> 2
    long &= long >> 4
    return long & long >> 8


@called
def _looks_random(data: Bytes, start: int, end: int) -> bool:
    digits = hex_digits = colons = turns = word_length = word_kinds = kinds = 0
    last, before_last, is_joined, length = _OTHER, _OTHER, False, end - start
    for at in range(start, end):
        code = byte(data, at)
        is_letter = 0x61 <= code | 0x20 <= 0x7A
        kind = _DIGIT if 0x30 <= code <= 0x39 else (_LOWER if code & 0x20 else _UPPER) * is_letter
        word_length, word_kinds = (word_length + 1, word_kinds | kind) if kind else (0, 0)
        if code in (_AT, _PERCENT, _EQUALS) or word_length >= (16 if word_kinds & _DIGIT else 32):
            return True
        if kind and last and kind != last:
            turns += last != _UPPER or kind == _DIGIT or before_last == _UPPER
        digits, colons, kinds = digits + (kind == _DIGIT), colons + (code == _COLON), kinds | kind
        hex_digits += kind == _DIGIT or code == _DASH or (is_letter and code | 0x20 <= 0x66)
        is_joined |= (code == _UNDERSCORE and length >= 12) or (code == _DASH and length >= 20)
        last, before_last = kind, last
    is_hex = hex_digits == length and length >= (6 if digits else 16)
    is_prefixed = is_joined and kinds | _DIGIT == _DIGIT | _LOWER | _UPPER
    return (
        digits >= 4 or colons >= 2 or is_hex or is_prefixed or (length >= 10 and 4 * turns >= max(length, 16))
    )
