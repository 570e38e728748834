"""What the objectives count in stored records. Queries, reports and a new ledger all count with this."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from tailwatch.core.ledger.counts import BAD_SQUARES, LEDGER_KINDS, TOTAL_SQUARES, UNSEEN
from tailwatch.core.objectives.counting import BAD, DOUBTFUL, FAILED, TOTAL
from tailwatch.core.objectives.rules import Rule
from tailwatch.core.objectives.schedule import MaintenanceSchedule
from tailwatch.digest import Digests
from tailwatch.digest.arrays import Floats, Ints
from tailwatch.history.archive import Archive, Ends
from tailwatch.history.chosen_records import Records
from tailwatch.history.covering import Selection, select
from tailwatch.history.tails import TAIL_PARTS, open_tails
from tailwatch.history.topic_copy import ALL_SERVICES
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import Series
from tailwatch.model.validity import END_OF_TIME_MS

Grouping = Callable[[Rule, Series], Hashable]  # None leaves the series out
Pair = tuple[Rule, Series]

# Two lines follow the ledger's: the requests that maintenance excused, and the bad ones among them.
EXCUSED, EXCUSED_BAD = range(LEDGER_KINDS, STORED_KINDS := LEDGER_KINDS + 2)
_MOST_UNSORTED_RUNS = 4
_JOIN = "JOIN pairs USING (series)"
_NO_CUT = "max_ms > threshold_ms AND NOT list_contains(cuts, threshold_ms)"
_AT_CUT = "coalesce({}[list_position(cuts, threshold_ms)], 0)"
_SUMMED = {TOTAL: "count", UNSEEN: "unseen", TOTAL_SQUARES: "count_squares"}
_SUMMED |= {BAD: _AT_CUT.format('"over"'), BAD_SQUARES: _AT_CUT.format("over_squares")}
# What answers for a record's threshold: its counts, its tail, or its whole digest.
_COUNTS, _TAIL, _DIGEST = range(3)
_SOURCE = f"if({_NO_CUT}, if(threshold_ms > tail_from_ms, {_TAIL}, {_DIGEST}), {_COUNTS})"


class CountRows(NamedTuple):
    """Counts of groups over stretches of time. `group` is a place in `groups`."""

    groups: list[Any]
    group: Ints
    start: Ints
    end: Ints
    counts: Ints  # a line for each row, with a column for each of STORED_KINDS

    @property
    def squares(self) -> Ints:
        """The sums of the squared weights of all requests, and of the bad ones."""
        return self.counts[:, [TOTAL, BAD]] + self.counts[:, [TOTAL_SQUARES, BAD_SQUARES]]

    def regrouped(self, group_of: Callable[[Any], Hashable]) -> "CountRows":
        """None leaves a group out."""
        places: dict[Hashable, int] = {}
        place_of = np.full(len(self.groups), -1)
        for number in np.flatnonzero(np.bincount(self.group)).tolist():
            if (group := group_of(self.groups[number])) is not None:
                place_of[number] = places.setdefault(group, len(places))
        kept = place_of[self.group] >= 0
        rest = self[2:] if kept.all() else (column[kept] for column in self[2:])
        return CountRows(list(places), place_of[self.group[kept]], *rest)

    def totals(self) -> dict[Any, Ints]:
        return dict(zip(self.groups, self.by_step(0, 1)[:, 0], strict=True))

    def by_step(self, steps: ArrayLike, step_count: int) -> Ints:
        """Sums, indexed by group, step and kind of count. `steps` has each row's."""
        sums = np.zeros((STORED_KINDS, len(self.groups) * step_count), np.int64)
        keys = self.group * step_count + np.asarray(steps)
        for line, column in zip(sums, self.counts.T, strict=True):
            np.add.at(line, keys, column)
        return sums.T.reshape(len(self.groups), step_count, STORED_KINDS)


def count(
    archive: Archive,
    selection: Selection,
    rules: Sequence[Rule],
    grouping: Grouping,
    edges_ms: Sequence[int] | None = (),
) -> CountRows:
    """Records that start between two of the edges may be added up. With None, each keeps its own row."""
    groups = [(pair, grouping(*pair)) for pair in _pairs(selection, rules, lambda _: True)]
    groups = [(pair, group) for pair, group in groups if group is not None]
    nothing = CountRows([], none := np.zeros(0, np.int64), none, none, none.reshape(0, STORED_KINDS))
    parts = _count_in_parts(archive, selection, [pair for pair, _ in groups], edges_ms)
    _, *columns = zip(nothing, *parts, strict=True)
    return CountRows(groups, *map(np.concatenate, columns)).regrouped(itemgetter(1))


def counts_between(
    archive: Archive,
    rules: Sequence[Rule],
    start_ms: int,
    windows_from_ms: int,
    edges_ms: Sequence[int],
    owns: Callable[[Series], bool],
    ends: Ends,
    add: Callable[[Rule, list[Series], Ints, Ints, Ints], None],
) -> None:
    """Gives `add` each request that was written before `ends`, once, as columns of a ledger's table."""
    numbers = {id(rule): number for number, rule in enumerate(rules)}
    has_begun = False

    def ask() -> None:
        nonlocal has_begun
        selection = select(archive, ALL_SERVICES, start_ms, END_OF_TIME_MS, windows_from_ms)
        if has_begun:
            raise TailwatchError("the copy of history was damaged while it was being counted")
        has_begun = True
        for parts, edges in ((selection.rollups, edges_ms), (selection.windows, None)):
            pairs = _pairs(tier := replace(selection, rollups=parts, windows=[]), rules, owns)
            rule_of = np.array([numbers[id(rule)] for rule, _ in pairs], np.int64)
            for _, pair, start, end, counts in _count_in_parts(archive, tier, pairs, edges):
                for number in np.unique(rule_of[pair]).tolist():
                    own = rule_of[pair] == number
                    series = [pairs[place][1] for place in pair[own].tolist()]
                    add(rules[number], series, start[own], end[own], counts.T[:LEDGER_KINDS, own])

    archive.read(ask, ends=ends)


def _pairs(selection: Selection, rules: Sequence[Rule], selects: Callable[[Series], bool]) -> list[Pair]:
    chosen = sorted(filter(selects, selection.requests))
    return [(rule, series) for rule in rules for series in chosen if rule.counts(series)]


def _count_in_parts(
    archive: Archive, selection: Selection, pairs: list[Pair], edges_ms: Sequence[int] | None
) -> Iterator[CountRows]:
    """Their groups are the pairs."""
    failed = np.array([series.failed for _, series in pairs], bool)
    thresholds_ms = np.where(failed, math.inf, [rule.threshold_ms for rule, _ in pairs])
    columns = {"series": [series for _, series in pairs], "pair": np.arange(len(pairs))}
    listed = pa.table(columns | {"threshold_ms": thresholds_ms})
    schedule = archive.objectives.schedule
    planned = (
        sorted({ms for span in schedule.within(*selection.held_ms) for ms in span[:2]}) if schedule else []
    )
    edges = np.union1d(edges_ms or (), planned)
    for part in (part.naming("pairs", listed) for part in selection.parts if pairs):
        for pair, start, end, table in _record_counts(part, thresholds_ms):
            if edges_ms is not None:
                pair, start, end, table = _added_up(pair, start, end, table, edges, planned)
            lost = failed[pair]
            table[BAD, lost] = table[FAILED, lost] = table[TOTAL, lost]
            table[BAD_SQUARES, lost] = table[TOTAL_SQUARES, lost]
            yield _without_maintenance(CountRows(pairs, pair, start, end, table.T), schedule, planned)


def _record_counts(part: Records, thresholds_ms: Floats) -> Iterator[tuple[Ints, Ints, Ints, Ints]]:
    """Pairs, starts, ends and a table. A digest is opened only if it has no cut at the threshold."""
    columns = f'cuts, {_SOURCE}, pair, start, "end", {", ".join(_SUMMED.values())}'
    for batch, digests_of in part.with_digests(columns, _JOIN, _NO_CUT):
        source, pair, start, end, *lines = (column.to_numpy() for column in batch.columns[1:])
        table = _table(dict(zip(_SUMMED, lines, strict=True)))
        for rows, parts in digests_of(np.flatnonzero(source == _TAIL), TAIL_PARTS):
            _count_above(open_tails(batch["cuts"].take(rows), *parts), thresholds_ms[pair[rows]], table, rows)
        for rows, (blobs,) in digests_of(np.flatnonzero(source == _DIGEST), ["digest"]):
            _count_above(Digests.from_row_bytes(blobs.to_pylist())[0], thresholds_ms[pair[rows]], table, rows)
        yield pair, start, end, table


def _added_up(
    pair: Ints, start: Ints, end: Ints, table: Ints, edges_ms: Ints, planned_ms: list[int]
) -> tuple[Ints, Ints, Ints, Ints]:
    """Records that start between the same edges. One in which maintenance begins or ends stays alone."""
    # A file has each series' records together, so rows that come from few files need no sorting.
    if np.count_nonzero(pair[1:] < pair[:-1]) > _MOST_UNSORTED_RUNS:
        order = np.argsort(pair, kind="stable")
        pair, start, end, table = pair[order], start[order], end[order], table[:, order]
    is_first = np.diff(pair, prepend=-1) != 0
    if len(edges_ms):
        for steps in (edges_ms.searchsorted(start, "right"), np.searchsorted(planned_ms, end - 1, "right")):
            is_first[1:] |= steps[1:] != steps[:-1]
    firsts = np.flatnonzero(is_first)
    times = np.minimum.reduceat(start, firsts), np.maximum.reduceat(end, firsts)
    return pair[firsts], *times, np.add.reduceat(table, firsts, axis=1)


def _count_above(digests: Digests, thresholds_ms: Floats, table: Ints, columns: Ints) -> None:
    least, most = digests.count_above(thresholds_ms)
    table[BAD, columns], table[DOUBTFUL, columns] = least, most - least
    if (squared := digests.squared) is not digests:
        table[BAD_SQUARES, columns] = squared.count_above(thresholds_ms)[0] - least


def _table(lines: dict[int, Ints]) -> Ints:
    table = np.zeros((STORED_KINDS, len(lines[TOTAL])), np.int64)
    table[list(lines)] = list(lines.values())
    return table


def _without_maintenance(
    counted: CountRows, schedule: MaintenanceSchedule, planned_ms: list[int]
) -> CountRows:
    """In a roll-up that maintenance splits, bad requests are only doubtful."""
    table, find = counted.counts.T, cache(schedule.spans)
    steps = np.searchsorted(planned_ms, [counted.start, counted.end - 1], "right")
    is_planned = np.array([False, *(schedule.touches(*span) for span in pairwise(planned_ms)), False])
    for column in np.flatnonzero(is_planned[steps[0]] | (steps[0] != steps[1])).tolist():
        interval = counted.start.item(column), counted.end.item(column)
        total, bad = table[:DOUBTFUL, column]
        if (spans := find(counted.groups[counted.group[column]][1].service, *interval)) == [interval]:
            table[:LEDGER_KINDS, column], table[EXCUSED:, column] = 0, (total, bad)
        elif spans:
            table[DOUBTFUL, column] += bad
            table[[BAD, FAILED, BAD_SQUARES], column] = 0
    return counted
