"""Closed windows in, alerts out, for the services of one partition."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from heapq import nsmallest
from itertools import compress
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import orjson

from tailwatch.config.settings import Settings
from tailwatch.core.slo.evidence_buffer import Estimate, EvidenceBuffer, EvidenceParts
from tailwatch.core.slo.objectives import Objectives, Rule
from tailwatch.core.slo.series_index import NEVER
from tailwatch.core.slo.tracker import Outcome, Tracker, stored_rule
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats
from tailwatch.model.alerts import STATES, AlertRecord, Evidence, State, StatusRecord, VerdictRecord
from tailwatch.model.blobs import check_version, pack, unpack
from tailwatch.model.series import CACHED_SERIES, Series

HANDOVER_MS = 180_000
MAX_VERDICTS = 200
_BACKLOG_MS = 3_600_000


class Verdict(NamedTuple):
    objective: str
    series: Series
    state: State
    budget_remaining: float | None
    firing: bool  # also while its state is no_data


@dataclass
class _Handover:
    """An objective was changed or removed, but in a rolling update the next owner may still have it."""

    removed: bool
    until_wall_ms: int | None = None  # set by the first `advance`


class Judge:
    """Not thread-safe. Raises TailwatchError on contradictory objectives, or blobs of an unknown version."""

    def __init__(
        self, settings: Settings, origin: str, blobs: Mapping[str, bytes] = MappingProxyType({})
    ) -> None:
        self._origin, self._window_ms, self._max_series = origin, settings.window.ms, settings.max_series
        self._evidence = EvidenceBuffer(settings.shape)
        self._rules = {rule.name: rule for rule in Objectives(settings).rules}
        self._routes = lru_cache(maxsize=CACHED_SERIES)(self._route)
        self._trackers: dict[str, Tracker] = {}
        self._handovers: dict[str, _Handover] = {}
        self._changed_services: set[str] = set()
        self._sequence = 0
        self._blobs = dict(blobs)
        self._restore(blobs)
        self._closed_ms = self.latest_verdict_ms
        self._event_ms = self._clock_ms = self._expired_ms = self._closed_ms
        self._wall_ms: int | None = None

    def close_window(
        self, start_ms: int, end_ms: int, series: Sequence[Series], digests: Digests, evidence: EvidenceParts
    ) -> list[AlertRecord]:
        """Windows come in time order, and their series are distinct."""
        if not self._rules:
            return []
        self._clock_ms = start_ms
        alerts = self._pass_time(start_ms)
        self._closed_ms = self._clock_ms = end_ms
        self._evidence.add(end_ms, series, digests, evidence)
        exceeded_ms = self._count(end_ms, series, digests, now_ms=end_ms)
        alerts += self._judge(end_ms) + self._pass_time(end_ms)
        self._evidence.trim_latest(exceeded_ms)
        rules = self._rules.values()
        if rules and not any(rule.burn_rates for rule in rules):  # those reach back for days
            busy = compress(series, (digests.count >= max(rule.min_samples for rule in rules)).tolist())
            self._evidence.thin(end_ms - max(rule.lookback_ms for rule in rules), set(busy))
        return alerts

    def add_late(
        self, start_ms: int, series: Sequence[Series], digests: Digests, evidence: EvidenceParts
    ) -> None:
        """Data for a closed window counts in budgets, and in the next verdict if that reaches back to it."""
        if self._rules:
            end_ms = start_ms + self._window_ms
            self._evidence.add(end_ms, series, digests, evidence)
            self._evidence.trim_latest(self._count(end_ms, series, digests, max(self._clock_ms, end_ms)))

    def advance(self, event_time_ms: int, wall_ms: int) -> list[AlertRecord]:
        """Let time pass. No more data is expected before `event_time_ms`, and its windows are closed."""
        # Giving up on a series takes a day that really passed: in the data, or on the wall. The jump to
        # the present when old data runs dry is neither, and must not resolve what that data fired.
        waited_ms = 0 if self._wall_ms is None else max(0, wall_ms - self._wall_ms)
        in_backlog = wall_ms - event_time_ms > _BACKLOG_MS or self._clock_ms == NEVER
        reached_ms = event_time_ms if in_backlog else min(event_time_ms, self._clock_ms + waited_ms)
        self._wall_ms = wall_ms
        if self._trackers:
            self._clock_ms = max(self._clock_ms, reached_ms)

        event_ms = event_time_ms - event_time_ms % self._window_ms
        alerts = self._end_handovers(event_ms, wall_ms) if self._handovers else []
        if event_ms != self._event_ms or self._clock_ms - self._expired_ms >= self._window_ms:
            # A series whose data always comes late may never be in a window that closes.
            alerts += self._judge(self._closed_ms) + self._pass_time(event_ms)
        return alerts

    @property
    def latest_verdict_ms(self) -> int:
        """How far the data that has been judged reaches, in event time."""
        return max((tracker.now_ms for tracker in self._trackers.values()), default=NEVER)

    def verdicts(self) -> Iterator[Verdict]:
        for name, tracker in self._trackers.items():
            for series, verdict in tracker.verdicts():
                yield Verdict(
                    name, series, verdict["state"], verdict["budget_remaining"], bool(verdict["firing"])
                )

    def status_records(self) -> list[StatusRecord]:
        """One for each service whose status changed since the last call."""
        changed, self._changed_services = self._changed_services, set()
        for tracker in self._trackers.values():
            changed |= tracker.changed_services
            tracker.changed_services.clear()
        verdicts: dict[str, list[VerdictRecord]] = {service: [] for service in sorted(changed)}
        for tracker in self._trackers.values() if changed else ():
            for series, verdict in tracker.verdicts(changed):
                verdicts[series.service].append(verdict)
        return [
            StatusRecord(
                service=service,
                at=max(self._event_ms, self._closed_ms),
                verdicts=nsmallest(MAX_VERDICTS, own, _worst_first),
                omitted=max(0, len(own) - MAX_VERDICTS),
            )
            for service, own in verdicts.items()
        ]

    def snapshot(self) -> dict[str, bytes]:
        """All state, by name. A blob that has not changed is the same object as last time."""
        blobs = {
            f"{name}/{part}": blob
            for name, tracker in self._trackers.items()
            for part, blob in tracker.snapshot().items()
        }
        if blobs:
            blobs["judge"] = pack({"sequence": self._sequence, "handovers": self._handovers})
        earlier = self._blobs
        self._blobs = {
            name: earlier[name] if earlier.get(name) == blob else blob for name, blob in blobs.items()
        }
        return dict(self._blobs)

    def _restore(self, blobs: Mapping[str, bytes]) -> None:
        by_objective: dict[str, dict[str, bytes]] = defaultdict(dict)
        for path, blob in blobs.items():
            check_version(blob)
            name, _, part = path.rpartition("/")
            by_objective[name][part] = blob
        if not by_objective:
            return
        head = unpack(by_objective.pop("")["judge"])[0]
        self._sequence = head["sequence"]
        for name, own in by_objective.items():
            removed = name not in self._rules
            if removed:
                self._rules[name] = stored_rule(own)
            self._trackers[name] = tracker = Tracker(self._rules[name], self._window_ms, own)
            begun = head["handovers"].get(name)
            if begun and begun["removed"] == removed and not tracker.redefined:
                self._handovers[name] = _Handover(**begun)
            elif begun or removed or tracker.redefined:
                self._handovers[name] = _Handover(removed)

    def _route(self, series: Series) -> tuple[tuple[str, Series], ...]:
        return tuple(
            (name, judged) for name, rule in self._rules.items() if (judged := rule.judged_as(series))
        )

    def _count(self, end_ms: int, series: Sequence[Series], digests: Digests, now_ms: int) -> Floats:
        """Hand each objective its counts. Returns the lowest threshold that each row exceeds, or infinity."""
        rows: dict[str, list[int]] = defaultdict(list)
        judged: dict[str, list[Series]] = defaultdict(list)
        for row, routes in enumerate(map(self._routes, series)):
            for name, judged_as in routes:
                rows[name].append(row)
                judged[name].append(judged_as)
        exceeded_ms = np.full(len(series), np.inf)
        for name, own_rows in rows.items():
            rule, own = self._rules[name], np.array(own_rows)
            counts = np.zeros((3, len(own)), np.int64)
            counts[0] = digests.count[own]
            if (reaching := digests.max[own] > rule.threshold_ms).any():
                at_least, at_most = digests.take(own[reaching]).count_above(rule.threshold_ms)
                counts[1:, reaching] = at_least, at_most - at_least
                np.minimum.at(exceeded_ms, own[reaching], rule.threshold_ms)
            if name not in self._trackers:
                self._trackers[name] = Tracker(rule, self._window_ms, {})
            self._trackers[name].add(end_ms, judged[name], counts, now_ms)
        return exceeded_ms

    def _judge(self, now_ms: int) -> list[AlertRecord]:
        return [
            alert
            for tracker in self._trackers.values()
            for alert in self._alerts(tracker.rule, tracker.judge(now_ms))
        ]

    def _pass_time(self, event_ms: int) -> list[AlertRecord]:
        self._event_ms, self._expired_ms = event_ms, self._clock_ms
        alerts: list[AlertRecord] = []
        for name, tracker in list(self._trackers.items()):
            # During a handover a series may be silent only because it is now grouped another way.
            outcomes = tracker.notice_silence(event_ms, may_alert=name not in self._handovers)
            alerts += self._alerts(tracker.rule, outcomes + tracker.expire(self._clock_ms, self._max_series))
            if not tracker.series_index:
                self._discard(name)
        return alerts

    def _end_handovers(self, event_ms: int, wall_ms: int) -> list[AlertRecord]:
        alerts: list[AlertRecord] = []
        for name, handover in list(self._handovers.items()):
            if handover.until_wall_ms is None:
                handover.until_wall_ms = wall_ms + HANDOVER_MS
            if wall_ms >= handover.until_wall_ms:
                tracker = self._trackers[name]
                alerts += self._alerts(
                    tracker.rule, (tracker.remove if handover.removed else tracker.settle)(event_ms)
                )
                if tracker.series_index:
                    del self._handovers[name]
                else:
                    self._discard(name)
        return alerts

    def _discard(self, name: str) -> None:
        self._changed_services |= self._trackers.pop(name).changed_services
        if (handover := self._handovers.pop(name, None)) and handover.removed:
            del self._rules[name]
            self._routes.cache_clear()

    def _alerts(self, rule: Rule, outcomes: list[Outcome]) -> Iterator[AlertRecord]:
        for changes, times, counts, budgets in outcomes:
            series = [change.series for change in changes]
            estimates = [Estimate()] * len(series)
            evidence: Sequence[Evidence | None] = [None] * len(series)
            if counts.total.any():
                estimates = self._evidence.estimates(rule, series, counts)
                if changes[0].reason is None:
                    evidence = self._evidence.evidence(rule, series, counts)
            for row, (kind, one, alarm, reason) in enumerate(changes):
                total, slow, doubtful, start_ms = (int(column[row]) for column in counts)
                self._sequence += 1
                unique = orjson.dumps(
                    [self._origin, rule.name, kind, one.service, one.labels, times[row], self._sequence]
                )
                yield AlertRecord(
                    id=blake2b(unique, digest_size=16).hexdigest(),
                    origin=self._origin,
                    state="resolved" if reason else "firing",
                    objective=rule.name,
                    kind=kind,
                    service=one.service,
                    labels=dict(one.labels),
                    severity=alarm.severity,
                    extra_labels=dict(alarm.labels),
                    runbook=rule.runbook,
                    at=times[row],
                    since=alarm.since_ms,
                    reason=reason,
                    quantile=rule.quantile,
                    threshold_ms=rule.threshold_ms,
                    value_ms=estimates[row].value_ms,
                    value_low_ms=estimates[row].low_ms,
                    value_high_ms=estimates[row].high_ms,
                    span_start=start_ms,
                    count=total,
                    slow_count=slow,
                    slow_count_max=slow + doubtful,
                    burn_rate=round(slow / total / (1 - rule.quantile), 6) if total else None,
                    budget_remaining=budgets[row],
                    evidence=evidence[row],
                )


def _worst_first(verdict: VerdictRecord) -> tuple[bool, int, float]:
    burn_rate = verdict["slow_count"] / max(verdict["count"], 1) / (1 - verdict["quantile"])
    return not verdict["firing"], STATES.index(verdict["state"]), -burn_rate
