"""The Faust agent, and the order of claiming, recovering, applying and committing."""

import asyncio
import logging
from collections.abc import Coroutine, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException
from faust.types import TP, EventT, Message, StreamT

from tailwatch.agent.app import build_app
from tailwatch.agent.checkpoint import partition_of_key
from tailwatch.agent.claim import Claim
from tailwatch.agent.faust_overrides import Table, follows_of
from tailwatch.agent.partition import Partition
from tailwatch.kafka.job import Job
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.health import Pulse
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

_TICK_S = 0.1
_STEER_S = 1.0
_HINT_S = 5.0


class Delivery(Protocol):
    """What the agent tells the notifier, which delivers the alerts of the partitions that it owns."""

    def assign(self, partitions: Set[int]) -> None: ...

    def report(self, partition: int, caught_up: bool, latest_verdict_ms: int | None = None) -> None: ...


class Agent:
    """Any failure ends `run`: after a restart, the changelog says what was committed."""

    def __init__(self, job: Job, notifier: Delivery | None) -> None:
        self._job = job
        self._notifier = notifier
        self._partials = job.settings.topics.partials
        self.pulse = Pulse("agent")
        self._claims: list[Claim] | None = None  # fenced, and waiting for recovery
        self._partitions: dict[int, Partition] = {}

    def run(self) -> None:
        """Until the job stops. Then it commits what it has applied."""
        asyncio.run(self._run())

    async def _run(self) -> None:
        # Held to apply, to commit and to change owners, so that none sees another half done.
        self._lock = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._wire_faust()
        chores = (self._run_faust(), self._steer_forever(), self._hint_forever())
        tasks = [asyncio.create_task(self._guarded(chore)) for chore in chores]
        try:
            while not self._job.stopping.is_set() and not self._failure.done():
                await asyncio.sleep(_TICK_S)
                await self._commit(everything=False)
                if self.pulse.ready:
                    self.pulse.beat()
            await self._commit(everything=True)
        finally:
            self._release()
            for task in tasks[1:]:
                task.cancel()
            await self._app.leave()

    def _wire_faust(self) -> None:
        self._app = app = build_app(self._job)
        changelog = app.topic(self._job.settings.topics.changelog, acks=False, allow_empty=True)
        self._table = Table(
            app,
            name="state",
            changelog_topic=changelog,
            recovery_buffer_size=16,
            on_changelog_event=self._on_changelog_event,
            on_recover=lambda: self._guarded(self._open_claims()),
        )
        self._table.before_recovery = lambda partitions: self._guarded(self._claim(partitions))
        app.tables.add(self._table)
        app.resume_positions = lambda: {self._tp(one): one.next_offset for one in self._partitions.values()}
        app.on_partitions_revoked.connect(self._on_revoke, weak=False)

        @app.agent(app.topic(self._partials, acks=False), name="merge")
        async def merge(stream: StreamT[bytes]) -> None:
            async for event in stream.events():
                await self._guarded(self._apply(event.message))

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """Faust would log an error from our code, and carry on with state that can no longer be trusted."""
        try:
            await work
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)

    async def _run_faust(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        if reason := self._app.crash_reason:
            raise TailwatchError(f"the agent lost its place in Kafka: {reason!r}; restart to rejoin")

    async def _on_revoke(self, *_: object, **__: object) -> None:
        async with self._lock:
            self._release()

    def _release(self) -> None:
        """Drop uncommitted work. Whoever owns the partitions next reads it again."""
        self.pulse.ready = False
        self._claims, self._partitions = None, {}
        self._job.metrics.partitions = {}

    async def _claim(self, partitions: set[int]) -> None:
        async with self._lock:
            self._release()
            if self._notifier:
                self._notifier.assign(partitions)
            entries = self._table.entries
            for key in [key for key in entries if partition_of_key(key) not in partitions]:
                del entries[key]
            try:
                self._claims = await asyncio.gather(
                    *(asyncio.to_thread(Claim, self._job, n) for n in partitions)
                )
            except KafkaException as error:
                raise TailwatchError(f"cannot take over a partition: {error.args[0].str()}") from None
            self.pulse.beat()

    async def _on_changelog_event(self, _: EventT[bytes]) -> None:
        self.pulse.beat()

    async def _open_claims(self) -> None:
        async with self._lock:
            if self._claims is None or self._app.recovery_is_outdated():
                return  # another rebalance has overtaken this recovery
            partitions = [Partition(self._job, claim, self._table.entries) for claim in self._claims]
            for partition in partitions:
                await self._require_state(partition)
            self._partitions = {partition.number: partition for partition in partitions}
            self._claims, self.pulse.ready = None, True
        log.info("Agent recovered partitions %s", sorted(self._partitions))

    async def _require_state(self, partition: Partition) -> None:
        """An empty changelog under a group that has made progress would repeat every output."""
        where = TopicPartition(*self._tp(partition))
        if not partition.next_offset and await self._app.on_consumer(lambda group: group.committed(where)):
            raise TailwatchError(
                f"the changelog has no state for partition {partition.number}, though its partials have been "
                "read before; it was deleted or created anew, so start a new --prefix"
            )

    async def _apply(self, message: Message) -> None:
        async with self._lock:
            if (partition := self._partitions.get(message.partition)) and not self._failure.done():
                partition.offer(message.value or b"", message.offset, follows_of(message))

    async def _commit(self, everything: bool) -> None:
        async with self._lock:
            if self._failure.done():
                self._failure.result()
            due = [
                one for one in self._partitions.values() if (one.dirty if everything else one.commit_is_due)
            ]
            if not due:
                return
            complete_before_ms = [partition.reporter.view.complete_until_ms for partition in due]
            try:
                committed = await asyncio.gather(*(asyncio.to_thread(partition.commit) for partition in due))
            except KafkaException as error:
                self._release()
                raise TailwatchError(
                    f"a commit failed, as when another worker took the partition ({error.args[0].str()});"
                    " nothing is lost; restart to go on"
                ) from None
            for changes in committed:
                self._table.apply(changes)
            for partition, before_ms in zip(due, complete_before_ms, strict=True):
                clock = partition.engine.clock
                if self._notifier and clock.complete_until_ms > before_ms:
                    self._notifier.report(
                        partition.number, clock.caught_up(now_ms()), partition.engine.judge.latest_verdict_ms
                    )
            self._job.metrics.partitions = {
                number: replace(one.reporter.view, lag_records=self._lag(one))
                for number, one in self._partitions.items()
            }

    def _lag(self, partition: Partition) -> int:
        with suppress(KafkaError, AssertionError):  # aiokafka's way to say that it was just revoked
            # The last offset is always a transaction's marker.
            return max(
                (self._app.consumer.highwater(self._tp(partition)) or 0) - 1 - partition.next_offset, 0
            )
        return 0

    async def _steer_forever(self) -> None:
        """Seek back where the fetcher has left a state that stands still."""
        stood_at: dict[Partition, int] = {}
        while True:
            await asyncio.sleep(_STEER_S)
            for partition, offset in stood_at.items():
                if partition.next_offset == offset and self._partitions.get(partition.number) is partition:
                    with suppress(KafkaError):
                        await self._steer(partition)
            stood_at = {partition: partition.next_offset for partition in self._partitions.values()}

    async def _steer(self, partition: Partition) -> None:
        if not partition.off_course and not self._lag(partition):
            return
        where = TopicPartition(*self._tp(partition))
        log_starts = await self._app.on_consumer(lambda consumer: consumer.beginning_offsets([where]))
        log_ends = await self._app.on_consumer(lambda consumer: consumer.end_offsets([where]))
        async with self._lock:
            partition.reconcile(log_starts[where], log_ends[where])
            await self._app.seek({self._tp(partition): partition.next_offset})

    async def _hint_forever(self) -> None:
        """Group offsets, for lag tools. On a timer of their own, as this can block during a rebalance."""

        async def commit_offsets(consumer: AIOKafkaConsumer) -> None:
            await consumer.commit(offsets)

        while True:
            await asyncio.sleep(_HINT_S)
            offsets = {
                TopicPartition(*self._tp(one)): one.committed_offset for one in self._partitions.values()
            }
            if offsets:
                with suppress(KafkaError):
                    await self._app.on_consumer(commit_offsets)

    def _tp(self, partition: Partition) -> TP:
        return TP(self._partials, partition.number)
