"""A stretch of a file, cut into the records that a topic would hold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tailwatch.digest.arrays import Ints
from tailwatch.model.columns import Records, Reject, Source

_SOURCE = Source("file", 0)
_NEWLINE, _SPACE = b"\n "


class Rows(NamedTuple):
    records: Records
    lines: Sequence[int] | Ints  # where each record starts, from 1
    faults: Sequence[Reject] = ()  # by line: what could not be made into a record


def rows_of_values(values: Sequence[bytes], lines: Sequence[int]) -> Rows:
    return Rows(replace(Records.of(_SOURCE, [(None, value) for value in values]), from_file=True), lines)


def rows_of_lines(block: str, first_line: int = 1) -> Rows:
    """A record for each line that is not blank."""
    data = bytearray(block, "utf-8", "surrogateescape")
    buffer = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(buffer == _NEWLINE)
    starts = np.append(0, ends + 1)[:-1]
    is_filled = buffer[starts] > _SPACE
    for row in np.flatnonzero(~is_filled).tolist():
        is_filled[row] = bool(data[starts[row] : ends[row]].strip())
    rows = np.flatnonzero(is_filled)
    zeros, no_keys = np.zeros(len(rows), np.int64), np.full(len(rows), -1, np.int64)
    places = starts[rows], (ends - starts)[rows]
    records = Records(_SOURCE, buffer, rows, zeros, zeros, no_keys, *places, {}, len(ends), from_file=True)
    return Rows(records, rows + first_line)
