"""Compiled steps over bytes: whole words, UTF-8, and decimal numbers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tailwatch.compiled import Bytes, inlined

U64: Any = np.uint64
HIGH_BITS = U64(0x8080808080808080)
MAX_DIGITS = 18
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # each is exact


@intrinsic  # type: ignore[untyped-decorator]
def load_word(_context: Any, data: Any, at: Any) -> Any:
    """The eight bytes at `at`, which the caller knows to lie in `data`. Numba runs only little-endian."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(first, [arguments[1]]), ir.IntType(64).as_pointer())
        return builder.load(address, align=1)

    return types.uint64(data, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@inlined
def byte_at(data: Bytes, at: int, end: int) -> int:
    """The byte at `at`, or -1 from `end` on."""
    return np.int64(data[U64(at)]) if at < end else -1  # type: ignore[return-value]


@inlined
def word_at(data: Bytes, at: int, end: int) -> Any:
    """Up to eight bytes from `at`, with zeros for those from `end` on. Needs at < end <= len(data)."""
    # Near the buffer's end, load its last word and shift. The walk refuses a buffer shorter than one.
    start = min(at, len(data) - 8)
    word = load_word(data, start) >> U64(8 * (at - start))
    return word & (~U64(0) >> U64(64 - 8 * min(end - at, 8)))


@inlined
def is_ascii(data: Bytes, at: int, end: int) -> bool:
    if end - at < 8:
        return at >= end or word_at(data, at, end) & HIGH_BITS == U64(0)  # type: ignore[no-any-return]
    seen = load_word(data, end - 8)
    while at < end - 8 and seen & HIGH_BITS == U64(0):
        seen |= load_word(data, at)
        at += 8
    return seen & HIGH_BITS == U64(0)  # type: ignore[no-any-return]


@inlined
def is_utf8(data: Bytes, at: int, end: int) -> bool:
    """As strict as Python: no overlong form, no surrogate and nothing past U+10FFFF."""
    while at < end:
        lead = byte_at(data, at, end)
        at += 1
        if lead < 0x80:
            continue
        if not 0xC2 <= lead <= 0xF4:
            return False
        least = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        most = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        for _ in range(1 if lead < 0xE0 else 2 if lead < 0xF0 else 3):
            if not least <= byte_at(data, at, end) <= most:
                return False
            at, least, most = at + 1, 0x80, 0xBF
    return True


@inlined
def read_digits(data: Bytes, at: int, end: int, number: int) -> tuple[int, int]:
    """`number` with the digits at `at` appended, and where they end. It is -1 past MAX_DIGITS."""
    while at < end:
        digit = byte_at(data, at, end) - 0x30
        if not 0 <= digit <= 9:
            break
        if number >= 10 ** (MAX_DIGITS - 1):
            return -1, at
        number = number * 10 + digit
        at += 1
    return number, at


@inlined
def divide_exactly(digits: int, decimals: int) -> float:
    """digits / 10**decimals, correctly rounded as Python's `float` does it, or NaN where that is in doubt."""
    if not 0 <= decimals < len(_POWERS_OF_TEN):
        return np.nan
    power, rounded = _POWERS_OF_TEN[decimals], float(digits)
    quotient: float = rounded / power
    if digits <= 1 << 53:
        return quotient  # both operands are exact
    # The remainder of a rounded division is exact, so this correction is off by two roundings at most.
    correction = (_multiply_add(-quotient, power, rounded) + float(digits - int(rounded))) / power
    result: float = quotient + correction * (1 - 1e-12)
    return result if result == quotient + correction * (1 + 1e-12) else np.nan
