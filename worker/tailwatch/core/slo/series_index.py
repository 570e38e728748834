"""The series that one objective has seen, as rows of columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from tailwatch.digest.arrays import Bools, Ints
from tailwatch.model.blobs import pack, unpack
from tailwatch.model.series import Series, parse_series

NEVER = -(1 << 62)
_NAMES_PER_BLOB = 512


class SeriesIndex:
    """Rows close up when series leave. Stored counts name a series by its id, which is never reused."""

    def __init__(self, blobs: Mapping[str, bytes]) -> None:
        self._blobs = {name: blob for name, blob in blobs.items() if name.startswith(("names.", "seen"))}
        self._stale_chunks: set[int] = set()
        named = sorted(
            (series_id, key)
            for name, blob in self._blobs.items()
            if name != "seen"
            for series_id, key in unpack(blob)[0]
        )
        self.series = [parse_series(key) for _, key in named]
        self.row_of = {series: row for row, series in enumerate(self.series)}
        self.ids = np.array([series_id for series_id, _ in named], np.int64)
        self._next_id: int
        self._next_id, columns = unpack(blobs["seen"]) if named else (0, [self.ids] * 3)
        self.last_seen: Ints = columns[0].copy()  # the end of its latest window
        self.unjudged: Bools = columns[1].astype(bool)  # has data that no verdict has counted yet
        self.gone: Bools = columns[2].astype(bool)  # only its error budget is still kept

    def __len__(self) -> int:
        return len(self.series)

    def enrol(self, series: Sequence[Series]) -> Ints:
        """The row of each series. New ones count as gone until they are first judged."""
        row_of = self.row_of
        try:
            return np.array([row_of[one] for one in series], np.int64)
        except KeyError:
            new = [one for one in dict.fromkeys(series) if one not in row_of]
        row_of.update(zip(new, range(len(self), len(self) + len(new)), strict=True))
        self.series += new
        ids = np.arange(self._next_id, self._next_id + len(new))
        self._next_id += len(new)
        self._stale_chunks.update((ids // _NAMES_PER_BLOB).tolist())
        self.ids = np.append(self.ids, ids)
        self.last_seen = np.append(self.last_seen, np.full(len(new), NEVER))
        self.unjudged = np.append(self.unjudged, np.zeros(len(new), bool))
        self.gone = np.append(self.gone, np.ones(len(new), bool))
        return self.enrol(series)

    def keep(self, kept: Bools) -> None:
        self._stale_chunks.update((self.ids[~kept] // _NAMES_PER_BLOB).tolist())
        self.series = [self.series[row] for row in np.flatnonzero(kept).tolist()]
        self.row_of = {series: row for row, series in enumerate(self.series)}
        self.ids, self.last_seen = self.ids[kept], self.last_seen[kept]
        self.unjudged, self.gone = self.unjudged[kept], self.gone[kept]

    def id_steps(self, rows: Ints) -> Ints:
        """Ascending rows as they are stored: differences between ids, which deflate to almost nothing."""
        steps = self.ids[rows]
        steps[1:] -= steps[:-1].copy()
        return steps

    def stored_rows(self, id_steps: Ints) -> tuple[Ints, Bools]:
        """The rows of the stored ids that are still enrolled, and which ids those are."""
        ids = id_steps.cumsum()
        rows = self.ids.searchsorted(ids)
        enrolled = np.append(self.ids, -1)[rows] == ids
        return rows[enrolled], enrolled

    def snapshot(self) -> dict[str, bytes]:
        for chunk in self._stale_chunks:
            first, end = self.ids.searchsorted([chunk * _NAMES_PER_BLOB, (chunk + 1) * _NAMES_PER_BLOB])
            named = zip(self.ids[first:end].tolist(), self.series[first:end], strict=True)
            self._blobs[f"names.{chunk}"] = pack(list(named))
            if first == end:
                del self._blobs[f"names.{chunk}"]
        self._stale_chunks.clear()
        self._blobs["seen"] = pack(self._next_id, self.last_seen, self.unjudged, self.gone)
        return self._blobs
