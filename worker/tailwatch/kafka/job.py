"""What the roles of one worker share."""

import threading
from dataclasses import dataclass

from tailwatch.config.settings import Settings
from tailwatch.core.windows.partial import layout_of
from tailwatch.kafka.routing import partition_of
from tailwatch.kafka.transactions import Outgoing
from tailwatch.outputs.encodings import OutputWriter
from tailwatch.runtime.metrics import Metrics


@dataclass(frozen=True)
class Job:
    settings: Settings
    origin: str
    partition_counts: dict[str, int]  # by topic, at start
    writer: OutputWriter
    metrics: Metrics
    stopping: threading.Event
    # The embedded broker writes transaction markers with a bad CRC.
    check_crcs: bool

    @property
    def partition_count(self) -> int:
        """Of the agent."""
        return self.partition_counts[self.settings.topics.partials]

    @property
    def layout(self) -> str:
        return layout_of(self.settings, self.partition_count)

    def keyed(self, topic: str, key: str, value: bytes | None) -> Outgoing:
        return Outgoing(topic, partition_of(key, self.partition_counts[topic]), key.encode(), value)
