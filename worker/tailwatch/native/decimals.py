"""Decimal numbers in compiled code, with exactly the results that Python gives. Else they say NaN."""

import numpy as np

from tailwatch.native.compiling import Bytes, called, inlined
from tailwatch.native.intrinsics import byte, get, little64, multiply_add, shift_right
from tailwatch.native.scanning import FAR, count_digits

POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.int64)
# What may be multiplied by each power, and then still have a latency added, within 63 bits.
SCALABLE_BELOW = 8 * 10**18 // POWERS_OF_TEN
SHORT = 10**15  # a double keeps any number of fewer digits than this has
_EXACT_POWERS = np.array([float(10**exponent) for exponent in range(23)])
_EXACT_WHOLE = 1 << 53
_DOT, _MINUS, _PLUS, _E = b".-+e"


@inlined
def read_digits(data: Bytes, at: int, end: int, number: int) -> tuple[int, int]:
    """`number` with the digits at `at` appended, and where they end: FAR if there are none or too many."""
    stop = min(end, at + count_digits(data, at))
    if stop <= at:
        return 0, FAR
    while at < stop:
        count = min(8, stop - at)
        if number >= get(SCALABLE_BELOW, count):
            return 0, FAR
        number = number * get(POWERS_OF_TEN, count) + from_digits(little64(data, at), count)
        at += 8
    return number, stop


@inlined
def from_digits(word: int, count: int) -> int:
    """The number that a word's first `count` bytes spell. Joins them into pairs, fours and all eight."""
    word = shift_right((word << 64 - 8 * count & 0x0F0F0F0F0F0F0F0F) * (10 << 8 | 1), 8)
    word = shift_right((word & 0x00FF00FF00FF00FF) * (100 << 16 | 1), 16)
    return shift_right((word & 0x0000FFFF0000FFFF) * (10_000 << 32 | 1), 32)


@inlined
def read_short_decimal(data: Bytes, at: int, size: int) -> tuple[int, int]:
    """The digits and decimals of one like 12 or 12.5, with up to 7 and 8 digits. Else digits of -1."""
    whole = min(count_digits(data, at), size)
    decimals = size - whole - 1
    if not 0 < whole < 8:
        return -1, 0
    digits = from_digits(little64(data, at), whole)
    if whole == size:
        return digits, 0
    if byte(data, at + whole) != _DOT or not 0 < decimals <= min(8, count_digits(data, at + whole + 1)):
        return -1, 0
    return digits * get(POWERS_OF_TEN, decimals) + from_digits(
        little64(data, at + whole + 1), decimals
    ), decimals


@called
def read_decimal(data: Bytes, at: int, end: int) -> tuple[int, int, bool, int]:
    """One with no sign: its digits, how many are decimals, whether it is an integer, and its end or FAR."""
    digits, at = read_digits(data, at, end, 0)
    decimals, whole_end = 0, at
    if at < end and byte(data, at) == _DOT:
        digits, stop = read_digits(data, at + 1, end, digits)
        decimals, at = stop - at - 1, stop
    if at < end and byte(data, at) | 0x20 == _E:
        sign = byte(data, at + 1)
        exponent, at = read_digits(data, at + 1 + (sign == _MINUS) + (sign == _PLUS), end, 0)
        decimals += exponent if sign == _MINUS else -exponent
    return digits, decimals, at == whole_end, at if abs(decimals) < 99 else FAR


@inlined
def to_float(digits: int, decimals: int) -> float:
    """digits / 10**decimals, correctly rounded."""
    if abs(decimals) >= len(_EXACT_POWERS) or digits < 0:
        return np.nan
    power: float = _EXACT_POWERS[abs(decimals)]
    rounded = float(digits)
    if digits <= _EXACT_WHOLE:
        return rounded / power if decimals >= 0 else rounded * power
    if decimals < 0 or digits >= get(SCALABLE_BELOW, 0):
        return np.nan
    quotient = rounded / power
    # The remainder of a rounded division is exact, so this correction is off by two roundings at most.
    correction = (multiply_add(-quotient, power, rounded) + float(digits - int(rounded))) / power
    result = quotient + correction * (1 - 1e-12)
    return result if result == quotient + correction * (1 + 1e-12) else np.nan


@called
def to_short_decimal(number: float) -> tuple[int, int]:
    """The digits and decimals of a number from 1e-8 to SHORT, if 15 digits spell it. Else digits of -1."""
    decimals = len(_EXACT_POWERS) - 1
    while decimals and number * _EXACT_POWERS[decimals] >= SHORT:
        decimals -= 1
    digits = np.rint(number * _EXACT_POWERS[decimals])
    return int(digits) if digits / _EXACT_POWERS[decimals] == number else -1, decimals
