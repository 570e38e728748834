"""Reads the committed records of an output topic, without joining a group."""

import time
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple, Self

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import confluent_config, connect, raise_if_refused
from tailwatch.model.errors import TailwatchError

Start = Literal["earliest", "latest"] | int | Mapping[int, int]
"""An end of the log, a Kafka time in epoch ms, or each partition's offset (earliest where it has none)."""

_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]
_REQUEST_TIMEOUT_S = 10
_POLL_S = 0.2
_BATCH = 1000
_NO_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)
_HOPELESS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
)
through_a_leader_change = retry(
    retry=retry_if_exception(
        lambda error: isinstance(error, KafkaException) and error.args[0].code() in _NO_LEADER
    ),
    wait=wait_fixed(0.2),
    stop=stop_after_delay(_REQUEST_TIMEOUT_S),
    reraise=True,
)


class MissingTopic(TailwatchError):
    def __init__(self, topic: str) -> None:
        super().__init__(
            f"topic {topic} does not exist, or this login may not see it: "
            "check --prefix, and that `tailwatch run` has started with it"
        )


def committed_reader(settings: Settings, fetch_wait_ms: int, queued_kbytes: int) -> Consumer:
    """For committed records of the partitions that it is assigned."""
    own = {
        "group.id": settings.group_id("follower"),  # required by the client, and never joined
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        # Markers and aborted records are never delivered, so only this event tells of passing them.
        "enable.partition.eof": True,
        "fetch.wait.max.ms": fetch_wait_ms,
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": queued_kbytes,
    }
    return Consumer(confluent_config(settings, own))


class FetchedRecord(NamedTuple):
    partition: int
    offset: int
    timestamp_ms: int  # when it was written
    key: bytes | None
    value: bytes
    headers: Mapping[str, bytes] = {}


def headers_of(message: Message) -> dict[str, bytes]:
    if not (headers := message.headers()):
        return {}
    return {name: value for name, value in dict(headers).items() if isinstance(value, bytes)}


class Follower:
    """One topic's records, in order within a partition. For one thread; every call blocks.

    Raises TailwatchError when the broker cannot be reached at the start, and MissingTopic.
    A later outage is ridden out.
    """

    def __init__(
        self,
        settings: Settings,
        topic: str,
        start: Start = "earliest",
        partitions: Collection[int] | None = None,
    ) -> None:
        self.topic = topic
        self._admin = connect(settings)
        known = _partitions_of(self._admin, topic)
        self.partition_count = len(known)
        self._partitions = [number for number in known if partitions is None or number in partitions]
        self.positions = self._first_offsets(start)  # partition -> the next offset to read
        self.mark_end()
        self._consumer = committed_reader(settings, fetch_wait_ms=100, queued_kbytes=16_384)
        self._consumer.assign([TopicPartition(topic, *place) for place in self.positions.items()])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def mark_end(self) -> None:
        """Move the end that `at_end` and `until_end` go by to where the topic ends now."""
        # Past any open transaction: committed records can lie behind one, and must not be missed.
        self._ends = self._offsets(_LATEST)

    @property
    def remaining(self) -> int:
        """Offsets still to pass before the marked end; transaction markers take one each."""
        return sum(max(0, end - self.positions[number]) for number, end in self._ends.items())

    @property
    def at_end(self) -> bool:
        """Whether all that was committed before the start, or the last `mark_end`, has been read."""
        return not self.remaining

    def poll(self, timeout_s: float = _POLL_S) -> list[FetchedRecord]:
        """Whatever has arrived, waiting at most this long for the first record."""
        first = self._consumer.poll(timeout_s)
        raise_if_refused()
        fetched = []
        for message in [] if first is None else [first, *self._consumer.consume(_BATCH, 0)]:
            partition, offset = message.partition() or 0, message.offset() or 0
            if (error := message.error()) is None:
                content = message.key(), message.value() or b"", headers_of(message)
                fetched.append(FetchedRecord(partition, offset, message.timestamp()[1], *content))
                self.positions[partition] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.positions[partition] = offset
            elif error.fatal() or error.code() in _HOPELESS:
                raise TailwatchError(f"cannot read {self.topic}: {error.str()}")
        return fetched

    def until_end(self, patience_s: float = 90) -> Iterator[FetchedRecord]:
        """Records up to the marked end, and perhaps a few beyond. Raises TailwatchError on a long stall."""
        while remaining := self.remaining:
            deadline = time.monotonic() + patience_s
            while self.remaining == remaining:
                if time.monotonic() > deadline:
                    raise TailwatchError(
                        f"{self.topic} gave nothing for {patience_s:g} s short of its end: "
                        "a broker is down, or a transaction was left open"
                    )
                if fetched := self.poll():
                    yield from fetched
                    break

    def forever(self) -> Iterator[FetchedRecord]:
        while True:
            yield from self.poll()

    def _first_offsets(self, start: Start) -> dict[int, int]:
        if start == "latest":
            return self._offsets(_LATEST, IsolationLevel.READ_COMMITTED)
        if isinstance(start, int):
            ends = self._first_offsets("latest")
            found = self._offsets(OffsetSpec.for_timestamp(max(start, 0)))
            return {number: ends[number] if offset < 0 else offset for number, offset in found.items()}
        given = {} if isinstance(start, str) else start
        ends = self._offsets(_LATEST) if given else {}
        # An offset past the end is from an earlier topic of the same name.
        return {
            number: given[number] if first <= given.get(number, -1) <= ends.get(number, 0) else first
            for number, first in self._offsets(_EARLIEST).items()
        }

    def _offsets(
        self, which: OffsetSpec, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED
    ) -> dict[int, int]:
        if not (asked := {TopicPartition(self.topic, number): which for number in self._partitions}):
            return {}

        @through_a_leader_change
        def ask() -> dict[int, int]:
            answers = self._admin.list_offsets(
                asked, isolation_level=isolation, request_timeout=_REQUEST_TIMEOUT_S
            )
            return {place.partition: answer.result().offset for place, answer in answers.items()}

        try:
            return ask()
        except KafkaException as error:
            raise TailwatchError(f"cannot read {self.topic}: {error.args[0].str()}") from None


def _partitions_of(admin: AdminClient, topic: str) -> list[int]:
    try:
        # Asking for one topic by name would create it on a broker that does so automatically.
        found = admin.list_topics(timeout=_REQUEST_TIMEOUT_S).topics.get(topic)
    except KafkaException as error:
        raise TailwatchError(f"cannot read {topic}: {error.args[0].str()}") from None
    if found is None or not found.partitions:
        raise MissingTopic(topic)
    return sorted(found.partitions)
