"""What ingest keeps beside each committed offset, for whoever reads the partition next."""

from typing import NamedTuple

import orjson
from confluent_kafka import TopicPartition

from tailwatch.model.errors import TailwatchError

_VERSION = 1


class OffsetMetadata(NamedTuple):
    layout: str
    # Of its topic when the prefix was new. Later partitions are read from their start, whatever `start` is.
    first_partition_count: int
    progress_ms: int | None = None
    idle: bool = False

    def to_text(self) -> str:
        return orjson.dumps({"tailwatch": _VERSION, **self._asdict()}).decode()

    @classmethod
    def of(cls, committed: TopicPartition) -> "OffsetMetadata | None":
        """None if there is no offset, or another tool has reset it."""
        text = committed.metadata
        if not text or not text.startswith('{"tailwatch":'):
            return None
        fields = orjson.loads(text)
        if (version := fields.pop("tailwatch")) != _VERSION:
            raise TailwatchError(
                f"the input offsets have format {version}, of a newer Tailwatch; run that version"
            )
        return cls(**fields)
