"""Finds the server spans that lie inside another, by the rule of `inputs.decoding.otlp`."""

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Ints
from tailwatch.model.spans import LOCAL_PARENT, PARENT_FLAGS, SERVER_KIND
from tailwatch.native.cells import ABSENT, BYTES, EXTENT_WORDS, KIND_BITS, RESOURCE_START, Cells
from tailwatch.native.compiling import Bytes, compiled, inlined
from tailwatch.native.intrinsics import get, little64, put, shift_right
from tailwatch.native.key_table import EXCLUDED

_SPREAD = 0x2545F4914F6CDD1D  # odd, so that different numbers get different bits
_MOST_PROBES = 256  # ids that were built to collide then cost no more, and count as requests


@compiled
def leave_out_inner_spans(
    data: Bytes,
    cells: Cells,
    kind: int,
    own: int,
    parent: int,
    flags: int,
    servers: Ints,
    meanings: NDArray[np.int32],
) -> None:
    """The four numbers are cells. `servers` is room for a set of the spans' ids, a power of two of zeros."""
    is_listed = False
    for event in range(len(meanings)):
        parent_id = _server_id(data, cells, event, kind, parent)
        if parent_id == 0 or parent_id == _server_id(data, cells, event, kind, own):
            continue
        for other in range(0 if is_listed else len(meanings)):
            key = _with_resource(cells, other, _server_id(data, cells, other, kind, own))
            put(servers, _slot(servers, key), key)
        is_listed, key = True, _with_resource(cells, event, parent_id)
        if get(servers, _slot(servers, key)) == key or (
            _number(cells, event, flags) & PARENT_FLAGS == LOCAL_PARENT
        ):
            put(meanings, event, EXCLUDED)


@inlined
def _number(cells: Cells, event: int, cell: int) -> int:
    at = event * cells.width + cell
    return 0 if get(cells.words, at) == ABSENT else get(cells.words, at + 1) & 0xFFFF_FFFF


@inlined
def _server_id(data: Bytes, cells: Cells, event: int, kind: int, cell: int) -> int:
    """0 unless the span is a server's, and the cell has eight bytes."""
    at = event * cells.width + cell
    if get(cells.words, at) != BYTES | 8 << KIND_BITS or _number(cells, event, kind) != SERVER_KIND:
        return 0
    return little64(data, get(cells.words, at + 1))


@inlined
def _with_resource(cells: Cells, event: int, span_id: int) -> int:
    return span_id ^ get(cells.extents, EXTENT_WORDS * event + RESOURCE_START) * _SPREAD


@inlined
def _slot(servers: Ints, key: int) -> int:
    """Where the key is, or else belongs."""
    slot = shift_right(key * _SPREAD, 32) & (len(servers) - 1)
    for _ in range(_MOST_PROBES):
        if get(servers, slot) == 0 or get(servers, slot) == key:
            break
        slot = (slot + 1) & (len(servers) - 1)
    return slot
