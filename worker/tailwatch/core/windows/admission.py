"""The limit on open series."""

from collections.abc import Iterable
from dataclasses import replace

from tailwatch.core.windows.block import Block
from tailwatch.model.series import OVERFLOW, Series

# Service names can explode too.
MOST_OVERFLOW_SERIES = 1000


class Admission:
    def __init__(self, max_series: int, partition: int) -> None:
        self._max_series = max_series
        # Named for the partition, so that no two partitions write the same series.
        self._last_resort = Series(OVERFLOW, ((OVERFLOW, str(partition)),))
        self._open: set[Series] = set()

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
            series = series.overflow()
            if series not in self._open and len(self._open) >= self._max_series + MOST_OVERFLOW_SERIES:
                series = self._last_resort
        self._open.add(series)
        return series
