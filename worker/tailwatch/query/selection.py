"""Which records answer a time range, so that each event counts once.

Roll-ups and windows each hold every event. A stretch of time is therefore taken from one or the other:
from roll-ups if it has closed and lies inside the range, and otherwise from windows. The lengths of both
are read off the records, so the settings of whoever asks do not matter.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from tailwatch.model.times import format_time
from tailwatch.query.archive import Archive, Shelf, Stored
from tailwatch.query.question import Question


@dataclass
class Selection:
    rollups: Iterable[Stored] = ()
    windows: Iterable[Stored] = ()
    notes: list[str] = field(default_factory=list)


@dataclass
class _Period:
    """A closed stretch of time that no roll-up reaches out of."""

    start: int
    end: int
    events: int


def select(archive: Archive, question: Question, deadline: float, prefer_windows: bool = False) -> Selection:
    """The records of the service, of any labels, that overlap the range. They can be gone through once."""
    service, start, end = question.service, question.from_ms, question.to_ms
    rollups, periods, closed_until = None, [], 0
    if archive.topics.rollups:
        # Before the windows, so that every window of a roll-up that is seen is seen too.
        rollups = archive.shelf(archive.topics.rollups, service, start, deadline)
        periods, closed_until = _periods(archive.records(rollups, start, end)), rollups.newest_end

    split = [period for period in periods if prefer_windows or period.start < start or end < period.end]
    open_from = max(start, closed_until)
    selection, windows = Selection(), None
    if split or open_from < end:
        since = split[0].start if split else open_from
        windows = archive.shelf(archive.topics.digests, service, since, deadline)
        if windows.clipped:
            split = _still_in_windows(archive, windows, split, selection.notes)
        spans = [(max(start, period.start), min(end, period.end)) for period in split]
        selection.windows = _within(archive, windows, [*spans, (open_from, end)])
    if rollups:
        whole = [(period.start, period.end) for period in periods if period not in split]
        selection.rollups = _within(archive, rollups, whole)
    for shelf in (rollups, windows):
        if shelf and shelf.unreadable:
            selection.notes.append(
                f"{shelf.partition.topic} has unreadable records of this service, which are not counted"
            )
    return selection


def _periods(rollups: Iterable[Stored]) -> list[_Period]:
    # Roll-ups of two lengths overlap where the setting was changed.
    periods: list[_Period] = []
    for start, end, events in sorted((record.start, record.end, record.events) for record in rollups):
        if periods and start < periods[-1].end:
            periods[-1].end = max(periods[-1].end, end)
            periods[-1].events += events
        else:
            periods.append(_Period(start, end, events))
    return periods


def _still_in_windows(
    archive: Archive, windows: Shelf, periods: list[_Period], notes: list[str]
) -> list[_Period]:
    kept = []
    for period in periods:
        if (
            sum(record.events for record in archive.records(windows, period.start, period.end))
            >= period.events
        ):
            kept.append(period)
        else:
            notes.append(
                f"windows from {format_time(period.start)} to {format_time(period.end)} are past retention, "
                "so that whole roll-up is counted"
            )
    return kept


def _within(archive: Archive, shelf: Shelf, spans: list[tuple[int, int]]) -> Iterator[Stored]:
    """The records that overlap these ascending spans, once each. Refuses at once if they are too many."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))

    def not_before(records: Iterator[Stored], taken_until: int) -> Iterator[Stored]:
        return (record for record in records if record.start >= taken_until)

    ends = [0, *(end for _, end in joined)]
    return chain(*(not_before(archive.records(shelf, *span), ends[at]) for at, span in enumerate(joined)))
