"""The time now. The core never reads it; it is passed in."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
