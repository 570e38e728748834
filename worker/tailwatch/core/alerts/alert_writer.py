"""Alarms as alert records: their figures, their evidence, and the worst that each has been."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np
import orjson
from numpy.typing import NDArray

from tailwatch.core.alerts.alarms import Alarm, Alarms, Event, Step
from tailwatch.core.alerts.evidence_buffer import NO_ESTIMATE, EvidenceBuffer, HeldWindows, sampled_parts
from tailwatch.core.alerts.incidents import MOST_DIRECT_FIRST
from tailwatch.core.evidence.tallies import summarize
from tailwatch.core.ledger.counts import Counts
from tailwatch.core.ledger.ledger import Ledger
from tailwatch.core.ledger.stretches import Stretches
from tailwatch.core.objectives.counting import budget_remaining, burn_rate
from tailwatch.core.objectives.rules import Rule
from tailwatch.digest.arrays import Bools
from tailwatch.model.alerts import SILENCES, TICKETS, AlertRecord, Evidence, Figures, Reason

_MOST_POOLED_PARTS = 2000
# These sum up an alarm's life, and in a batch it has lived on. Statuses and its resolution give them.
_AS_IT_FIRES: Any = {"worst": None, "silent_ms": 0}


class Turn(NamedTuple):
    alarm: Alarm
    event: Event
    figures: Figures
    last_seen_ms: int | None
    evidence_from_ms: int = 0

    @classmethod
    def without_counts(cls, alarm: Alarm, event: Event, at_ms: int, last_seen_ms: int | None) -> "Turn":
        start_ms = last_seen_ms if event == "gone" and last_seen_ms else alarm.since_ms
        return cls(alarm, event, _NO_FIGURES | {"at": at_ms, "span_start": start_ms}, last_seen_ms)  # type: ignore[arg-type]

    @property
    def moment(self) -> tuple[int, str, int]:
        """Turns that share it happened together."""
        return self.figures["at"], self.alarm.goal["objective"], MOST_DIRECT_FIRST.index(self.alarm.kind)


_NO_FIGURES = {
    **dict.fromkeys(Figures.__annotations__),
    **{"count": 0, "slow_count": 0, "slow_count_max": 0, "failed_count": 0, "estimated": False},
}


def count_figures(ledger: Ledger, counts: Counts, period: Counts) -> dict[str, Any]:
    """As columns: all but the time, the latency and the evidence. A budget needs its whole period."""
    rule, has_budget = ledger.rule, (period.total > 0) & ledger.is_whole
    most, least = (budget_remaining(rule, bad, period.total) for bad in (period.bad, period.most_bad))
    return {
        "span_start": counts.start_ms,
        "count": counts.total,
        "slow_count": counts.bad - counts.failed,
        "slow_count_max": counts.most_bad - counts.failed,
        "failed_count": counts.failed,
        "estimated": counts.estimated,
        "burn_rate": known(burn_rate(rule, counts.bad, counts.total).round(6), counts.total > 0),
        "budget_remaining": known(most, has_budget),
        "budget_remaining_min": known(least, has_budget),
    }


def known(column: NDArray[Any], is_known: Bools) -> NDArray[Any]:
    """With None in its other places."""
    return np.where(is_known, column, np.array(None))


def filled(blank: dict[str, Any], columns: dict[str, NDArray[Any]]) -> Iterator[Any]:
    """A record for each row, with the fields that `blank` has."""
    names = [name for name in columns if name in blank]
    for row in zip(*(columns[name].tolist() for name in names), strict=True):
        (record := blank.copy()).update(zip(names, row, strict=True))
        yield record


class AlertWriter:
    def __init__(
        self, origin: str, window_ms: int, alarms: Alarms, buffer: EvidenceBuffer, sequence: int
    ) -> None:
        self._origin, self._window_ms, self._alarms, self._buffer = origin, window_ms, alarms, buffer
        self.sequence = sequence  # of the last record, which makes ids differ
        for alarm in alarms:
            if alarm.fired_at_ms and not alarm.record_id:  # the earliest state did not keep it
                alarm.record_id = self._id(alarm, alarm.fired_at_ms)

    def turns(
        self,
        stretches: Stretches,
        counts: Counts,
        period: Counts,
        steps: Sequence[Step],
        held: Iterable[HeldWindows],
    ) -> Iterator[Turn]:
        """Steps of one kind, with the figures that these counts and windows give."""
        if not steps:
            return
        ledger, columns = stretches.ledger, np.array([step.column for step in steps])
        counts = counts.take(columns)
        ends_ms = stretches.ends_ms[columns]
        estimates = [NO_ESTIMATE] * len(steps)
        if steps[0].alarm.kind == "quantile":
            series = [step.alarm.series for step in steps]
            estimates = self._buffer.estimates(ledger.rule, series, counts, ends_ms, held)
        # A burn goes by hours, but its cause is what is happening now.
        from_ms = np.maximum(counts.start_ms, stretches.long.start_ms[columns]).tolist()
        all_figures = filled(_NO_FIGURES, count_figures(ledger, counts, period.take(columns)))
        listed = zip(steps, all_figures, estimates, strict=True)
        for (step, figures, estimate), end_ms, start_ms in zip(
            listed, ends_ms.tolist(), from_ms, strict=True
        ):
            figures["value_ms"], figures["value_low_ms"], figures["value_high_ms"] = estimate
            figures["at"] = end_ms
            yield Turn(step.alarm, step.event, figures, end_ms, start_ms)

    def write(self, turns: Iterable[Turn], open_windows: Sequence[HeldWindows] = ()) -> list[AlertRecord]:
        """In time order. An alarm that continues gives a record only when it first has a suspect."""
        records: list[AlertRecord] = []
        unexplained: dict[Alarm, Turn] = {}  # worst turns, which get evidence only if they stay the worst
        in_order = sorted(turns, key=lambda turn: (turn.moment, turn.alarm.series))
        for (at_ms, *_), group in groupby(in_order, lambda turn: turn.moment):
            together = list(group)
            if any(turn.event == "fired" or _looks_again(turn) for turn in together):
                self.explain(
                    [turn for turn in together if turn.event in ("fired", "continued")], open_windows
                )
            for turn in together:
                alarm, event, figures, *_ = turn
                if event == "fired":
                    alarm.record_id, alarm.worst = self._id(alarm, at_ms), figures
                    alarm.look_again_ms = None if alarm.kind in (*TICKETS, *SILENCES) else at_ms
                    self._note_suspects(turn)
                    records.append(self._record(turn) | _AS_IT_FIRES)
                elif event == "continued":
                    if _is_worse(turn):
                        alarm.worst, unexplained[alarm] = figures | {"evidence": None}, turn
                        self._alarms.has_changed = True
                    if _looks_again(turn):
                        alarm.look_again_ms = at_ms + max(self._window_ms, at_ms - (alarm.fired_at_ms or 0))
                        self._alarms.has_changed = True
                        if self._note_suspects(turn):
                            records.append(self.current(turn) | _AS_IT_FIRES | {"update": True})
                else:
                    self._explain_worst([unexplained.pop(alarm)] if alarm in unexplained else [])
                    figures["at"] = max(at_ms, alarm.fired_at_ms or 0)  # which may have been early
                    records.append(
                        self._record(turn, event) | {"id": self._id(alarm, at_ms), "worst": _worst(alarm)}
                    )
        self._explain_worst(unexplained.values())
        return records

    def current(self, turn: Turn) -> AlertRecord:
        """A firing alarm's record with newer figures. It keeps the last suspects that it had."""
        alarm, found = turn.alarm, turn.figures["evidence"]
        if found and found["suspects"] and _names(found) != _names(alarm.evidence):
            alarm.evidence, self._alarms.has_changed = found, True
        evidence = found if _names(found) else alarm.evidence or found
        return self._record(turn) | {
            "evidence": evidence,
            "fired_at": alarm.fired_at_ms,
            "worst": _worst(alarm),
        }

    def explain(
        self, turns: Iterable[Turn], open_windows: Sequence[HeldWindows] = (), pools: bool = True
    ) -> None:
        """Give turns evidence. Series of one service and time pool theirs, as one's may be too little."""
        groups: dict[tuple[str, int], list[Turn]] = defaultdict(list)
        for turn in turns:
            if turn.alarm.rule and _bad(turn.figures):
                groups[turn.alarm.rule.counting_hash + turn.alarm.kind, turn.figures["at"]].append(turn)
        for (_, at_ms), group in groups.items():
            rule, by_service = cast(Rule, group[0].alarm.rule), defaultdict(list)
            starts_ms = {turn.alarm.series: turn.evidence_from_ms for turn in group}
            parts = sampled_parts(rule, starts_ms, at_ms, [*self._buffer, *open_windows])
            for turn in group:
                by_service[turn.alarm.series.service].append(turn)
            for fellows in by_service.values():
                pool = [part for turn in fellows for part in parts[turn.alarm.series]][:_MOST_POOLED_PARTS]
                pooled = (
                    summarize(pool, rule.threshold_ms, _bad_share(fellows)) if pools and fellows[1:] else None
                )
                # A label that tells the series apart is no news about any one of them.
                suspects = [
                    found for found in (pooled["suspects"] if pooled else ()) if found["label"] not in rule.by
                ]
                for turn in fellows:
                    own = parts[turn.alarm.series]
                    turn.figures["evidence"] = summarize(own, rule.threshold_ms, _bad_share([turn]), suspects)

    def _explain_worst(self, turns: Iterable[Turn]) -> None:
        self.explain((turn._replace(figures=turn.alarm.worst or turn.figures) for turn in turns), pools=False)

    def _note_suspects(self, turn: Turn) -> bool:
        if has_suspects := bool(_names(turn.figures["evidence"])):
            turn.alarm.evidence, turn.alarm.look_again_ms = turn.figures["evidence"], None
        return has_suspects

    def _id(self, alarm: Alarm, at_ms: int) -> str:
        self.sequence, self._alarms.has_changed = self.sequence + 1, True
        unique = [self._origin, alarm.goal["objective"], alarm.kind, alarm.series, at_ms, self.sequence]
        return blake2b(orjson.dumps(unique), digest_size=16).hexdigest()

    def _record(self, turn: Turn, reason: Reason | None = None) -> AlertRecord:
        alarm = turn.alarm
        identity = {
            "id": alarm.record_id,
            "origin": self._origin,
            "state": "resolved" if reason else "firing",
            "kind": alarm.kind,
            "service": alarm.series.service,
            "labels": dict(alarm.series.labels),
            "severity": alarm.severity,
            "extra_labels": dict(alarm.labels),
            "since": alarm.since_ms,
            "reason": reason,
            "last_seen": turn.last_seen_ms,
            "silent_ms": alarm.silent_ms,
            **{"update": False, "fired_at": None, "worst": None},
        }
        return cast(AlertRecord, {**identity, **alarm.goal, **turn.figures})


def _looks_again(turn: Turn) -> bool:
    return turn.event == "continued" and turn.figures["at"] >= (turn.alarm.look_again_ms or np.inf)


def _names(evidence: Evidence | None) -> list[tuple[str, str]]:
    return [(suspect["label"], suspect["value"]) for suspect in evidence["suspects"]] if evidence else []


def _bad(figures: Figures) -> int:
    return figures["slow_count"] + figures["failed_count"]


def _bad_share(turns: Sequence[Turn]) -> float:
    return sum(_bad(turn.figures) for turn in turns) / sum(turn.figures["count"] for turn in turns)


def _worst(alarm: Alarm) -> Figures | None:
    return alarm.worst if alarm.worst and alarm.worst["count"] else None


def _is_worse(turn: Turn) -> bool:
    """By latency, unless failures are most of what is bad in either: then by the share that is bad."""
    figures, worst = turn.figures, turn.alarm.worst
    if worst is None or worst["at"] == figures["at"]:  # the whole window replaces the part that fired early
        return True
    by_latency = (
        figures["failed_count"] <= figures["slow_count"] and worst["failed_count"] <= worst["slow_count"]
    )
    now = by_latency * (figures["value_ms"] or 0), figures["burn_rate"] or 0
    return now > (by_latency * (worst["value_ms"] or 0), worst["burn_rate"] or 0)
