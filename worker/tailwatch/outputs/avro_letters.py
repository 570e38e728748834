"""Dead letters as Avro."""

from collections.abc import Sequence

import numpy as np

from tailwatch.digest.arrays import Ints, offsets_of
from tailwatch.model.columns import Flood, Records, Reject
from tailwatch.outputs.avro_datums import long_datum, text_datum
from tailwatch.outputs.avro_rows import Column, fixed, longs, rows_of

# Leaves room for base64 within Kafka's default limit of 1 MB.
_MOST_COPIED_KEY_BYTES, _MOST_COPIED_VALUE_BYTES = 60_000, 600_000


def encode_letters(
    header: bytes, records: Records, rejects: Sequence[Reject], floods: Sequence[Flood]
) -> tuple[Ints, list[bytes]]:
    """Their rows in order, and a letter for each."""
    faults: list[Reject | Flood] = [*rejects, *floods]
    whys = [text_datum(fault.reason) + text_datum(fault.detail) for fault in faults]
    why_length, why = np.fromiter(map(len, whys), np.int64), np.full(len(records), -1)
    why[[reject.row for reject in rejects]] = np.arange(len(rejects))
    for number, flood in enumerate(floods, len(rejects)):
        why[flood.rows] = number
    why = why[at := np.flatnonzero(why >= 0)]
    key_length = records.key_length[at].clip(max=_MOST_COPIED_KEY_BYTES)
    value_length = records.value_length[at].clip(max=_MOST_COPIED_VALUE_BYTES)
    return at, rows_of(
        len(at),
        header + text_datum(records.source.topic) + long_datum(records.source.partition),
        longs(records.offset[at]),
        longs(records.timestamp_ms[at]),
        Column(b"".join(whys), offsets_of(why_length)[why], why_length[why]),
        *_bytes_or_null(records, records.key_start[at], key_length),
        *_bytes_or_null(records, records.value_start[at], value_length),
        fixed(key_length + value_length < records.key_length[at] + records.value_length[at]),  # truncated
    )


def _bytes_or_null(records: Records, starts: Ints, lengths: Ints) -> list[Column]:
    """The union's branch, and then unless the length is -1 that length and the bytes."""
    is_given, sizes = lengths >= 0, longs(lengths)
    content = Column(records.buffer.data, starts * is_given, lengths * is_given)
    return [longs(is_given), sizes._replace(lengths=sizes.lengths * is_given), content]
