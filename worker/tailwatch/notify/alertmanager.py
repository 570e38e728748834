"""One Alertmanager replica, through API v2. Alerts there lapse unless they are sent again and again."""

import re
import time
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from tailwatch.config.settings import Settings
from tailwatch.core.slo.wording import details, subject, summary
from tailwatch.model.alerts import AlertRecord, Kind
from tailwatch.model.times import format_time
from tailwatch.notify.metrics import DeliveryMetrics
from tailwatch.notify.outbox import Outbox, WaitingAlert
from tailwatch.notify.positions import DeliveryPositions
from tailwatch.notify.target import Target
from tailwatch.runtime import wall_clock

RESEND_S = 30.0
LIFETIME_MS = 15 * 60_000  # so that a worker that is down resolves nothing
REPEAT_RESOLVED_MS = 5 * 60_000
HEARTBEAT_LIFETIME_MS = 2 * 60_000
MOVING_MS = 15_000  # the pipeline reports several times in this long
_BATCH = 200
_PATH = "/api/v2/alerts"
_NAMES: dict[Kind, str] = {
    "quantile": "TailwatchLatencyHigh",
    "fast_burn": "TailwatchFastBurn",
    "slow_burn": "TailwatchSlowBurn",
    "no_data": "TailwatchNoData",
}


@dataclass
class _Page:
    labels: dict[str, str]
    annotations: dict[str, str]
    starts_ms: int
    ends_ms: int | None = None  # None while it fires
    due_at: float = 0  # on the monotonic clock


_Pages = dict[frozenset[tuple[str, str]], _Page]


class Alertmanager(Target):
    def __init__(
        self, number: int, settings: Settings, positions: DeliveryPositions, metrics: DeliveryMetrics
    ) -> None:
        url = urlsplit(settings.alertmanager[number])
        url = url._replace(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)
        # The position follows the replica when the list is reordered or a password changes.
        replica = blake2b(f"{url.hostname}:{url.port}{url.path}".encode(), digest_size=4).hexdigest()
        headers = settings.notify.alertmanager_headers
        super().__init__(
            f"alertmanager.{number}", url.geturl(), headers, positions, metrics, f"alertmanager.{replica}"
        )
        self._prefix, self._link = settings.prefix, settings.notify.external_url
        self._pages: WeakKeyDictionary[Outbox, _Pages] = WeakKeyDictionary()  # they go with their partition
        self._heartbeats: WeakKeyDictionary[Outbox, _Page] = WeakKeyDictionary()
        self.moved_ms: dict[int, int] = {}  # when each partition last moved; empty if there is no heartbeat

    def _deliver(self) -> bool:
        now_ms = wall_clock.now_ms()
        with self.lock:
            loaded = {number: outbox for number, outbox in self.outboxes.items() if outbox.loaded}
            taken = {outbox: list(outbox.due(now_ms)) for outbox in loaded.values()}
        pages = [page for outbox, entries in taken.items() for page in self._update(outbox, entries, now_ms)]
        pages += [
            page for number, outbox in loaded.items() if (page := self._heartbeat(number, outbox, now_ms))
        ]
        # News goes before repeats.
        due = sorted(
            (page for page in pages if page.due_at <= time.monotonic()), key=lambda page: page.due_at
        )
        for first in range(0, len(due), _BATCH):
            batch = due[first : first + _BATCH]
            self._post([self._postable(page) for page in batch])
            for page in batch:
                page.due_at = time.monotonic() + RESEND_S
        with self.lock:
            for outbox, entries in taken.items():
                for entry in entries:
                    outbox.done(entry)
        return False

    def _update(self, outbox: Outbox, entries: list[WaitingAlert], now_ms: int) -> list[_Page]:
        """A partition's pages, after these entries. Doing it twice changes nothing."""
        pages = self._pages.setdefault(outbox, {})
        records = [*outbox.told_firing.values(), *(entry.record for entry in entries)]
        outbox.told_firing.clear()
        for record in records:
            labels = self._labels(record)
            key = frozenset(labels.items())
            if record["state"] == "firing" or key not in pages:
                pages[key] = _Page(labels, _annotations(record), min(record["at"], now_ms))
            if record["state"] != "firing":
                # It keeps the annotations that say what the incident was.
                pages[key].annotations["resolution"] = summary(record)
                pages[key].ends_ms, pages[key].due_at = now_ms, 0
        for key, page in list(pages.items()):
            if page.ends_ms and now_ms - page.ends_ms > REPEAT_RESOLVED_MS:
                del pages[key]
        return list(pages.values())

    def _heartbeat(self, partition: int, outbox: Outbox, now_ms: int) -> _Page | None:
        moved_ms = self.moved_ms.get(partition, 0)
        if now_ms - moved_ms > MOVING_MS:
            return None
        labels = {"alertname": "TailwatchHeartbeat", "tailwatch": self._prefix, "severity": "none"}
        annotations = {"summary": "Always firing while this partition of the pipeline moves."}
        page = _Page(labels | {"partition": str(partition)}, annotations, now_ms)
        page = self._heartbeats.setdefault(outbox, page)
        page.ends_ms = moved_ms + HEARTBEAT_LIFETIME_MS
        return page

    def _labels(self, record: AlertRecord) -> dict[str, str]:
        labels = record["extra_labels"] | {
            "alertname": _NAMES.get(record["kind"], "Tailwatch"),
            "tailwatch": self._prefix,
            "objective": record["objective"],
            "kind": record["kind"],
            "service": record["service"],
            "severity": record["severity"],
        }
        for name, value in sorted(record["labels"].items()):
            name = re.sub(r"[^A-Za-z0-9_]", "_", name)
            while name in labels or not re.match(r"[A-Za-z_]", name):
                name = f"label_{name}"
            labels[name] = value
        return labels

    def _postable(self, page: _Page) -> dict[str, Any]:
        ends_ms = page.ends_ms or wall_clock.now_ms() + LIFETIME_MS
        return {
            "labels": page.labels,
            "annotations": page.annotations,
            "startsAt": format_time(min(page.starts_ms, ends_ms)),
            "endsAt": format_time(ends_ms),
            **({"generatorURL": self._link} if self._link else {}),
        }


def _annotations(record: AlertRecord) -> dict[str, str]:
    sections = details(record)
    return {
        "summary": f"{subject(record)}: {summary(record)}",
        "description": "\n".join(line for lines in sections.values() for line in lines),
        **{heading: "\n".join(lines) for heading, lines in sections.items()},
        **({"runbook_url": record["runbook"]} if record["runbook"] else {}),
    }
