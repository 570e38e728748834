"""Compiled steps over bytes: words, blocks, UTF-8 and decimal numbers.

They read whole words and blocks, so `data` must have SLACK bytes after `end`. Those never affect a result.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers

from tailwatch.native.compiling import Bytes, inlined

U64: Any = np.uint64  # an unsigned index also skips the test for a negative one
I64: Any = np.int64
# Callers leave out the first parameter of an intrinsic, which a type checker cannot know.
_intrinsic: Callable[[Any], Any] = extending.intrinsic
trailing_zeros: Any = numbers.trailing_zeros
BLOCK = 32
SLACK = 2 * BLOCK
_MAX_DIGITS = 18
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_WHOLE_POWERS = 10 ** np.arange(_MAX_DIGITS + 1, dtype=np.int64)
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.load(builder.bitcast(builder.gep(first, [arguments[1]]), kind.as_pointer()), align=1)


@_intrinsic
def load_word(_context: Any, data: Any, at: Any) -> Any:
    """The eight bytes at `at`. Numba runs only on little-endian machines."""
    return types.uint64(data, types.int64), partial(_load, kind=ir.IntType(64))


@_intrinsic
def bytes_within(_context: Any, data: Any, at: Any, least: Any, most: Any) -> Any:
    """A bit for each byte of the block at `at` that is from `least` to `most`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = _load(context, builder, signature, arguments, ir.VectorType(ir.IntType(8), BLOCK))
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), BLOCK), None)
        low, high = (
            builder.shuffle_vector(builder.insert_element(block, byte, ir.IntType(32)(0)), block, lanes)
            for byte in arguments[2:]
        )
        hits = builder.icmp_unsigned("<=", builder.sub(block, low), builder.sub(high, low))
        return builder.zext(builder.bitcast(hits, ir.IntType(BLOCK)), ir.IntType(64))

    return types.int64(data, types.int64, types.uint8, types.uint8), build


@_intrinsic
def _multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@inlined
def byte_at(data: Bytes, at: int) -> Any:
    return I64(data[U64(at)])


@inlined
def word_at(data: Bytes, at: int, end: int) -> Any:
    """Up to eight bytes from `at`, with zeros for those from `end` on."""
    return load_word(data, at) & _LOW_BYTES[U64(max(0, min(end - at, 8)))]


@inlined
def is_ascii(data: Bytes, at: int, end: int) -> bool:
    while end - at > BLOCK:
        if bytes_within(data, at, 0x80, 0xFF):
            return False
        at += BLOCK
    return bool(trailing_zeros(bytes_within(data, at, 0x80, 0xFF)) >= end - at)


@inlined
def is_utf8(data: Bytes, at: int, end: int) -> bool:
    """As strict as Python: no overlong form, no surrogate and nothing past U+10FFFF."""
    while at < end:
        lead = byte_at(data, at)
        at += 1
        if lead < 0x80:
            continue
        if not 0xC2 <= lead <= 0xF4:
            return False
        least = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        most = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        stop = at + (1 if lead < 0xE0 else 2 if lead < 0xF0 else 3)
        while at < stop:
            if at == end or not least <= byte_at(data, at) <= most:
                return False
            at, least, most = at + 1, 0x80, 0xBF
    return True


@inlined
def read_digits(data: Bytes, at: int, end: int, number: int) -> tuple[int, int]:
    """`number` with the digits at `at` appended, and where they end: past `end` if none or too many."""
    stop = min(end, at + trailing_zeros(~bytes_within(data, at, 0x30, 0x39)))
    if stop <= at:
        return 0, end + 1
    while at < stop:
        count = min(8, stop - at)
        if number >= _WHOLE_POWERS[U64(_MAX_DIGITS - count)]:
            return 0, end + 1
        # Join neighbours into pairs, fours and then all eight, with one multiplication each.
        word = load_word(data, at) << U64(64 - 8 * count)
        word = (word & U64(0x0F0F0F0F0F0F0F0F)) * U64(10 << 8 | 1) >> U64(8)
        word = (word & U64(0x00FF00FF00FF00FF)) * U64(100 << 16 | 1) >> U64(16)
        word = (word & U64(0x0000FFFF0000FFFF)) * U64(10_000 << 32 | 1) >> U64(32)
        number = number * _WHOLE_POWERS[U64(count)] + I64(word)
        at += 8
    return number, stop


@inlined
def divide_exactly(digits: int, decimals: int) -> float:
    """digits / 10**decimals, correctly rounded as by Python's `float`, or NaN where that is in doubt."""
    if not 0 <= decimals < len(_EXACT_POWERS):
        return np.nan
    power, rounded = _EXACT_POWERS[U64(decimals)], float(digits)
    quotient = rounded / power
    # The remainder of a rounded division is exact, so this correction is off by two roundings at most.
    correction = (_multiply_add(-quotient, power, rounded) + float(digits - int(rounded))) / power
    result: float = quotient + correction * (1 - 1e-12)
    return result if result == quotient + correction * (1 + 1e-12) else np.nan
