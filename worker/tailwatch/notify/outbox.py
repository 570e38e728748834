"""What one target has yet to be told about one partition, and when it may be told."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from tailwatch.core.slo.objectives import DAY_MS
from tailwatch.model.alerts import AlertRecord, Identity, alert_identity

# A pipeline that never catches up must still page.
PATIENCE_S = 300
MAX_WAITING = 10_000


class WaitingAlert(NamedTuple):
    offset: int
    record: AlertRecord
    written_ms: int
    read_ms: int  # both on the wall clock


class Outbox:
    """Alerts wait here, in order, until the pipeline has caught up and it is known which are long over."""

    def __init__(self, delivered: int | None, long_ago_ms: int) -> None:
        """`delivered` is the target's stored position, if it has one."""
        self._delivered, self._is_new, self._long_ago_ms = delivered or 0, delivered is None, long_ago_ms
        self._waiting: OrderedDict[int, WaitingAlert] = OrderedDict()
        self._untold: dict[Identity, int] = {}  # the offsets of firing records that can still be withdrawn
        self._read = self._released = 0
        self._latest_verdict_ms: int | None = None
        self.loaded = False  # until the topic has been read to its end, any alert may turn out to be over
        self.told_firing: dict[Identity, AlertRecord] = {}  # as of the stored position

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def position(self) -> int:
        """The offset before which nothing is left to deliver."""
        return next(iter(self._waiting), self._read)

    def add(self, entry: WaitingAlert) -> None:
        record, identity = entry.record, alert_identity(entry.record)
        if entry.offset < self._delivered:
            self.told_firing[identity] = record
            if record["state"] != "firing":
                del self.told_firing[identity]
        elif record["state"] == "firing":
            self._waiting[entry.offset] = entry
            self._untold[identity] = entry.offset
        elif (fired := self._untold.pop(identity, None)) is not None and self._is_history(entry):
            del self._waiting[fired]
        else:
            self._waiting[entry.offset] = entry

    def reach_end(self, offset: int, caught_up: bool, latest_verdict_ms: int | None) -> None:
        """All that was committed has been added, up to this offset."""
        self.loaded, self._read, self._latest_verdict_ms = True, offset, latest_verdict_ms
        self._delivered = min(self._delivered, offset)  # a position past the end is from an earlier topic
        if caught_up:
            self._released = offset

    def due(self, now_ms: int) -> Iterator[WaitingAlert]:
        """What may be sent now. Each stays until `done`, and can no longer be withdrawn."""
        for offset, entry in self._waiting.items() if self.loaded else ():
            if offset >= self._released and now_ms - entry.read_ms < PATIENCE_S * 1000:
                return
            if self._is_from_old_data(entry.record, now_ms):
                return
            if self._untold.get(identity := alert_identity(entry.record)) == offset:
                del self._untold[identity]
            yield entry

    def done(self, entry: WaitingAlert) -> None:
        del self._waiting[entry.offset]

    def _is_from_old_data(self, record: AlertRecord, now_ms: int) -> bool:
        """An alert left firing by data that ends over a day ago waits for newer data."""
        if record["state"] != "firing" or self._latest_verdict_ms is None:
            return False
        return now_ms - max(record["at"], self._latest_verdict_ms) > DAY_MS

    def _is_history(self, resolved: WaitingAlert) -> bool:
        """An incident that only a backlog revealed, or that was over before the target was set up."""
        known_ms = resolved.read_ms if self._is_new else resolved.written_ms
        return known_ms - resolved.record["at"] > self._long_ago_ms or len(self) > MAX_WAITING
