"""One objective's state in one partition: its series, their counts and their alerts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import numpy as np
from pydantic import TypeAdapter

from tailwatch.core.slo.alarms import Alarms, Change
from tailwatch.core.slo.budget import BURNS, PERIOD_MS, Budget
from tailwatch.core.slo.conditions import above_threshold, burn_condition, quantile_condition
from tailwatch.core.slo.objectives import DAY_MS, Rule
from tailwatch.core.slo.recent import Counts, Recent, Spans
from tailwatch.core.slo.series_index import NEVER, SeriesIndex
from tailwatch.digest.arrays import Bools, Ints
from tailwatch.model.alerts import STATES, Kind, Reason, VerdictRecord
from tailwatch.model.blobs import pack, unpack
from tailwatch.model.series import Series

_RULE = TypeAdapter(Rule)


class Outcome(NamedTuple):
    """Alerts that fired, or resolved, and what stood behind that: one entry each in every column."""

    changes: list[Change]
    at_ms: list[int]
    counts: Counts
    budget_remaining: list[float]


def stored_rule(blobs: Mapping[str, bytes]) -> Rule:
    return _RULE.validate_python(unpack(blobs["rule"])[0])


class Tracker:
    def __init__(self, rule: Rule, window_ms: int, blobs: Mapping[str, bytes]) -> None:
        self.rule, self._window_ms = rule, window_ms
        self.changed_services: set[str] = set()
        earlier = stored_rule(blobs) if blobs else rule
        self.redefined = not rule.judges_like(earlier)
        # Event times: of the latest verdict, the first counts, and the last verdict under another rule.
        times: list[int] = unpack(blobs["times"])[0] if blobs else [NEVER] * 3
        self.now_ms, self._began_ms, self._redefined_ms = times
        self.series_index = SeriesIndex(blobs)
        self._alarms = Alarms(rule, blobs.get("alarms"))
        if self.redefined:
            self._alarms.hold(True)
            self._redefined_ms = self.now_ms
        if not rule.counts_like(earlier):
            blobs, self._began_ms = {}, NEVER
        self._recent = Recent(rule, window_ms, self.series_index, blobs)
        self._budget = Budget(rule, self.series_index, self.now_ms, blobs)
        self._spans: Spans | None = None
        self._silent = self._silence_ms <= self.now_ms - self.series_index.last_seen
        self._blobs: dict[str, bytes] | None = None
        self._note_change(~self.series_index.gone)

    @property
    def _silence_ms(self) -> int:
        return self.rule.no_data_after_ms or max(self.rule.lookback_ms, self._window_ms)

    def add(self, end_ms: int, series: Sequence[Series], counts: Ints, now_ms: int) -> None:
        """Count a window's total, slow and doubtful requests. A series may be listed several times."""
        series_index = self.series_index
        listed = series_index.enrol(series)
        order = listed.argsort()
        firsts = np.flatnonzero(np.diff(listed[order], prepend=-1))
        rows, counts = listed[order[firsts]], np.add.reduceat(counts[:, order], firsts, axis=1)
        self._budget.add(end_ms, rows, counts)
        if end_ms > now_ms - DAY_MS:
            self._recent.add(end_ms, rows, counts)
        if end_ms > now_ms - self.rule.lookback_ms:
            series_index.unjudged[rows] = True
        series_index.last_seen[rows] = np.maximum(series_index.last_seen[rows], end_ms)
        self._silent = np.append(self._silent, np.zeros(len(series_index) - len(self._silent), bool))
        self._spans = self._blobs = None

    def judge(self, now_ms: int) -> list[Outcome]:
        """Give a verdict on each series that has new data."""
        series_index, rule = self.series_index, self.rule
        judged = series_index.unjudged
        if not judged.any():
            return []
        self.now_ms = now_ms = max(now_ms, self.now_ms, int(series_index.last_seen.max()))
        start_ms = now_ms - self._window_ms
        if self._began_ms == NEVER:
            self._began_ms = start_ms
        self._budget.roll(now_ms)
        self._spans = spans = self._recent.review(now_ms)
        back = judged & (now_ms - series_index.last_seen < self._silence_ms)
        series_index.gone[judged], self._silent[back] = False, False
        outcomes = self._outcomes(self._end(back, "data_returned", ["no_data"]), now_ms, spans.window)

        conditions = {
            kind: burn_condition(rule, self._budget, burns, judged)
            for kind, burns in BURNS.items()
            if rule.burn_rates
        }
        conditions["quantile"] = quantile_condition(rule, spans, judged, now_ms - self._began_ms >= DAY_MS)
        for kind, condition in reversed(conditions.items()):
            changes = self._alarms.step(kind, condition, series_index, start_ms, now_ms)
            outcomes += self._outcomes([one for one in changes if not one.reason], now_ms, condition.counts)
            outcomes += self._outcomes([one for one in changes if one.reason], now_ms, spans.window)
        self._note_change(judged)
        series_index.unjudged = np.zeros_like(judged)
        return outcomes

    def notice_silence(self, event_ms: int, may_alert: bool) -> list[Outcome]:
        series_index = self.series_index
        silent = (event_ms - series_index.last_seen >= self._silence_ms) & ~series_index.gone
        self._note_change(silent & ~self._silent, stored=False)
        self._silent |= silent
        if not (may_alert and self.rule.no_data_after_ms and silent.any()):
            return []
        rows = np.flatnonzero(silent)
        changes = [
            change
            for row, last_seen in zip(rows.tolist(), series_index.last_seen[rows].tolist(), strict=True)
            for change in self._alarms.fire("no_data", series_index.series[row], last_seen)
        ]
        return self._outcomes(changes, None, None, after_ms=self._silence_ms)

    def expire(self, clock_ms: int, max_series: int) -> list[Outcome]:
        """Give up on a series after a day without data, and on its error budget after the period."""
        series_index, patience_ms = self.series_index, DAY_MS + (self.rule.no_data_after_ms or 0)
        silence_ms = clock_ms - series_index.last_seen
        outcomes = []
        if (leaving := (silence_ms >= patience_ms) & ~series_index.gone).any():
            outcomes += self._outcomes(self._end(leaving, "gone"), None, None, after_ms=patience_ms)
            self._recent.forget(leaving)
            series_index.gone |= leaving
            self._note_change(leaving)
        dropped = silence_ms >= max(PERIOD_MS, patience_ms)
        if len(series_index) > max_series:
            cutoff_ms = np.partition(series_index.last_seen, -max_series)[-max_series]
            dropped |= series_index.last_seen < cutoff_ms
        return outcomes + self._drop(dropped, "gone", clock_ms)

    def settle(self, at_ms: int) -> list[Outcome]:
        """The definition has stood long enough: resolve what only an earlier one could have fired."""
        self._alarms.hold(False)
        self._blobs = None
        series_index, rule = self.series_index, self.rule
        unused: list[Kind] = [] if rule.burn_rates else list(BURNS)
        unused += [] if rule.no_data_after_ms else ["no_data"]
        outcomes = self._outcomes(self._end(~series_index.gone, "removed", unused), at_ms, None)
        uncovered = np.array([not rule.could_judge(series) for series in series_index.series], bool)
        return outcomes + self._drop(
            uncovered & (series_index.last_seen <= self._redefined_ms), "removed", at_ms
        )

    def remove(self, at_ms: int) -> list[Outcome]:
        return self._drop(np.ones(len(self.series_index), bool), "removed", at_ms)

    def verdicts(self, services: set[str] | None = None) -> Iterator[tuple[Series, VerdictRecord]]:
        series_index, rule = self.series_index, self.rule
        if series_index.gone.all():
            return
        self._spans = spans = self._spans or self._recent.review(self.now_ms)
        firing: dict[int, list[Kind]] = {}
        is_firing, is_pending = np.zeros((2, len(series_index)), bool)
        for kind, series, alarm in self._alarms:
            (is_firing if alarm.firing else is_pending)[row := series_index.row_of[series]] = True
            if alarm.firing:
                firing.setdefault(row, []).append(kind)
        long, short = spans.long, spans.short
        at_risk = above_threshold(rule, short.slow, short.total) | above_threshold(
            rule, long.slow, long.total
        )
        states = np.select(
            [self._silent, is_firing, is_pending, long.total < rule.min_samples, at_risk],
            [STATES.index(state) for state in ("no_data", "firing", "pending", "too_few_samples", "at_risk")],
            STATES.index("ok"),
        )
        budgets = np.where(self._budget.counts(PERIOD_MS).total > 0, self._budget.remaining(), np.array(None))
        rows = np.flatnonzero(~series_index.gone)
        columns = (
            column[rows].tolist()
            for column in (states, series_index.last_seen, long.total, long.slow, budgets)
        )
        for row, state, last_seen, total, slow, budget in zip(rows.tolist(), *columns, strict=True):
            series = series_index.series[row]
            if services is None or series.service in services:
                yield (
                    series,
                    {
                        "objective": rule.name,
                        "labels": dict(series.labels),
                        "quantile": rule.quantile,
                        "threshold_ms": rule.threshold_ms,
                        "state": STATES[state],
                        "firing": firing.get(row, []),
                        "last_seen": last_seen,
                        "count": total,
                        "slow_count": slow,
                        "min_samples": rule.min_samples,
                        "budget_remaining": budget,
                    },
                )

    def snapshot(self) -> dict[str, bytes]:
        if self._blobs is None:
            self._blobs = {
                "rule": pack(self.rule),
                "times": pack([self.now_ms, self._began_ms, self._redefined_ms]),
                "alarms": self._alarms.snapshot(),
                **self.series_index.snapshot(),
                **self._recent.snapshot(self.now_ms),
                **self._budget.snapshot(),
            }
        return self._blobs

    def _end(self, ended: Bools, reason: Reason, kinds: Sequence[Kind] = get_args(Kind)) -> list[Change]:
        changes = []
        for kind in kinds:
            series = [one for one in self._alarms.series(kind) if ended[self.series_index.row_of[one]]]
            changes += self._alarms.end(kind, series, reason)
        return changes

    def _drop(self, dropped: Bools, reason: Reason, at_ms: int) -> list[Outcome]:
        if not dropped.any():
            return []
        outcomes = self._outcomes(self._end(dropped, reason), at_ms, None)
        self._note_change(dropped & ~self.series_index.gone)
        for columns in (self._recent, self._budget, self.series_index):
            columns.keep(~dropped)
        self._silent, self._spans, self._blobs = self._silent[~dropped], None, None
        return outcomes

    def _outcomes(
        self, changes: list[Change], at_ms: int | None, counts: Counts | None, after_ms: int = 0
    ) -> list[Outcome]:
        """With no `at_ms`, each happened `after_ms` after its series was last seen."""
        if not changes:
            return []
        self._blobs = None
        self.changed_services.update(change.series.service for change in changes)
        rows = np.array([self.series_index.row_of[change.series] for change in changes])
        last_seen = self.series_index.last_seen[rows]
        times = last_seen + after_ms if at_ms is None else np.full(len(rows), max(at_ms, self.now_ms))
        none = np.zeros_like(rows)
        own = Counts(*(column[rows] for column in counts)) if counts else Counts(none, none, none, last_seen)
        return [Outcome(changes, times.tolist(), own, self._budget.remaining()[rows].tolist())]

    def _note_change(self, changed: Bools, stored: bool = True) -> None:
        series = self.series_index.series
        self.changed_services.update([series[row].service for row in np.flatnonzero(changed).tolist()])
        if stored:
            self._blobs = None
