"""How each objective and series did over a period."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tailwatch.config.selector import Selector, matches
from tailwatch.core.alerts.incidents import Incident, find_incidents, subject_of
from tailwatch.core.objectives.counting import BAD, DOUBTFUL, TOTAL, attainment
from tailwatch.core.objectives.periods import DAY_MS
from tailwatch.core.objectives.rules import Rule
from tailwatch.digest.arrays import Ints
from tailwatch.history.archive import Archive
from tailwatch.history.covering import select
from tailwatch.history.stored_counts import CountRows, count
from tailwatch.model.alerts import EVERY_SERVICE, AlertRecord
from tailwatch.model.errors import TailwatchError
from tailwatch.model.records import Document
from tailwatch.model.series import Series
from tailwatch.model.times import format_time
from tailwatch.query.budgets import budget_fields, burn_down_points, count_fields, goal_fields
from tailwatch.query.left_out import left_out
from tailwatch.report.report_periods import Coverage, ReportRange
from tailwatch.text.figures import few_of
from tailwatch.text.near_names import near

WORST_DAYS = 3


def read_report(
    archive: Archive,
    coverage: Coverage,
    services: tuple[str, ...] = ("*",),
    objectives: Collection[str] = (),
    charted: int = 0,
    labels: Selector | None = None,
) -> Document:
    """`objectives`, each with a line for each of its `series`; `left_out`; and `notes`.

    The `charted` worst series of each objective also get a `burn_down`. `labels` selects objectives.
    """
    rules = _chosen(archive.objectives.rules, objectives, labels or Selector())
    by_span: defaultdict[ReportRange, list[Rule]] = defaultdict(list)
    for rule in rules:
        by_span[coverage(rule.period)].append(rule)
    notes: list[str] = []
    incidents = find_incidents(_read_alerts(archive, services, notes))
    sections: dict[int, Document] = {}

    def read(covered: ReportRange, own: list[Rule]) -> None:
        selection = select(archive, services, *covered[:2])
        counted = count(archive, selection, own, _judged, list(covered.days(*selection.held_ms).values()))
        notes.extend(selection.notes + _coverage_notes(counted, *covered[:2]))
        listed = left_out(archive, selection, lambda series: any(rule.counts(series) for rule in own))
        lines = {}
        for rule in own:
            section = objective_report(rule, covered, counted.regrouped(partial(_of_rule, rule)), incidents)
            sections[id(rule)] = section | {"left_out": listed}
            for line in section["series"]:
                line["left_out"] = [
                    entry for entry in listed if matches(line["service"], tuple(entry["services"]))
                ]
            for line in [line for line in section["series"] if line["count"]][:charted]:
                lines[id(rule), Series(line["service"], tuple(line["labels"].items()))] = rule, line
        if lines:
            counted = count(
                archive, selection, own, lambda *pair: key if (key := _judged(*pair)) in lines else None, None
            )
            for group, (rule, line) in lines.items():
                line["burn_down"] = burn_down_points(rule, counted, group)

    for covered in sorted(by_span, key=lambda covered: covered.start_ms):
        archive.read(partial(read, covered, by_span[covered]))
    ordered = [sections[id(rule)] for rule in rules]
    notes += _absent_services(archive, services, ordered)
    known = {rule.name for rule in archive.objectives.rules}
    for incident in incidents:
        name = incident.record["objective"]
        if name not in known and any(incident.overlaps(*span[:2]) for span in by_span):
            notes.append(
                f"incidents of the objective {name!r} are left out, as these settings do not have it"
            )
    listed = {entry["text"]: entry for section in ordered for entry in section["left_out"]}
    return {"objectives": ordered, "left_out": list(listed.values()), "notes": list(dict.fromkeys(notes))}


def _read_alerts(archive: Archive, services: tuple[str, ...], notes: list[str]) -> list[AlertRecord]:
    """All that are kept, since an incident may have begun long before."""
    log, topic, alerts, unreadable = archive.log, archive.topics.alerts, [], 0
    for partition in archive.partitions(topic, services):
        for entry in (
            entry for entries, _ in log.read(partition, log.extent(partition)) for entry in entries
        ):
            try:
                alerts.append(archive.reader.alert(entry.value, entry.headers))
            except ValueError:
                unreadable += 1
    if unreadable:
        notes.append(f"{topic} has {unreadable:,} unreadable records, so incidents may be missing")
    own = (
        alert for alert in alerts if alert["service"] != EVERY_SERVICE and matches(alert["service"], services)
    )
    # Once partitions are added, an alert can resolve in an earlier one than it fired in.
    return sorted(own, key=lambda alert: alert["state"] == "resolved")


def objective_report(
    rule: Rule, covered: ReportRange, counted: CountRows, found: Iterable[Incident]
) -> Document:
    """Worst first. The groups of `counted` are the series that the objective judges."""
    heading = goal_fields(rule) | {
        "period": covered.name or None,
        "from": format_time(covered.start_ms),
        "to": format_time(covered.end_ms),
        "time_zone": covered.period.time_zone,
    }
    places = {series: place for place, series in enumerate(counted.groups)}
    incidents: defaultdict[Series, list[Incident]] = defaultdict(list)
    for incident in found:
        name, series, _ = subject_of(incident.record)
        if (
            name == rule.name
            and rule.could_cover(Series(series.service), ())
            and incident.overlaps(*covered[:2])
        ):
            # An alert from before `by` was narrowed goes with the series that its requests count towards now.
            judged = rule.judged_as(series)
            incidents[judged if judged and judged in places else series].append(incident)

    dates, by_day = _by_day(counted, covered)
    lines = {}
    for series in sorted(places.keys() | incidents.keys()):
        days = by_day[places.get(series, -1)]
        lines[series] = {
            "type": "report",
            **heading,
            "service": series.service,
            "labels": dict(series.labels),
            **_standing(rule, days.sum(axis=0)),
            **_day_fields(dates, days),
            **_incident_fields(incidents.get(series, []), covered),
        }
    return heading | {"series": sorted(lines.values(), key=_rank)}


def _judged(rule: Rule, series: Series) -> tuple[int, Series | None]:
    """Names do not tell objectives apart, as two services may each have a `fast`."""
    return id(rule), rule.judged_as(series)


def _of_rule(rule: Rule, group: tuple[int, Series]) -> Hashable:
    return group[1] if group[0] == id(rule) else None


def _chosen(rules: Sequence[Rule], patterns: Collection[str], labels: Selector) -> list[Rule]:
    if not rules:
        raise TailwatchError("there are no objectives to report on: give the job's --config, or --threshold")
    names = list(dict.fromkeys(rule.name for rule in rules))
    for pattern in patterns:
        if not any(matches(name, (pattern,)) for name in names):
            raise TailwatchError(
                f"no objective matches {pattern!r}; try {', '.join(near(pattern, names) or names)}"
            )
    named = [rule for rule in rules if not patterns or matches(rule.name, tuple(patterns))]
    if not (chosen := [rule for rule in named if labels.selects(rule.labels)]):
        known = sorted({"=".join(pair) for rule in named for pair in rule.labels.items()})
        raise TailwatchError(f"no objective has these labels; they have {few_of(known) or 'none'}")
    return chosen


def _by_day(counted: CountRows, covered: ReportRange) -> tuple[list[str], Ints]:
    """The dates, and the counts by group and date. An extra last group is empty."""
    times = (int(counted.start.min()), int(counted.start.max())) if counted.groups else (0, 0)
    days = covered.days(*times)
    sums = counted.by_step(np.searchsorted(list(days.values()), counted.start, "right") - 1, len(days))
    return list(map(str, days)), np.pad(sums, ((0, 1), (0, 0), (0, 0)))


def _standing(rule: Rule, counts: Ints) -> Document:
    budget = budget_fields(rule, counts)
    met = spent = None
    if bounds := budget["budget_remaining_bounds"]:
        met = True if bounds[0] >= 0 else False if bounds[1] < 0 else None
        spent = round(1 - bounds[1], 12)
    return count_fields(counts) | budget | {"budget_spent": spent, "met": met}


def _day_fields(dates: list[str], counts: Ints) -> Document:
    total, bad = counts[:, TOTAL], counts[:, BAD]
    columns = (part.tolist() for part in (total, bad, bad + counts[:, DOUBTFUL], attainment(bad, total)))
    days = [
        {
            "date": day,
            "count": requests,
            "bad_count": least,
            "bad_count_bounds": [least, most],
            "attainment": share,
        }
        for day, requests, least, most, share in zip(dates, *columns, strict=True)
        if requests
    ]
    worst = sorted(days, key=lambda day: day["bad_count_bounds"], reverse=True)[:WORST_DAYS]
    return {"worst_days": [day for day in worst if day["bad_count_bounds"][1]], "days": days}


def _incident_fields(incidents: list[Incident], covered: ReportRange) -> Document:
    """One that has not ended is measured up to the period's end."""
    listed, inside_ms, reached_ms = [], 0, covered.start_ms
    for incident in incidents:
        since_ms, duration_ms = incident.since_ms, incident.duration_ms(covered.end_ms)
        end = incident.until_ms and format_time(incident.until_ms)
        times = {"start": format_time(since_ms), "end": end, "duration_ms": duration_ms}
        listed.append(times | {name: getattr(incident, name) for name in ("kinds", "severity", "reason")})
        # Time in two incidents at once counts once.
        end_ms = max(min(since_ms + duration_ms, covered.end_ms), reached_ms)
        inside_ms, reached_ms = inside_ms + max(end_ms - max(since_ms, reached_ms), 0), end_ms
    pages = sum(incident.severity == "page" for incident in incidents)
    return {"incidents": listed, "page_count": pages, "incident_ms": inside_ms}


def _rank(line: Document) -> tuple[list[float], int]:
    return (line["budget_remaining_bounds"] or [1.0, 1.0])[::-1], -line["incident_ms"]


def _coverage_notes(counted: CountRows, start_ms: int, end_ms: int) -> list[str]:
    if not counted.groups:
        return []
    first_ms, last_ms = int(counted.start.min()), int(counted.end.max())
    span = f"the counts run from {format_time(first_ms)} to {format_time(last_ms)}"
    if first_ms < start_ms or end_ms < last_ms:
        return [f"{span}, as a record that an end of the period cuts through is counted whole"]
    is_partial = first_ms - start_ms >= DAY_MS or end_ms - last_ms >= DAY_MS
    return [f"{span}; the rest of the period has no records"] if is_partial else []


def _absent_services(archive: Archive, patterns: tuple[str, ...], sections: list[Document]) -> Iterator[str]:
    present = {line["service"] for section in sections for line in section["series"]}
    for pattern in patterns:
        if pattern != "*" and not any(matches(service, (pattern,)) for service in present):
            alike = ", ".join(near(pattern, archive.services()))
            yield f"no objective has requests of {pattern!r}" + (alike and f"; the nearest: {alike}")
