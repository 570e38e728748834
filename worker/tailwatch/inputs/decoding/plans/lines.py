"""Text lines. RE2 is their walker: it finds the fields of a batch, and compiled code reads them."""

from collections.abc import Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np
import re2

from tailwatch.config.field_syntax import compile_pattern
from tailwatch.digest.arrays import Ints
from tailwatch.inputs.decoding.plans.table import NO_CELL, NoPlan, WantedValue
from tailwatch.native.cells import ABSENT, KIND_BITS, TEXT, Cells, RecordValues

_NEWLINE, _RETURN, _SPACE = b"\n\r "


class LineWalker:
    def __init__(self, text: str, members: Mapping[str, WantedValue]) -> None:
        # Each group that RE2 need not capture makes it faster.
        for name in compile_pattern(text).groupindex.keys() - members.keys():
            if text.count(f"<{name}>") == 1:
                text = text.replace(f"(?P<{name}>", "(?:")
        self._pattern: Any = compile_pattern(text)
        groups = {group: members[name] for name, group in self._pattern.groupindex.items() if name in members}
        if any(wanted.below for wanted in groups.values()):
            raise NoPlan
        self._cell_by_group = {
            group: wanted.cell for group, wanted in groups.items() if wanted.cell != NO_CELL
        }

    def __call__(self, values: RecordValues, _: Ints, cells: Cells) -> int:
        rows, starts, ends = _usual_lines(values)
        spans = self._match(values.data.data, starts, ends)
        matched = np.flatnonzero(spans[:, 0, 0] >= 0)
        cells.rows[: len(matched)] = rows[matched]
        words = cells.words[: len(matched) * cells.width].reshape(-1, cells.width)
        words[:] = ABSENT
        for group, cell in self._cell_by_group.items():
            first, last = spans[matched, group].T
            words[:, cell] = np.where(first < 0, ABSENT, TEXT | (last - first) << KIND_BITS)
            words[:, cell + 1] = starts[matched] + first
        return len(matched)

    def _match(self, data: memoryview, starts: Ints, ends: Ints) -> Ints:
        """Each line's start and end for each group, or -1.

        The binding has no call for a batch. Mapping the C++ method under `search` runs no Python for a line.
        """
        lines = map(data.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        found = map(
            self._pattern._regexp.Match,
            repeat(re2._Anchor.UNANCHORED),
            lines,
            repeat(0),
            (ends - starts).tolist(),
        )
        flat = np.fromiter(chain.from_iterable(chain.from_iterable(found)), np.int64)
        return flat.reshape(len(starts), self._pattern.groups + 1, 2)


def _usual_lines(values: RecordValues) -> tuple[Ints, Ints, Ints]:
    """The row, start and end of each record that is one line of ASCII, and does not start with a space."""
    data, starts = values.data, values.starts[values.rows]
    ends = starts + values.lengths[values.rows]
    for line_end in (_NEWLINE, _RETURN):
        ends -= (data[ends - 1] == line_end) & (ends > starts)
    odd_bytes = np.flatnonzero((data == _NEWLINE) | (data > 0x7F))
    is_usual = (data[starts] > _SPACE) & (odd_bytes.searchsorted(starts) == odd_bytes.searchsorted(ends))
    return values.rows[is_usual], starts[is_usual], ends[is_usual]
