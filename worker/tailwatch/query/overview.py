"""How every service stands now, and a service's latest alerts, from the ends of the output topics."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from cachetools import LRUCache

from tailwatch.config.settings import Settings
from tailwatch.digest import Digests
from tailwatch.kafka.routing import partition_of
from tailwatch.model.alerts import STATES, AlertRecord, alert_json
from tailwatch.model.record_forms import SchemaName
from tailwatch.model.times import format_time
from tailwatch.outputs.encodings import OutputReader
from tailwatch.query.log import Entry, Log, OutputPartition
from tailwatch.query.merging import merge_by

MAX_SERVICES = 1000
MAX_ALERTS = 100
TAIL_RECORDS = 10_000
FORGET_AFTER_MS = 86_400_000
_QUANTILES = (0.5, 0.99, 0.999)
_ORDER = (*STATES, None)

Record = dict[str, Any]


@dataclass
class _Alerts:
    position: int = 0
    entries: deque[Entry] = field(default_factory=lambda: deque(maxlen=MAX_ALERTS))


class Overview:
    """For one thread. Each call reads only what has been written since the last."""

    def __init__(self, settings: Settings, log: Log) -> None:
        self._topics = settings.topics
        self._log = log
        self._reader = OutputReader(settings)
        self._positions: dict[OutputPartition, int] = {}
        self._statuses: dict[str, Record] = {}
        self._windows: dict[str, Record] = {}
        self._alerts: LRUCache[str, _Alerts] = LRUCache(64)

    def services(self) -> Record:
        """Worst first. One that is a day behind the newest is left out, unless it has an alert firing."""
        for partition in self._log.partitions(self._topics.digests):
            self._note_windows(list(self._news(partition, TAIL_RECORDS)))
        for partition in self._log.partitions(self._topics.status):
            latest = {entry.key: entry for entry in self._news(partition)}
            self._statuses |= {
                status["service"]: status for status in self._decoded("status", latest.values())
            }
        self._forget_old()
        services = sorted(map(self._service, self._statuses.keys() | self._windows.keys()), key=_urgency)
        return {"services": services[:MAX_SERVICES], "omitted": len(services[MAX_SERVICES:])}

    def alerts(self, service: str) -> Record:
        """Newest first."""
        partitions = self._log.partitions(self._topics.alerts)
        partition = partitions[partition_of(service, len(partitions))]
        known = self._alerts.setdefault(service, _Alerts())
        unread = _unread(self._log.extent(partition), known.position)[-TAIL_RECORDS:]
        for entries, position in self._log.read(partition, unread, service.encode()):
            known.entries.extend(entries)
            known.position = position
        by_id = {alert["id"]: alert for alert in self._decoded("alert", known.entries)}
        return {"alerts": [alert_json(cast(AlertRecord, alert)) for alert in reversed(by_id.values())]}

    def _news(self, partition: OutputPartition, at_most: int = 0) -> Iterator[Entry]:
        extent = self._log.extent(partition)
        for entries, _ in self._log.read(
            partition, _unread(extent, self._positions.get(partition, 0))[-at_most:]
        ):
            yield from entries
        self._positions[partition] = extent.stop

    def _decoded(self, schema_name: SchemaName, entries: Iterable[Entry]) -> Iterator[Record]:
        for entry in entries:
            try:
                yield self._reader.decode(schema_name, entry.value)
            except ValueError:
                continue  # One stranger's record must not blank the page.

    def _note_windows(self, entries: list[Entry]) -> None:
        """Merge the series of each service's newest window. Going backwards spares decoding the rest."""
        newest: dict[str, dict[str, Record]] = {}
        ranks: dict[str, tuple[int, bool]] = {}
        finished: set[bytes] = set()
        for record in self._decoded(
            "digest", (entry for entry in reversed(entries) if entry.key not in finished)
        ):
            service, rank = record["service"], (record["end"], not record["late"])
            if service not in ranks or rank > ranks[service]:
                ranks[service], newest[service] = rank, {}
            if rank == ranks[service]:
                newest[service][record["id"]] = record
            elif not record["late"]:
                finished.add(service.encode())
        records = [record for by_id in newest.values() for record in by_id.values()]
        digests, faults = Digests.from_row_bytes([record["digest"] for record in records])
        sound = [record for index, record in enumerate(records) if index not in faults]
        if not sound:
            return
        spans = {record["service"]: (record["start"], record["end"]) for record in sound}
        rows = {service: row for row, service in enumerate(spans)}
        merged = merge_by(digests, [rows[record["service"]] for record in sound])
        for (service, (start, end)), count, values in zip(
            spans.items(), merged.count.tolist(), merged.quantiles(_QUANTILES).tolist(), strict=True
        ):
            if service not in self._windows or self._windows[service]["end"] < end:
                quantiles = dict(zip(map(str, _QUANTILES), values, strict=True))
                self._windows[service] = {"start": start, "end": end, "count": count, "quantiles": quantiles}

    def _forget_old(self) -> None:
        # By the newest window, so that a backlog is shown: in silence a status's time follows the clock.
        oldest = max((window["end"] for window in self._windows.values()), default=0) - FORGET_AFTER_MS
        self._statuses = {
            name: status
            for name, status in self._statuses.items()
            if any(status["at"] >= oldest or verdict["firing"] for verdict in status["verdicts"])
        }
        self._windows = {
            name: window
            for name, window in self._windows.items()
            if window["end"] >= oldest or name in self._statuses
        }

    def _service(self, name: str) -> Record:
        window, status = self._windows.get(name), self._statuses.get(name, {"verdicts": [], "omitted": 0})
        verdicts = [
            verdict | {"last_seen": format_time(verdict["last_seen"])} for verdict in status["verdicts"]
        ]
        return {
            "service": name,
            "state": verdicts[0]["state"] if verdicts else None,
            "window": window and window | {edge: format_time(window[edge]) for edge in ("start", "end")},
            "verdicts": verdicts,
            "omitted": status["omitted"],
        }


def _urgency(service: Record) -> tuple[bool, int, str]:
    # A silent service is `no_data` whether or not an alert of its is firing.
    firing = any(verdict["firing"] for verdict in service["verdicts"])
    return not firing, _ORDER.index(service["state"]), service["service"]


def _unread(extent: range, position: int) -> range:
    # A position past the end is from an earlier topic of the same name.
    return range(position, extent.stop) if extent.start <= position <= extent.stop else extent
