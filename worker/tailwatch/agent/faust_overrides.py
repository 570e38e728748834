"""Every change to how Faust and aiokafka behave, each with its reason."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import aiokafka
import faust
from aiokafka.consumer.fetcher import FetchResult
from faust.app import base
from faust.exceptions import ConsumerNotStarted
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.threads import WorkerThread

T = TypeVar("T")
_FOLLOWS = "follows"
_STOP_S = 3.0
# A subclass of a Faust service would otherwise narrate its life under this module's name.
_FAUST_LOG = logging.getLogger("faust")
_plain_getall = FetchResult.getall


def _stamped_getall(result: FetchResult, max_records: int | None = None) -> list[aiokafka.ConsumerRecord]:
    """Stamp each record with an offset from which there is no committed record before it.

    Faust drops fetched records around a rebalance without a word. Offsets alone cannot show that,
    as transaction markers and aborted records leave gaps too.
    """
    if not result.has_more() or not result._assignment.active:
        return cast(list[aiokafka.ConsumerRecord], _plain_getall(result, max_records))
    state = result._assignment.state_value(result._topic_partition)
    position = result._partition_records.next_fetch_offset
    reached, follows = getattr(state, "unbroken_run", (None, None))
    if reached != position:  # a seek
        follows = position
    partition_records = result._partition_records
    records: list[aiokafka.ConsumerRecord] = _plain_getall(result, max_records)
    for record in records:
        record.headers = [(_FOLLOWS, follows)]
        follows = record.offset + 1
    state.unbroken_run = (partition_records.next_fetch_offset, follows)
    return records


FetchResult.getall = _stamped_getall


def follows_of(message: Message) -> int:
    return cast(int, dict(message.headers or ())[_FOLLOWS])


class _NeverRead(dict[TP, int | None]):
    """Faust drops a record below the last offset it read, which would defeat a seek back."""

    def __getitem__(self, partition: TP) -> None:
        return None


class _DaemonThread(WorkerThread):
    """Stopped during a rebalance, the consumer's thread waits for ever on a callback that will not run."""

    def start(self) -> None:
        self.daemon = True
        super().start()

    def stop(self) -> None:
        self.join(_STOP_S)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    Worker = _DaemonThread
    logger = _FAUST_LOG
    app: "App"

    def _create_worker_consumer(self, transport: driver.Transport) -> aiokafka.AIOKafkaConsumer:
        """Faust offers `read_committed` only with its own transactions, and few ways to log in."""
        return aiokafka.AIOKafkaConsumer(
            partition_assignment_strategy=[self.app.assignor], **self.app.consumer_options
        )

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """The state says where to resume. The group's offsets are only for lag tools."""
        await self.app.seek(self.app.resume_positions())
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would log errors for a quiet changelog, and for offsets that it does not commit itself."""


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._read_offset = _NeverRead()

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _Transport(driver.Transport):
    Consumer = _Consumer


class Tables(TableManager):
    logger = _FAUST_LOG

    async def on_start(self) -> None:
        """Faust first sleeps a second, for tables that are yet to be declared."""
        await self._update_channels()
        await self.recovery.start()


class App(faust.App):
    """Give its topics `acks=False`, so that Faust commits no offsets."""

    logger = _FAUST_LOG
    consumer_options: dict[str, Any]
    resume_positions: Callable[[], dict[TP, int]]

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False  # all writing is transactional, through confluent-kafka
        enable_web = False  # it would serve the table's contents; and ingest needs probes without Faust

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Nothing is kept on disk, and the root may be read-only."""

    def recovery_is_outdated(self) -> bool:
        """Faust calls `on_recover` even for a recovery that a later rebalance has overtaken."""
        recovery = cast(TableManager, self.tables).recovery
        return (
            recovery._generation_id != self.consumer_generation_id or recovery.signal_recovery_start.is_set()
        )

    async def on_consumer(self, action: Callable[[aiokafka.AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
        """Run on the consumer's thread. Faust's own queue for that has two lanes, and fetching holds one."""
        thread = cast(_Consumer, self.consumer)._thread
        call = action(cast(_ConsumerThread, thread)._ensure_consumer())
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, thread.thread_loop))

    async def leave(self) -> None:
        """Stop, and leave the group even where a rebalance would make Faust's own stop hang."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stop(), _STOP_S)
            return
        with suppress(TimeoutError, ConsumerNotStarted):
            leaving = self.on_consumer(lambda consumer: consumer._coordinator._maybe_leave_group())
            await asyncio.wait_for(leaving, _STOP_S)

    async def seek(self, positions: Mapping[TP, int]) -> None:
        async def seek_assigned(consumer: aiokafka.AIOKafkaConsumer) -> None:
            for partition in consumer.assignment().intersection(positions):
                consumer.seek(partition, positions[partition])

        await self.on_consumer(seek_assigned)


class Table(faust.Table[bytes, bytes]):
    """Lets the agent fence a partition's last owner before recovery reads the changelog."""

    logger = _FAUST_LOG
    before_recovery: Callable[[set[int]], Coroutine[Any, Any, None]]

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        await self.before_recovery({partition.partition for partition in assigned})
        await super().on_rebalance(assigned, revoked, newly_assigned, generation_id)

    @property
    def entries(self) -> dict[bytes, bytes]:
        """The store itself. Writing through the table would send to the changelog outside our transaction."""
        return cast(dict[bytes, bytes], cast(Any, self.data).data)

    def apply(self, changes: Mapping[bytes, bytes | None]) -> None:
        """Take in what a transaction has written to the changelog."""
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value
