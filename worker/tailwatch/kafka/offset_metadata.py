"""What ingest keeps beside each committed offset, for whoever reads the partition next."""

from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

import orjson
from confluent_kafka import TopicPartition

from tailwatch.config.settings import Settings
from tailwatch.core.windows.partial import layout_of, require_layout
from tailwatch.kafka.connection import onlooker
from tailwatch.model.errors import TailwatchError

_VERSION = 1
_TIMEOUT_S = 20
# Stored as a value of `idle`. Earlier workers refuse a new key, but take this for true, and so do not wait.
_SKEWED = "skewed"


class OffsetMetadata(NamedTuple):
    layout: str
    # Of its topic when the prefix was new. Later partitions are read from their start, whatever `start` is.
    first_partition_count: int
    progress_ms: int | None = None
    idle: bool = False  # read to its end, and silent
    skewed: bool = False  # not idle, but so far behind the others that windows close without it

    @property
    def holds_windows(self) -> bool:
        return not (self.idle or self.skewed)

    def to_text(self) -> str:
        fields = {"tailwatch": _VERSION, **self._asdict()}
        if fields.pop("skewed"):
            fields["idle"] = _SKEWED
        return orjson.dumps(fields).decode()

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
        if fields.get("idle") == _SKEWED:
            fields |= {"idle": False, "skewed": True}
        # A later release may add keys without a new version.
        return cls(**{name: fields[name] for name in cls._fields if name in fields})


def require_stored_layout(settings: Settings, partition_counts: Mapping[str, int]) -> None:
    """Refuse settings whose window, roll-up or partition count differ from those the prefix has run with."""
    layout = layout_of(settings, partition_counts[settings.topics.partials])
    inputs = [
        TopicPartition(topic, number)
        for topic in settings.topics.inputs
        for number in range(partition_counts[topic])
    ]
    with closing(onlooker(settings, settings.group_id("ingest"))) as group:
        for metadata in filter(None, map(OffsetMetadata.of, group.committed(inputs, _TIMEOUT_S))):
            require_layout(metadata.layout, layout)
