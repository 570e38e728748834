"""Dead letters as Avro. Tests hold these bytes equal to what the `avro` package writes from the schema."""

import io
from collections.abc import Iterator, Sequence

import numpy as np

from tailwatch.digest.arrays import Ints, offsets_of
from tailwatch.model.columns import Flood, Records, Reject
from tailwatch.native.row_writing import MOST_OTHER_BYTES, write_letters
from tailwatch.outputs.avro_datums import long_datum, text_datum

# Leaves room for base64 within Kafka's default limit of 1 MB.
_MOST_COPIED_KEY_BYTES, _MOST_COPIED_VALUE_BYTES = 60_000, 600_000


def encode_letters(
    header: bytes, records: Records, rejects: Sequence[Reject], floods: Sequence[Flood]
) -> tuple[Ints, Iterator[bytes]]:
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
    is_truncated = key_length + value_length < records.key_length[at] + records.value_length[at]
    columns = (
        *(records.offset[at], records.timestamp_ms[at], is_truncated),
        *(offsets_of(why_length)[why], why_length[why]),
        *(records.key_start[at], key_length, records.value_start[at], value_length),
    )
    head = header + text_datum(records.source.topic) + long_datum(records.source.partition)
    most_bytes = len(head) + MOST_OTHER_BYTES + why_length[why] + key_length + value_length
    out, sizes = np.empty(most_bytes.sum(), np.uint8), np.empty(len(at), np.int64)
    head_bytes, why_bytes = (np.frombuffer(text, np.uint8) for text in (head, b"".join(whys)))
    write_letters(head_bytes, why_bytes, records.buffer, np.stack(columns, axis=1).ravel(), out, sizes)
    return at, map(io.BytesIO(out.data).read, sizes.tolist())
