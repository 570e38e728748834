"""The limit on open series."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from tailwatch.core.slo.objectives import Rule
from tailwatch.core.slo.patterns import matches
from tailwatch.core.windows.block import Block
from tailwatch.model.series import FAILED, OVERFLOW, Series

# Overflow series are limited too, since a bug can also put an id in the service's name.
MOST_OVERFLOW_SERIES = 1000


class Admission:
    """Folds new series past the limit into overflow series, which the same objectives cover."""

    def __init__(self, max_series: int, partition: int, rules: Iterable[Rule] = ()) -> None:
        self._max_series = max_series
        # Named for the partition, so that no two partitions write the same series.
        self._last_resort = (OVERFLOW, str(partition))
        self._open: set[Series] = set()
        self.select_for(rules)

    def select_for(self, rules: Iterable[Rule]) -> None:
        """Take the objectives whose labels overflow series must keep."""
        self._tests: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for rule in rules:
            for name, patterns in rule.label_patterns:
                self._tests[name].append(patterns)

    def __len__(self) -> int:
        return len(self._open)

    def reset(self, open_series: Iterable[Series]) -> None:
        self._open = set(open_series)

    def admit(self, block: Block) -> tuple[Block, dict[str, int]]:
        """Rename the rows past the limit. Also returns their events, by service."""
        if self._open.issuperset(block.series):
            return block, {}
        series = [self._name_for(one) for one in block.series]
        folded: dict[str, int] = {}
        for given, name, count in zip(block.series, series, block.digests.count.tolist(), strict=True):
            if given != name:
                folded[name.service] = folded.get(name.service, 0) + count
        evidence: dict[Series, list[bytes]] = {}
        for one, parts in block.evidence.items():
            evidence.setdefault(self._name_for(one), []).extend(parts)
        return replace(block, series=series, evidence=evidence), folded

    def _name_for(self, series: Series) -> Series:
        if series not in self._open and len(self._open) >= self._max_series:
            selected = ((name, self._stand_in(name, value)) for name, value in series.labels)
            series = series.overflow(tuple(pair for pair in selected if pair[1]))
            if series not in self._open and len(self._open) >= self._max_series + MOST_OVERFLOW_SERIES:
                labels = (FAILED, self._last_resort) if series.failed else (self._last_resort,)
                series = Series(OVERFLOW, labels)
        self._open.add(series)
        return series

    def _stand_in(self, name: str, value: str) -> str:
        """A value that every objective treats as it does this one: none, else a pattern, else itself.

        The label that objectives select on is often the runaway one, so `/users/7` becomes `/users/*`.
        """
        tests = self._tests.get(name, ())
        results = [matches(value, patterns) for patterns in tests]
        candidates = ("", *(pattern for patterns in tests for pattern in patterns))
        alike = (one for one in candidates if results == [matches(one, patterns) for patterns in tests])
        return next(alike, value)
