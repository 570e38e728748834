"""The two ways in which a worker writes: in transactions, and plainly."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import producer_config, through_passing_faults
from tailwatch.runtime.background import in_background

_ATTEMPT_S = 5.0
_PRODUCER_OPTIONS = {
    "linger.ms": 20,  # a commit does not wait for it
    "retry.backoff.ms": 10,  # back-to-back transactions often have to retry once
    "reconnect.backoff.max.ms": 1000,
    "queue.buffering.max.kbytes": 32 << 10,
    "allow.auto.create.topics": False,  # a deleted one must not come back with other settings
}


class OutgoingRecord(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, str | bytes | None] | None = None


def _retriable(error: BaseException) -> bool:
    return isinstance(error, KafkaException) and bool(error.args[0].retriable())


def _abandoning(step: Callable[[float], object], timeout_s: float) -> None:
    """Leave a call behind if it overruns; `fence` then shuts its producer out.

    librdkafka ignores the timeout while it waits for a group's coordinator, which after a broker's
    shutdown can be for ever.
    """
    try:
        in_background(partial(step, timeout_s)).result(timeout_s + 1)
    except TimeoutError:
        raise KafkaException(
            KafkaError(KafkaError._TIMED_OUT, "the group's coordinator does not answer")
        ) from None


class PlainWriter:
    def __init__(self, settings: Settings, timeout_ms: int) -> None:
        self._producer = Producer(
            producer_config(settings, _PRODUCER_OPTIONS) | {"message.timeout.ms": timeout_ms}
        )

    def write(self, records: Iterable[OutgoingRecord]) -> None:
        """Waits until the broker has them, or raises KafkaException. A retry may repeat a record."""
        outcomes: list[KafkaError | None] = []
        for topic, partition, key, value, _ in records:
            self._producer.produce(
                topic, value, key, partition, on_delivery=lambda error, _: outcomes.append(error)
            )
        self._producer.flush()
        if failure := next(filter(None, outcomes), None):
            raise KafkaException(failure)


class Transactions:
    """Every method blocks, and raises KafkaException. After a failure, only `fence` may be called."""

    def __init__(self, settings: Settings, transactional_id: str, timeout_ms: int) -> None:
        self.transactional_id = transactional_id
        self._timeout_ms = timeout_ms
        self._settings = settings
        self._producer: Producer
        self._is_open = False

    def fence(self) -> None:
        """Settle any transaction under this id, and shut out whoever used the id before."""
        self._producer = Producer(
            producer_config(self._settings, _PRODUCER_OPTIONS)
            | {"transactional.id": self.transactional_id, "transaction.timeout.ms": self._timeout_ms}
        )
        # With no open connection, librdkafka looks for its coordinator only every half second. The first
        # request goes to the bootstrap address, which it then hangs up on; the second opens one that stays.
        with suppress(KafkaException):
            for _ in range(2):
                self._producer.list_topics(self._settings.topics.partials, _ATTEMPT_S)
        self._retry(self._producer.init_transactions)
        self._is_open = False

    def write_plain(self, records: Iterable[OutgoingRecord]) -> None:
        PlainWriter(self._settings, self._timeout_ms).write(records)

    @through_passing_faults
    def transact(self, write: Callable[[], None]) -> None:
        """Commit what `write` writes. After a fault that passes, it is aborted and done again."""
        if self._is_open:  # this fails for good if another has fenced it, or if the commit did take effect
            self._retry(self._producer.abort_transaction)
        self.begin()
        write()
        self.commit()

    def begin(self) -> None:
        self._producer.poll(0)  # serves its logs and errors
        self._producer.begin_transaction()
        self._is_open = True

    def write(self, records: Iterable[OutgoingRecord]) -> None:
        produce = self._producer.produce
        for topic, partition, key, value, headers in records:
            try:
                if headers:
                    produce(topic, value, key, partition, headers=headers)
                else:  # a keyword makes the call slower
                    produce(topic, value, key, partition)
            except BufferError:
                self._producer.flush()
                produce(topic, value, key, partition, headers=headers)

    def send_offsets(self, offsets: list[TopicPartition], group_metadata: Any) -> None:
        # The records go first: others can find and end an abandoned transaction only by those.
        self._producer.flush(_ATTEMPT_S)
        send = partial(self._producer.send_offsets_to_transaction, offsets, group_metadata)
        self._retry(partial(_abandoning, send))

    def commit(self) -> None:
        self._retry(self._producer.commit_transaction)
        self._is_open = False

    def _retry(self, step: Callable[[float], object]) -> None:
        patience = stop_after_delay(self._timeout_ms / 1000)
        Retrying(retry=retry_if_exception(_retriable), stop=patience, wait=wait_fixed(0.1), reraise=True)(
            step, _ATTEMPT_S
        )
