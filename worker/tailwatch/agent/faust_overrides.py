"""Every change to how Faust and aiokafka behave, each with its reason."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, SupportsBytes, TypeVar, cast

import aiokafka
import faust
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from faust.app import base
from faust.exceptions import ConsumerNotStarted
from faust.tables import TableManager
from faust.tables.recovery import Recovery
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, CollectionT, Message
from mode.threads import WorkerThread
from mode.utils.queues import FlowControlEvent

from tailwatch.kafka.connection import through_passing_faults

T = TypeVar("T")
_FOLLOWS = "follows"
_STOP_S = 3.0
_LEAVE_S = 1.0
_POLL_S = 0.3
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


def _contains_abort_marker(_: PartitionRecords, batch: Any) -> bool:
    """aiokafka raises on a control batch that compaction has emptied. Kafka's own client passes over it."""
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


FetchResult.getall = _stamped_getall
PartitionRecords._contains_abort_marker = _contains_abort_marker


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
        consumer = aiokafka.AIOKafkaConsumer(
            partition_assignment_strategy=[self.app.assignor], **self.app.consumer_options
        )
        consumer._client.bootstrap = through_passing_faults(consumer._client.bootstrap)
        return consumer

    async def _serve(self) -> None:
        """Stopped while it starts, the thread outlives the agent's loop and fails to report to it."""
        try:
            await super()._serve()
        except RuntimeError:
            if not self.parent_loop.is_closed():
                raise

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        if not self.parent_loop.is_closed():
            super().on_crash(msg, *fmt, **kwargs)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """The state says where to resume. The group's offsets are only for lag tools."""
        await self.app.seek(self.app.resume_positions())
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would log errors for a quiet changelog, and for offsets that it does not commit itself."""


class _Flowing:
    """The partitions to hand records on from, as they are at the moment of asking.

    aiokafka takes an empty set for all partitions, and Faust then drops the records of the paused ones.
    """

    def __init__(self, consumer: driver.Consumer) -> None:
        self._consumer = consumer

    def __contains__(self, partition: TP) -> bool:
        return self._consumer.flow_active and partition in (self._consumer._active_partitions or ())


class _Consumer(driver.Consumer):
    logger = _FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._read_offset = _NeverRead()

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> tuple[Any, set[TP]]:
        """Faust takes up to a second to notice a partition that has resumed."""
        if not self.flow_active:
            await self.wait(cast(Any, self.can_resume_flow))
        return await self._getmany(cast(Any, _Flowing(self)), _POLL_S), self._get_active_partitions()


class _Transport(driver.Transport):
    Consumer = _Consumer


class _FlowControl(FlowControlEvent):
    def resume(self) -> None:
        """Resuming empties the queues, and recovery resumes a flow that is running."""
        if not self.is_active():
            super().resume()


class _Recovery(Recovery):
    """Faust reads every changelog partition again after a rebalance, from where it last read."""

    logger = _FAUST_LOG
    kept: set[int]
    claimed: Awaitable[None]
    _reading_for: Awaitable[None]

    def add_active(self, table: CollectionT, tp: TP) -> None:
        if tp.partition not in self.kept:
            super().add_active(table, tp)

    async def _build_highwaters(self, *args: Any) -> None:
        """Where a changelog ends is known only once its last owner is fenced."""
        self._reading_for = self.claimed
        await asyncio.shield(self.claimed)
        await super()._build_highwaters(*args)

    async def on_recovery_completed(self, generation_id: int = 0) -> None:
        """Faust calls this even for a recovery that a later rebalance, or a stop, has cut short."""
        if self._reading_for is self.claimed and not self.should_stop:
            await super().on_recovery_completed(generation_id)


class Tables(TableManager):
    logger = _FAUST_LOG

    @cached_property
    def recovery(self) -> _Recovery:
        self._recovery = _Recovery(self.app, self, beacon=self.beacon, loop=self.loop)
        return self._recovery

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

    @cached_property
    def flow_control(self) -> FlowControlEvent:
        return _FlowControl(loop=self.loop)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """Nothing is kept on disk, and the root may be read-only."""

    async def on_consumer(self, action: Callable[[aiokafka.AIOKafkaConsumer], Coroutine[Any, Any, T]]) -> T:
        """Run on the consumer's thread. Faust's own queue for that has two lanes, and fetching holds one."""
        thread = cast(_Consumer, self.consumer)._thread
        call = action(cast(_ConsumerThread, thread)._ensure_consumer())
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, thread.thread_loop))

    async def leave(self) -> None:
        """Leave the group, then stop. Faust's own stop leaves last, and hangs during a rebalance."""
        with suppress(TimeoutError, ConsumerNotStarted):
            await asyncio.wait_for(self.on_consumer(_close_coordinator), _STOP_S)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stop(), _STOP_S)

    async def commit_group_offsets(self, offsets: Mapping[aiokafka.TopicPartition, int]) -> None:
        """Not during a rebalance: aiokafka would take the refusal to mean that it has lost its membership."""

        async def commit(consumer: aiokafka.AIOKafkaConsumer) -> None:
            if not consumer._subscription.reassignment_in_progress:
                await consumer.commit(offsets)

        await self.on_consumer(commit)

    async def seek(self, positions: Mapping[TP, int]) -> None:
        async def seek_assigned(consumer: aiokafka.AIOKafkaConsumer) -> None:
            for partition in consumer.assignment().intersection(positions):
                consumer.seek(partition, positions[partition])

        await self.on_consumer(seek_assigned)


async def _close_coordinator(consumer: aiokafka.AIOKafkaConsumer) -> None:
    if coordinator := consumer._coordinator:  # None until it has reached a broker
        try:
            await asyncio.wait_for(asyncio.shield(coordinator.close()), _LEAVE_S)
        except TimeoutError:  # it waits for a rebalance to end
            await coordinator._maybe_leave_group()


class Table(faust.Table[bytes, bytes]):
    """Lets the agent fence a partition's last owner before recovery, and go on with those that it keeps."""

    logger = _FAUST_LOG
    app: App
    # Takes the assignment and its generation. Recovery starts when the awaitable that it gives is done.
    before_recovery: Callable[[set[int], int], Coroutine[Any, Any, Awaitable[None]]]

    async def on_rebalance(
        self, assigned: set[TP], revoked: set[TP], newly_assigned: set[TP], generation_id: int = 0
    ) -> None:
        """Heartbeats start only when this returns, so it must not wait for a broker."""
        app, recovery = self.app, cast(Tables, self.app.tables).recovery
        recovery.claimed = await self.before_recovery({tp.partition for tp in assigned}, generation_id)
        kept = app.resume_positions()
        recovery.kept = {tp.partition for tp in kept}
        await super().on_rebalance(assigned, revoked, newly_assigned, generation_id)
        if kept:  # Faust would hold them until recovery ends
            app.consumer.resume_partitions(kept)
            app.flow_control.resume()
            app.consumer.resume_flow()
            await app.seek(kept)

    @property
    def entries(self) -> dict[bytes, SupportsBytes]:
        """The store itself. Writing through the table would send to the changelog outside our transaction."""
        return cast(dict[bytes, SupportsBytes], cast(Any, self.data).data)

    def apply(self, changes: Mapping[bytes, SupportsBytes | None]) -> None:
        """Take in what a transaction has written to the changelog."""
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value
