"""What one target has been told about one partition, what it has yet to be told, and when it may be."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from tailwatch.kafka.delivery_positions import Position, UndeliveredAlerts
from tailwatch.model.alerts import AlertRecord, Identity, alert_identity

# A pipeline that never catches up must still page.
PATIENCE_S = 300
MAX_WAITING = 10_000
_OLD_DATA_MS = 86_400_000


class ReadAlert(NamedTuple):
    offset: int
    record: AlertRecord
    written_ms: int
    read_ms: int  # on the wall clock, as is `written_ms`


@dataclass
class ServiceAlerts:
    """Order is kept within a service, and no further."""

    waiting: OrderedDict[int, ReadAlert] = field(default_factory=OrderedDict)  # by offset
    firing: dict[Identity, ReadAlert] = field(default_factory=dict)  # as far as the target has been told
    muted: set[Identity] = field(default_factory=set)  # of those, the tickets that a page has kept quiet

    @property
    def has_fired(self) -> bool:
        return any(alert.record["state"] == "firing" for alert in reversed(self.waiting.values()))


class Outbox:
    """Alerts wait here until the pipeline has caught up, and it is known which are long over."""

    def __init__(self, stored: Position, is_new: bool, long_ago_ms: int) -> None:
        self._stored, self._is_new, self._long_ago_ms = stored, is_new, long_ago_ms
        self.services: dict[str, ServiceAlerts] = {}
        self._waiting_count = 0
        self._withdrawable: dict[Identity, int] = {}  # the offsets of firing records that were never tried
        self._read = self._released = 0
        self._latest_verdict_ms: int | None = None
        self.loaded = False  # until the topic has been read to its end, any alert may turn out to be over

    def __len__(self) -> int:
        return self._waiting_count

    @property
    def read_from(self) -> int:
        """It needs every record from this offset on, and before it only those in `listed`."""
        return max(self._read, self._stored.listed_until)

    @property
    def listed(self) -> set[int]:
        return {offset for offset in self._stored.waiting | self._stored.firing if offset >= self._read}

    def position(self) -> Position:
        services = self.services.values()
        waiting = frozenset(offset for own in services for offset in own.waiting)
        firing = frozenset(alert.offset for own in services for alert in own.firing.values())
        muted = frozenset(own.firing[identity].offset for own in services for identity in own.muted)
        return Position(min(waiting, default=self._read), self._read, waiting, firing, muted)

    def add(self, alert: ReadAlert) -> None:
        """In the order of the topic. A record that is read again, for another target, changes nothing."""
        offset, stored = alert.offset, self._stored
        if offset < self._read:
            return
        self._read = offset + 1
        if offset in stored.firing or stored.listed_until <= offset < stored.offset:
            self._note_told(alert)
        elif offset in stored.waiting or offset >= stored.listed_until:
            self._wait(alert)

    def reach_end(self, offset: int, caught_up: bool, latest_verdict_ms: int | None) -> bool:
        """All that was committed has been added, up to this offset. Returns whether more may be due."""
        before = self.loaded, self._released
        self.loaded, self._read, self._latest_verdict_ms = True, max(self._read, offset), latest_verdict_ms
        if caught_up:
            self._released = offset
        return before != (self.loaded, self._released)

    def first_due(self, service: str, now_ms: int) -> ReadAlert | None:
        own = self.services.get(service)
        first = next(iter(own.waiting.values()), None) if own else None
        return first if first and self._is_due(first, now_ms) else None

    def take(self, service: str, now_ms: int, at_most: int | None = None) -> list[ReadAlert]:
        """A service's alerts that may be sent now. Each stays until `done`, and cannot be withdrawn."""
        waiting = self.services[service].waiting.values() if service in self.services else ()
        taken = list(takewhile(lambda alert: self._is_due(alert, now_ms), islice(waiting, at_most)))
        for alert in taken:
            if self._withdrawable.get(identity := alert_identity(alert.record)) == alert.offset:
                del self._withdrawable[identity]
        return taken

    def done(self, alerts: Iterable[ReadAlert]) -> None:
        for alert in alerts:
            del self.services[alert.record["service"]].waiting[alert.offset]
            self._waiting_count -= 1
            self._note_told(alert)

    def undelivered(self, now_ms: int) -> UndeliveredAlerts | None:
        """Leaves out the services whose alerts are held back on purpose."""
        due = {name: first for name in self.services if (first := self.first_due(name, now_ms))}
        if not due:
            return None
        count = sum(len(self.services[name].waiting) for name in due)
        return UndeliveredAlerts(count, min(first.written_ms for first in due.values()))

    def _wait(self, alert: ReadAlert) -> None:
        service, identity = alert.record["service"], alert_identity(alert.record)
        own = self.services.setdefault(service, ServiceAlerts())
        if alert.record["state"] == "firing":
            self._withdrawable[identity] = alert.offset
        elif (fired := self._withdrawable.pop(identity, None)) is not None and self._is_history(alert):
            del own.waiting[fired]
            self._waiting_count -= 1
            self._forget_if_empty(service)
            return
        own.waiting[alert.offset] = alert
        self._waiting_count += 1

    def _note_told(self, alert: ReadAlert) -> None:
        service, identity = alert.record["service"], alert_identity(alert.record)
        own = self.services.setdefault(service, ServiceAlerts())
        if alert.record["state"] == "firing":
            own.firing[identity] = alert
            if alert.offset in self._stored.muted:
                own.muted.add(identity)
        else:
            own.firing.pop(identity, None)
            own.muted.discard(identity)
            self._forget_if_empty(service)

    def _forget_if_empty(self, service: str) -> None:
        if not (self.services[service].waiting or self.services[service].firing):
            del self.services[service]

    def _is_due(self, alert: ReadAlert, now_ms: int) -> bool:
        released = alert.offset < self._released or now_ms - alert.read_ms >= PATIENCE_S * 1000
        return self.loaded and released and not self._is_from_old_data(alert.record, now_ms)

    def _is_from_old_data(self, record: AlertRecord, now_ms: int) -> bool:
        """An alert left firing by data that ends over a day ago waits for newer data."""
        if record["state"] != "firing" or self._latest_verdict_ms is None:
            return False
        return now_ms - max(record["at"], self._latest_verdict_ms) > _OLD_DATA_MS

    def _is_history(self, resolved: ReadAlert) -> bool:
        """An incident that only a backlog revealed, or that was over before the target was set up."""
        known_ms = resolved.read_ms if self._is_new else resolved.written_ms
        return known_ms - resolved.record["at"] > self._long_ago_ms or len(self) > MAX_WAITING


def first_position(others: Iterable[Position]) -> Position:
    """For a new target: what another's position lists as firing or waiting spares it reading history."""
    other = max(others, key=lambda position: position.listed_until, default=Position(0))
    return Position(0, other.listed_until, other.waiting | other.firing)
