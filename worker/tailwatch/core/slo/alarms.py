"""The life of an alert: pending, firing, recovering, resolved."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np

from tailwatch.core.slo.conditions import Condition
from tailwatch.core.slo.objectives import Rule
from tailwatch.core.slo.series_index import SeriesIndex
from tailwatch.model.alerts import Kind, Reason
from tailwatch.model.blobs import pack, unpack
from tailwatch.model.series import Series, parse_series


@dataclass
class Alarm:
    """Stored by position: only ever append a field."""

    since_ms: int
    firing: bool = False
    healthy_since_ms: int | None = None
    held: bool = False  # fired under another definition, which a rolling update may bring back
    # As it fired, so that its resolution takes the same route.
    severity: str = ""
    labels: dict[str, str] = field(default_factory=dict)


class Change(NamedTuple):
    kind: Kind
    series: Series
    alarm: Alarm
    reason: Reason | None  # None when it fired


class Alarms:
    """The alerts of one objective that are pending or firing."""

    def __init__(self, rule: Rule, blob: bytes | None) -> None:
        self._rule, self._blob = rule, blob
        self._of_kind: dict[Kind, dict[Series, Alarm]] = {kind: {} for kind in get_args(Kind)}
        for kind, key, *fields in unpack(blob)[0] if blob else ():
            self._of_kind[kind][parse_series(key)] = Alarm(*fields)

    def __iter__(self) -> Iterator[tuple[Kind, Series, Alarm]]:
        for kind, alarms in self._of_kind.items():
            for series, alarm in alarms.items():
                yield kind, series, alarm

    def step(
        self, kind: Kind, condition: Condition, series_index: SeriesIndex, start_ms: int, end_ms: int
    ) -> list[Change]:
        """Apply one window's verdicts to the series_index's unjudged series."""
        alarms, changes = self._of_kind[kind], []
        for row in np.flatnonzero(condition.breach).tolist():
            if series_index.series[row] not in alarms:
                alarms[series_index.series[row]] = Alarm(start_ms)
                self._blob = None
        for series, alarm in list(alarms.items()):
            row = series_index.row_of[series]
            if not series_index.unjudged[row]:
                continue
            if alarm.firing:
                if self._has_recovered(alarm, condition.healthy[row], start_ms, end_ms):
                    changes += self.end(kind, [series], "recovered")
            elif not condition.breach[row]:
                self.end(kind, [series], "recovered")
            elif end_ms - alarm.since_ms >= self._rule.for_ms:
                changes += self.fire(kind, series, alarm.since_ms)
        return changes

    def fire(self, kind: Kind, series: Series, since_ms: int) -> list[Change]:
        if series in self._of_kind[kind] and self._of_kind[kind][series].firing:
            return []
        severity = "ticket" if kind == "slow_burn" else self._rule.severity
        alarm = Alarm(since_ms, firing=True, severity=severity, labels=self._rule.labels)
        self._of_kind[kind][series], self._blob = alarm, None
        return [Change(kind, series, alarm, None)]

    def end(self, kind: Kind, series: Iterable[Series], reason: Reason) -> list[Change]:
        """Resolve those that are firing, and forget those that are pending."""
        ended = [(one, alarm) for one in series if (alarm := self._of_kind[kind].pop(one, None))]
        if ended:
            self._blob = None
        return [Change(kind, one, alarm, reason) for one, alarm in ended if alarm.firing]

    def series(self, kind: Kind) -> list[Series]:
        return list(self._of_kind[kind])

    def hold(self, held: bool) -> None:
        """Keep what is firing now from resolving as recovered, or let it."""
        for _, _, alarm in self:
            alarm.held, self._blob = held and alarm.firing, None

    def snapshot(self) -> bytes:
        if self._blob is None:
            self._blob = pack([(kind, series, *vars(alarm).values()) for kind, series, alarm in self])
        return self._blob

    def _has_recovered(self, alarm: Alarm, healthy: bool, start_ms: int, end_ms: int) -> bool:
        if healthy == (alarm.healthy_since_ms is None):
            alarm.healthy_since_ms, self._blob = start_ms if healthy else None, None
        if alarm.healthy_since_ms is None or alarm.held:
            return False
        return end_ms - alarm.healthy_since_ms >= self._rule.keep_firing_for_ms
