"""What every walker takes and gives: a batch of records in, and a row of cells for each event out.

A plan gives a cell to each field that the settings name. It holds one event's value for that field as two
words: a tag, which is `kind | size << KIND_BITS`, and a payload.
"""

from typing import NamedTuple

from tailwatch.digest.arrays import Ints
from tailwatch.native.compiling import Bytes, inlined
from tailwatch.native.intrinsics import get, put

ABSENT, NULL = 0, 1
INTEGER = 2
FLOAT = 3  # the payload is the bits of a double
OPAQUE = 4  # a boolean, an enum or the like, which is only ever compared. `size` tells the types apart
DECIMAL = 5  # payload / 10**size
INSTANT, LOCAL_TIME = 6, 7  # payload * 10**size nanoseconds since 1970, in UTC or on the local clock
DURATION = 8  # in nanoseconds
TEMPLATE = 9  # a path that fits one of `input.routes`; the payload says which
TEXT, BYTES, JSON_NUMBER, ROUTE = range(10, 14)  # the `size` bytes at `payload`
KIND_BITS, KIND_MASK = 8, 0xFF

UNSURE = -1  # in place of a count of events: the record is left to the plain decoder
MALFORMED = 33  # among the codes from `slow_path.FIRST_FAULT` on, which rows with one fault share
ROOT = 1  # where in its table a plan says how a record starts. The word before it is always 0
STACK_SIZE, OUTLINE_SIZE = 256, 8192
MOST_EVENTS = 50_000  # in one record
# Words and vectors are read whole, so up to this many bytes past a value's end. They affect no result.
SLACK = 256
SCRATCH = 64  # where a date and a time are put together
PADDING = SLACK + SCRATCH + SLACK


class RecordValues(NamedTuple):
    """The values of some records. `number_heads` checks that they lie in `data`."""

    data: Bytes  # their buffer and then PADDING. The JSON walker changes it, so it gets a copy
    rows: Ints  # which of the batch's records to read
    starts: Ints  # by row
    lengths: Ints
    prefix_bytes: int  # before the datum
    faults: Bytes  # by row. A walker that is sure that no parser takes the record may put MALFORMED there


class Cells(NamedTuple):
    words: Ints  # `width` for each event
    width: int
    rows: Ints  # the record that each event came from. Its length limits the number of events
    extents: Ints  # where a record can hold several events, EXTENT_WORDS for each
    stack: Ints  # these two are for the walker's own use
    outline: Ints


EVENT_START, EVENT_END, RESOURCE_START, RESOURCE_END, EXTENT_WORDS = range(5)


@inlined
def scratch_start(data: Bytes) -> int:
    return len(data) - SLACK - SCRATCH


@inlined
def clear(words: Ints, first: int, end: int) -> None:
    while first < end:
        put(words, first, ABSENT)
        first += 2


@inlined
def fill(words: Ints, cell: int, tag: int, payload: int) -> bool:
    """False if the cell was full: which of two values counts is for the plain decoder to say."""
    was_absent = get(words, cell) == ABSENT
    put(words, cell, tag)
    put(words, cell + 1, payload)
    return was_absent
