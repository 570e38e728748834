"""Counts the records that compiled code left to the plain decoder, and says why."""

import logging
from collections import Counter

log = logging.getLogger(__name__)

REASONS = {
    "format": "no plan covers their format or schema with these settings",
    "structure": "a named field is repeated, or is in an unusual place or of an unusual type",
    "time": "the time is spelled in an unusual way",
    "latency": "the latency is spelled in an unusual way",
    "naming": "the fields that name their series have very long or very many values",
    "invalid": "they cannot be counted, and become dead letters",
}
# A log line needs this many slow records, and this share of those read since the last such number.
_ENOUGH_RECORDS, _ENOUGH_SHARE = 100, 0.01


class SlowPathLog:
    """Writes one line when a reason first matters."""

    def __init__(self) -> None:
        self._records = 0
        self._slow: Counter[str] = Counter()
        self._told: set[str] = set()

    def add(self, records: int, slow: Counter[str]) -> None:
        self._records += records
        if not slow:
            return
        self._slow += slow
        if self._slow.total() >= _ENOUGH_RECORDS:
            reason, count = self._slow.most_common(1)[0]
            if reason not in self._told and count >= _ENOUGH_SHARE * self._records:
                self._told.add(reason)
                log.info("%s", summarize(self._records, self._slow))
            self._records, self._slow = 0, Counter()


def summarize(records: int, slow: Counter[str]) -> str:
    reasons = "; ".join(f"{count:,} because {REASONS[reason]}" for reason, count in slow.most_common())
    return f"{slow.total() / records:.1%} of {records:,} records took the slow path: {reasons}"
