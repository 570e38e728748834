"""How many requests a sampled record stands for."""

import math
import re
import zlib

import numpy as np
from numpy.typing import NDArray

from tailwatch.digest.arrays import Floats, Ints
from tailwatch.digest.observations import MAX_WEIGHT
from tailwatch.inputs.fields import as_text
from tailwatch.inputs.quantities import bare_number
from tailwatch.inputs.quoting import shown_quantity
from tailwatch.model.columns import Records
from tailwatch.model.validity import Invalid

# The label that carries a weight other than 1, also in the events that `send` writes.
WEIGHT = "__weight__"
TRACE_STATE = "span.trace_state"
SAMPLE_RATES = ("SampleRate", "sampleRate")
SPAN_WEIGHT_FIELDS = (*SAMPLE_RATES, TRACE_STATE)

_THRESHOLD_DIGITS = 14
_THRESHOLD = re.compile(f"[0-9a-fA-F]{{1,{_THRESHOLD_DIGITS}}}")
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def read_weight(value: object) -> float | None:
    """From "1 in N", a probability or a W3C trace state. None if it states none. Raises Invalid."""
    text = as_text(value).strip() if isinstance(value, str | bytes | None) else None
    if text in ("", "-"):
        return None
    if text and "=" in text:
        threshold = _entry(_entry(as_text(value), ",", "ot="), ";", "th:").rstrip(" \t")
        if not _THRESHOLD.fullmatch(threshold):
            return None
        value = 1 - int(threshold, 16) / (1 << 4 * len(threshold)) or 1 / MAX_WEIGHT
    elif text:
        value = text
    if (number := bare_number(value)) is None or not 0 <= number < math.inf:
        raise Invalid("bad_label", f"the weight {shown_quantity(value)} is neither a count nor a probability")
    return float(min(1 / number if 0 < number < 1 else max(number, 1), MAX_WEIGHT))


def whole_weights(weights: Floats, picks: NDArray[np.int32], records: Records, rows: Ints) -> Ints:
    """Round up as often as the fraction says, by a hash of each event's record, so that two runs agree.

    `picks` has each event's place in `weights`, and `rows` its record. Those of one record stand together.
    """
    whole, fractions = weights.astype(np.int64).take(picks), weights - np.trunc(weights)
    if not fractions.any():
        return whole
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    starts = records.value_start[rows[firsts]]
    places = map(slice, starts.tolist(), (starts + records.value_length[rows[firsts]]).tolist())
    hashes = np.fromiter(map(zlib.crc32, map(records.buffer.data.__getitem__, places)), np.int64)
    # Consecutive multiples of the golden ratio spread evenly, so a record's roundings nearly cancel.
    seeds = (hashes - firsts).repeat(np.diff(firsts, append=len(rows))) + np.arange(len(rows))
    whole += (seeds.view(np.uint64) * _GOLDEN_RATIO) / 2.0**64 < fractions.take(picks)
    return whole


def _entry(text: str, separator: str, name: str) -> str:
    entries = (entry.lstrip(" \t") for entry in text.split(separator))
    return next((entry.removeprefix(name) for entry in entries if entry.startswith(name)), "")
