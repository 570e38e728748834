"""Times and latencies as records spell them. Units are converted in decimal, so 1.1 s is exactly 1100 ms."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from dateutil import parser

from tailwatch.config.inputs import Unit
from tailwatch.config.units import parse_latency_ms
from tailwatch.model.times import EPOCH
from tailwatch.model.validity import Invalid, shown

NS_PER_MS = 1_000_000
_NS_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
_MICROSECOND = timedelta(microseconds=1)
_LONGEST_SPELLING = 64


def read_time_ns(value: object, unit: Unit) -> int:
    number = _number(value)
    if isinstance(number, int):
        return int(number * 10 ** _NS_DIGITS[unit])
    if number is not None and abs(number) < 1e30:
        return math.floor(Decimal(repr(number)).scaleb(_NS_DIGITS[unit]))
    if number is None and isinstance(value, str) and len(value) <= _LONGEST_SPELLING:
        value = _read_date(value.strip())
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // _MICROSECOND * 1000
    raise _not_a_time(value)


def read_latency_ms(value: object, unit: Unit) -> float:
    number = _number(value)
    if number is not None:
        return float(number if unit == "ms" else Decimal(repr(number)).scaleb(_NS_DIGITS[unit] - 6))
    if isinstance(value, str) and len(value) <= _LONGEST_SPELLING:
        with suppress(ValueError):
            return parse_latency_ms(value)
    raise Invalid("bad_latency", f"the latency {shown(value)} is not a number")


def _number(value: object) -> int | float | None:
    if isinstance(value, str) and len(value) <= _LONGEST_SPELLING:
        try:
            return int(value) if value.strip().isdecimal() else float(value)
        except ValueError:
            return None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _read_date(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil reads GMT+2 as POSIX does: two hours behind.
    plain = re.sub(r"(GMT|UTC)(?=[+-])", "", text)
    # Two readings agree only if the text gives the whole date, and in an order that is clear.
    guesses = ((datetime(2000, 1, 1), False), (datetime(2004, 3, 2), not text[:4].isdecimal()))
    try:
        one, other = (
            parser.parse(plain, default=day, dayfirst=first, tzinfos=_zone) for day, first in guesses
        )
        if one == other and abs(one.utcoffset() or timedelta()) < timedelta(days=1):
            return one
    except (ValueError, ArithmeticError):
        raise _not_a_time(text) from None
    raise Invalid("bad_time", f"the time {text!r} is ambiguous; write it like 2026-01-05T10:00:00Z")


def _zone(name: str | None, offset_s: int | None) -> int:
    if name and offset_s is None:
        raise ValueError("an abbreviation can stand for several zones")
    return offset_s or 0


def _not_a_time(value: object) -> Invalid:
    return Invalid("bad_time", f"the time {shown(value)} is neither a number nor like 2026-01-05T10:00:00Z")
