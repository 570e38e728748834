"""The state of every series, worked out in columns: for statuses, metrics and the page."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import cast

import numpy as np

from tailwatch.core.alerts.alarms import Alarm, Goal, goal_of
from tailwatch.core.alerts.alert_writer import count_figures, filled, known
from tailwatch.core.alerts.conditions import misses
from tailwatch.core.ledger.counts import NEVER
from tailwatch.core.ledger.ledger import Ledger
from tailwatch.core.ledger.stretches import Stretches
from tailwatch.digest.arrays import Bools, Ints
from tailwatch.model.alerts import SILENCES, STATES, Kind, State, VerdictRecord
from tailwatch.model.series import Series

MAX_VERDICTS = 200  # in one status
_STATE_OF_KIND: dict[Kind, State] = {"no_data": "no_data", "slow_burn": "at_risk", "budget_spent": "ok"}
Verdict = tuple[Series, VerdictRecord]


def worst_first(verdict: Verdict) -> tuple[int, float]:
    return STATES.index(verdict[1]["state"]), -(verdict[1]["burn_rate"] or 0)


class Standings:
    """One objective's series that are shown, each as of its own newest window."""

    def __init__(self, ledger: Ledger, alarms: Iterable[Alarm], event_ms: int) -> None:
        self.ledger, rule, index = ledger, ledger.rule, ledger.index
        self._rows = rows = np.flatnonzero(ledger.shown)
        self._services, last_seen = index.services.of_row[rows], index.last_seen[rows]
        stretches = Stretches(ledger, rows, np.maximum(last_seen, 0))
        short, self._long = _, long = stretches.short, stretches.long
        self._period = ledger.trailing(None, rows, np.full(len(rows), ledger.now_ms))
        silence_ms = rule.no_data_after_ms or max(rule.lookback_ms, ledger.window_ms)
        self._silent = event_ms - np.maximum(last_seen, index.heard[rows]) >= silence_ms
        tests: dict[State, Bools] = {
            "never_seen": last_seen == NEVER,
            "silent": self._silent,
            "too_few_samples": long.observed < rule.min_samples,
            "at_risk": misses(rule, short.bad, short.total) | misses(rule, long.bad, long.total),
        }
        self._states = np.select(list(tests.values()), list(map(STATES.index, tests)), STATES.index("ok"))
        self._firing: dict[int, list[Kind]] = defaultdict(list)  # by column
        self.placed = set(filter(self._place, alarms))

    def outlines(self) -> Iterator[tuple[str, int, int, int]]:
        """Each service, its states as bits, its number of series, and a sum that moves with its counts."""
        names = self.ledger.index.services.numbers
        states, moves = np.zeros((2, len(names)), np.int64)
        np.bitwise_or.at(states, self._services, 1 << self._states)
        np.add.at(moves, self._services, self._period.total + self._period.bad + self._long.start_ms // 1000)
        columns = (states, np.bincount(self._services, minlength=len(names)), moves)
        return (row for row in zip(names, *(column.tolist() for column in columns), strict=True) if row[2])

    def worst(self, most: int | None) -> Iterator[Verdict]:
        return self._verdicts(self._states.argsort(kind="stable")[:most])

    def worst_of_each(self, services: Collection[str]) -> Iterator[Verdict]:
        columns = np.flatnonzero(self.ledger.index.services.where(services.__contains__)[self._rows])
        bad_shares = self._long.bad[columns] / np.maximum(self._long.total[columns], 1)
        columns = columns[np.lexsort((-bad_shares, self._states[columns], self._services[columns]))]
        places = np.arange(len(columns)) - self._services[columns].searchsorted(self._services[columns])
        return self._verdicts(columns[places < MAX_VERDICTS])

    @cached_property
    def _by_sender(self) -> tuple[Ints, Ints]:
        """The columns in order of their senders, and those senders."""
        senders = self.ledger.index.senders.of_row[self._rows]
        return senders.argsort(), np.sort(senders)

    def _place(self, alarm: Alarm) -> bool:
        """Let it decide the state of its series. Returns False if none of those is shown."""
        index, columns = self.ledger.index, []
        if alarm.kind in SILENCES and alarm.series in index.senders.numbers:
            order, senders = self._by_sender
            number = index.senders.numbers[alarm.series]
            columns = order[slice(*senders.searchsorted([number, number + 1]))].tolist()
        elif (row := index.row_of.get(alarm.series)) is not None:
            columns = list(range(*self._rows.searchsorted([row, row + 1])))
        state = STATES.index(_STATE_OF_KIND.get(alarm.kind, "firing") if alarm.is_firing else "pending")
        for column in columns:
            if alarm.is_firing:
                self._firing[column].append(alarm.kind)
            # A silent series has no present to be pending or at risk in.
            if state <= STATES.index("no_data") or not (self._silent[column] or alarm.kind == "budget_spent"):
                self._states[column] = min(self._states[column], state)
        return bool(columns)

    def _verdicts(self, columns: Ints) -> Iterator[Verdict]:
        ledger, index, rows = self.ledger, self.ledger.index, self._rows[columns]
        blank = _blank_verdict(goal_of(ledger.rule), ledger.rule.labels)
        blank["min_samples"] = ledger.rule.min_samples
        figures = count_figures(ledger, self._long.take(columns), self._period.take(columns))
        figures["state"] = np.array(STATES, object)[self._states[columns]]
        figures["last_seen"] = np.where(
            index.last_seen[rows] == NEVER, index.heard[rows], index.last_seen[rows]
        )
        is_judged = ~self._silent[columns] & (figures["state"] != "too_few_samples")
        figures["burn_rate"] = known(figures["burn_rate"], is_judged)
        for verdict, column, row in zip(filled(blank, figures), columns.tolist(), rows.tolist(), strict=True):
            series = index.series[row]
            verdict["labels"], verdict["firing"] = dict(series.labels), self._firing.get(column, [])
            yield series, verdict


def _blank_verdict(goal: Goal, labels: Mapping[str, str]) -> dict[str, object]:
    of_goal = {name: value for name, value in goal.items() if name in VerdictRecord.__annotations__}
    counts = {"count": 0, "slow_count": 0, "failed_count": 0, "min_samples": 0, "estimated": False}
    return {**dict.fromkeys(VerdictRecord.__annotations__), **of_goal, **counts, "extra_labels": labels}


def unplaced_verdicts(alarms: Iterable[Alarm]) -> list[Verdict]:
    """For alarms whose series no ledger shows, as after an edit."""
    verdicts: dict[tuple[str, Series], VerdictRecord] = {}
    for alarm in (alarm for alarm in alarms if alarm.is_firing and alarm.kind != "no_input"):
        named = {
            "labels": dict(alarm.series.labels),
            "last_seen": alarm.since_ms,
            "state": "silent",
            "firing": [],
        }
        blank = cast(VerdictRecord, _blank_verdict(alarm.goal, alarm.labels) | named)
        verdict = verdicts.setdefault((alarm.goal["objective"], alarm.series), blank)
        verdict["state"] = min(verdict["state"], _STATE_OF_KIND.get(alarm.kind, "firing"), key=STATES.index)
        verdict["firing"].append(alarm.kind)
    return [(series, verdict) for (_, series), verdict in verdicts.items()]
