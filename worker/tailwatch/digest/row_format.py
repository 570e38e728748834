"""One digest as bytes, as docs/reference/records.md lays them out. Reading them trusts nothing."""

import struct
from collections.abc import Sequence
from itertools import starmap

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest import dunning_format
from tailwatch.digest.arrays import Bools, Ints, offsets_of, ranges, slices, spans
from tailwatch.digest.memory_layout import (
    EXACT_VERSION,
    HEAD,
    MAX_CENTROIDS,
    MAX_COUNT,
    OBSERVED,
    SAMPLED_VERSION,
    SQUARES,
    Columns,
    InvalidDigest,
    cut_keys,
    cut_values,
)
from tailwatch.digest.observations import MAX_WEIGHT
from tailwatch.digest.shape import MAX_COMPRESSION, MAX_CUTS, MAX_GRID_BITS, SCALES

_VERSIONS = bytes([EXACT_VERSION]), bytes([SAMPLED_VERSION])
_TRUNCATED = "digest is truncated"
_TOO_LARGE = f"digest is too large: the limit is {MAX_CENTROIDS} centroids and {MAX_CUTS} cuts"
_MAX_VARINT_BYTES = 9
_HAS_LOW_WORD = np.uint32(1 << 31)  # In place of the sign, in a mean's high word.

Section = tuple[bytes, Ints]  # One part of every row, and the rows' offsets.


def is_estimated(blob: bytes) -> bool:
    """Whether a digest's count is an estimate from sampled records."""
    return blob[:1] == bytes([SAMPLED_VERSION])


def encode(columns: Columns) -> list[bytes]:
    sections = (*head_sections(columns), *centroid_sections(columns), *sample_sections(columns))
    return list(map(b"".join, zip(*starmap(slices, sections), strict=True)))


def head_sections(columns: Columns) -> list[Section]:
    return [
        (columns.heads.tobytes(), HEAD.itemsize * np.arange(len(columns) + 1)),
        (cut_values(columns.cuts).astype("<f8").tobytes(), 8 * offsets_of(columns.heads["cut_count"])),
    ]


def centroid_sections(columns: Columns) -> list[Section]:
    low, high = np.ascontiguousarray(columns.means, "<f8").view("<u4").reshape(-1, 2).T
    has_low = low != 0
    with_low, offsets = has_low.nonzero()[0], columns.offsets
    return [
        ((high | has_low * _HAS_LOW_WORD).astype("<u4", copy=False).tobytes(), 4 * offsets),
        (low[with_low].tobytes(), 4 * with_low.searchsorted(offsets)),
        _encode_varints(columns.weights << 1 | columns.mixed, offsets),
    ]


def sample_sections(columns: Columns) -> list[Section]:
    if columns.samples is None:
        return []
    samples = columns.samples[columns.estimated.repeat(columns.sizes)].ravel()
    return [_encode_varints(samples, 2 * offsets_of(columns.sizes * columns.estimated))]


def decode(blobs: Sequence[bytes]) -> tuple[Columns, dict[int, str]]:
    """The consistent digests in order, and what is wrong at each other index."""
    faults: dict[int, str] = {}
    own = dict(enumerate(map(bytes, blobs)))
    for index in [index for index, blob in own.items() if not blob.startswith(_VERSIONS)]:
        try:
            own[index] = _converted(own[index])
        except InvalidDigest as error:
            faults[index] = str(error)
            del own[index]
    while True:
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                columns = _read(list(own.values()))
                _require(_checks(columns))
            return columns, dict(sorted(faults.items()))
        except _Unsound as unsound:
            indexes = list(own)
            for row, reason in unsound.args[0].items():
                faults[indexes[row]] = reason
                del own[indexes[row]]


class _Unsound(Exception):
    """Holds the fault of each row that must go before the others can be read further."""


def _require(checks: dict[str, Bools]) -> None:
    """For each fault, the rows that are free of it. A row is blamed for the first that it has."""
    failing = ((reason, np.flatnonzero(~passed)) for reason, passed in reversed(checks.items()))
    if faults := {row: reason for reason, rows in failing for row in rows.tolist()}:
        raise _Unsound(faults)


def _converted(blob: bytes) -> bytes:
    if not blob or blob[0]:
        raise InvalidDigest(f"unknown digest version {blob[0]}" if blob else _TRUNCATED)
    return encode(dunning_format.decode(blob))[0]


def _read(blobs: list[bytes]) -> Columns:
    """A section of all of them at a time, as each says how long the next is."""
    lengths = np.fromiter(map(len, blobs), np.int64, len(blobs))

    def parts(starts: Ints, ends: Ints) -> list[bytes]:
        _require({_TRUNCATED: ends <= lengths})
        return [
            blob[start:end] for blob, start, end in zip(blobs, starts.tolist(), ends.tolist(), strict=True)
        ]

    cuts_at = np.full(len(blobs), HEAD.itemsize)
    heads = np.frombuffer(bytearray().join(parts(0 * cuts_at, cuts_at)), HEAD)
    heads["min"] += 0.0  # -0.0 has no cell.
    heads["max"] += 0.0
    sizes, cut_counts = (heads[name].astype(np.int64) for name in ("centroid_count", "cut_count"))
    _require({_TOO_LARGE: (sizes <= MAX_CENTROIDS) & (cut_counts <= MAX_CUTS), "digest is empty": sizes > 0})

    low_at = (high_at := cuts_at + 8 * cut_counts) + 4 * sizes
    high = np.frombuffer(b"".join(parts(high_at, low_at)), "<u4")
    with_low = np.flatnonzero(high >= _HAS_LOW_WORD)
    weights_at = low_at + 4 * spans(with_low.searchsorted(offsets_of(sizes)))
    words = np.zeros((len(high), 2), "<u4")
    words[:, 1], words[with_low, 0] = (
        high & ~_HAS_LOW_WORD,
        np.frombuffer(b"".join(parts(low_at, weights_at)), "<u4"),
    )

    sampled = heads["version"] == SAMPLED_VERSION  # then each centroid's two `samples` follow the weights
    encoded = np.frombuffer(b"".join(parts(weights_at, np.maximum(lengths, weights_at + 1))), np.uint8)
    edges, continued = offsets_of(lengths - weights_at), np.flatnonzero(encoded >= 0x80)
    surplus = spans(edges - continued.searchsorted(edges)) - (number_counts := sizes * (1 + 2 * sampled))
    _require(
        {
            _TRUNCATED: surplus >= 0,
            "digest has trailing bytes": (surplus == 0) & (encoded[edges[1:] - 1] < 0x80),
        }
    )
    tagged, samples = _decode_varints(encoded, continued), None
    if sampled.any():
        starts = offsets_of(number_counts)[:-1]
        stated = tagged[ranges(starts + sizes, 2 * sizes * sampled)].reshape(-1, 2)
        tagged = tagged[ranges(starts, sizes)]
        samples = (tagged >> 1)[:, None].repeat(2, axis=1)
        samples[sampled.repeat(sizes)] = stated

    packed = parts(cuts_at, high_at)
    unpacked = {data: struct.unpack(f"<{len(data) // 8}d", data) for data in set(packed)}
    cuts, mixed = list(map(unpacked.__getitem__, packed)), (tagged.astype(np.uint8) & 1).view(bool)
    return Columns(heads, cuts, words.view("<f8").ravel(), tagged >> 1, mixed, samples)


def _checks(columns: Columns) -> dict[str, Bools]:
    heads, means, weights = columns.heads, columns.means, columns.weights
    count, total, least, greatest = (heads[field] for field in ("count", "sum", "min", "max"))
    offsets = columns.offsets
    firsts, lasts = offsets[:-1], offsets[1:] - 1

    def throughout(passed: Bools) -> Bools:
        return np.asarray(np.logical_and.reduceat(passed, firsts))

    rising = np.ones(len(means), bool)
    rising[1:] = means[1:] >= means[:-1]
    rising[firsts] = True
    cuts = cut_keys(columns)
    bad_cuts = ~np.isfinite(cuts) | (cuts.imag < 0)
    bad_cuts[1:] |= cuts[1:] <= cuts[:-1]
    checks = {
        "digest has unknown settings": (heads["scale"] < len(SCALES))
        & (heads["grid_bits"] <= MAX_GRID_BITS)
        & (heads["guaranteed"].view(np.uint8) <= 1)
        & (heads["compression"] >= 1)
        & (heads["compression"] <= MAX_COMPRESSION),
        "digest holds NaN or infinity": throughout(np.isfinite(means))
        & np.isfinite([total, least, greatest]).all(axis=0),
        "digest holds a negative value": least >= 0,
        "digest's centroids are unsorted": throughout(rising),
        "digest's cuts are unsorted, negative or not finite": ~np.isin(
            np.arange(len(heads)), cuts.real[bad_cuts]
        ),
        "digest has a centroid outside its min and max": (least <= means[firsts])
        & (means[lasts] <= greatest),
        "digest's count is too large": count <= MAX_COUNT,
        "digest's weights do not add up to its count": throughout(weights > 0)
        & (np.add.reduceat(weights, firsts) == count)
        & (np.add.reduceat(weights, firsts, dtype=np.float64) <= 2 * MAX_COUNT),  # Or they wrapped around.
        "digest's sum does not fit its centroids": np.isclose(
            total, np.add.reduceat(means * weights, firsts), rtol=1e-3, atol=1e-9
        )
        | (greatest * count > 1e308),
    }
    if columns.samples is not None:
        observed, squares = columns.samples[:, OBSERVED], columns.samples[:, SQUARES]
        plausible = (observed >= 1) & (observed <= weights) & (weights <= squares)
        checks["digest's observed counts do not fit its weights"] = throughout(
            plausible & ((squares - 1) // MAX_WEIGHT < weights)
        )
    return checks


def _encode_varints(numbers: Ints, offsets: Ints) -> Section:
    """Unsigned LEB128, and where the numbers at these offsets start. Most take one byte."""
    encoded = numbers.astype(np.uint8)
    longer = (numbers >= 0x80).nonzero()[0]
    if not len(longer):
        return encoded.tobytes(), offsets
    encoded[longer] |= 0x80
    rest, rest_offsets = _encode_varints(numbers[longer] >> 7, np.arange(len(longer) + 1))
    encoded = np.insert(encoded, (longer + 1).repeat(spans(rest_offsets)), np.frombuffer(rest, np.uint8))
    return encoded.tobytes(), offsets + rest_offsets[longer.searchsorted(offsets)]


def _decode_varints(encoded: NDArray[np.uint8], continued: Ints) -> Ints:
    """`continued` has the places of the bytes that end no number. An overlong one comes out as 0."""
    numbers = encoded[encoded < 0x80].astype(np.int64)
    longer, firsts, lengths = np.unique(
        continued - np.arange(len(continued)), return_index=True, return_counts=True
    )
    numbers[longer] <<= 7 * lengths
    groups = (encoded[continued] & 0x7F).astype(np.int64) << 7 * ranges(0, lengths)
    numbers[longer] |= np.add.reduceat(groups, firsts)
    numbers[longer[lengths >= _MAX_VARINT_BYTES]] = 0  # which no weight may be
    return numbers
