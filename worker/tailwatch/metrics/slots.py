"""Under which labels each series of a partition is counted, so that /metrics stays bounded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tailwatch.core.catalog import NumberedSeries
from tailwatch.core.objectives.rules import Rule
from tailwatch.digest.arrays import Ints
from tailwatch.metrics.label_names import MetricLabels
from tailwatch.model.series import OVERFLOW, Series


class MetricTally(NamedTuple):
    """Series that are counted alike, however many they are."""

    labels: str
    failed: bool
    objectives: tuple[int, ...]  # those that its requests count towards, by their place among the rules


class MetricSlots:
    """The first `most` series keep their labels. Later ones are summed by service, for up to `most` services.

    The rest share one sum, which names the partition so that a worker shows no labels twice.
    """

    def __init__(self, most: int, partition: int, names: MetricLabels) -> None:
        self._most, self._names = most, names
        self._last_fold = f'service_name="",overflow="true",partition="{partition}"'
        self._apart: dict[Series, str] = {}
        self._folds: dict[str, str] = {}  # by service
        self.tallies: dict[MetricTally, int] = {}  # each with its place
        self._forgotten = 0  # tallies. A catalog remembers each series' place plus this, as it then was
        self.set_rules(())

    def tally_numbers(self, series: NumberedSeries, counts: Ints) -> Ints:
        """Each one's place in `tallies`. Of those that are new, the busiest get the free slots."""
        known = series.catalog.column(self._not_yet_known, np.int64)
        new = np.flatnonzero(known[series.ids] < self._forgotten)
        new_series = series.take(new[np.argsort(-counts[new], kind="stable")])
        known[new_series.ids] = [self._forgotten + self._tally_number(name) for name in new_series]
        numbers: Ints = known[series.ids] - self._forgotten
        return numbers

    def keep(self, is_in_use: Callable[[str], bool]) -> None:
        """Free the other slots."""
        before = len(self._apart) + len(self._folds)
        self._apart = {series: labels for series, labels in self._apart.items() if is_in_use(labels)}
        self._folds = {service: labels for service, labels in self._folds.items() if is_in_use(labels)}
        if len(self._apart) + len(self._folds) < before:
            self._forget_tallies()

    def set_rules(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._forget_tallies()

    def _forget_tallies(self) -> None:
        self.tallies, self._forgotten = {}, self._forgotten + len(self.tallies)

    def _not_yet_known(self, _: Series) -> int:
        return -1

    def _tally_number(self, series: Series) -> int:
        failed = series.failed
        objectives = tuple([place for place, rule in enumerate(self._rules) if rule.counts(series)])
        tally = MetricTally(self._labels(series.without_error() if failed else series), failed, objectives)
        return self.tallies.setdefault(tally, len(self.tallies))

    def _labels(self, series: Series) -> str:
        if series not in self._apart and len(self._apart) < self._most:
            self._apart[series] = self._names.text(series)
        if labels := self._apart.get(series):
            return labels
        if series.service not in self._folds and len(self._folds) < self._most:
            self._folds[series.service] = self._names.text(Series(series.service, ((OVERFLOW, "true"),)))
        return self._folds.get(series.service, self._last_fold)
