"""The Faust agent, and the order of claiming, recovering, applying and committing."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from confluent_kafka import KafkaException
from faust.types import EventT, Message, StreamT

from tailwatch.agent.app import build_app
from tailwatch.agent.checkpoint import partition_of_key
from tailwatch.agent.claim import Claim
from tailwatch.agent.compiling import compile_loops
from tailwatch.agent.consumer_offsets import ConsumerOffsets
from tailwatch.agent.faust_overrides import Table, follows_of
from tailwatch.agent.partition import Partition
from tailwatch.config.settings import Settings
from tailwatch.kafka.job import Job
from tailwatch.model.alerts import AlertRecord
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.health import LoopPulse
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

_TICK_S = 0.1
_LAST_CLAIM_S = 5.0


class AlertHandoff(Protocol):
    """What the agent tells the notifier, which delivers the alerts of the partitions that it owns."""

    def assign(self, partitions: Set[int]) -> None: ...

    def reload(self, settings: Settings) -> None: ...

    def refresh(self, partition: int, records: Sequence[AlertRecord]) -> None: ...

    def report(self, partition: int, caught_up: bool, latest_verdict_ms: int | None = None) -> None: ...

    def beat(self, partition: int) -> None: ...


class Agent:
    """Any failure ends `run`: after a restart, the changelog says what was committed."""

    def __init__(self, job: Job, notifier: AlertHandoff | None) -> None:
        compile_loops()
        self._job = job
        self._notifier = notifier
        self.pulse = LoopPulse("agent")
        self._partitions: dict[int, Partition] = {}
        self._claims: list[Claim] | None = None  # fenced, and waiting for recovery
        self._generation = 0  # of the group, at its last assignment
        self._rebalancing = self._leaving = False
        self._new_settings: deque[Settings] = deque(maxlen=1)

    def run(self) -> None:
        """Until the job stops. Then it commits what it has applied."""
        if not self._job.stopping.is_set():
            asyncio.run(self._run())

    def reload(self, settings: Settings) -> None:
        """Judge by these settings' objectives from now on. Any thread may call this."""
        self._new_settings.append(settings)
        if self._notifier:
            self._notifier.reload(settings)

    async def _run(self) -> None:
        # Held to apply, to commit and to change owners, so that none sees another half done.
        self._lock = asyncio.Lock()
        # Held to claim and to open partitions, which is slow and must not stop those that are open.
        self._takeover = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._wire_faust()
        offsets = self._offsets
        chores = (self._run_faust, offsets.seek_back_forever, offsets.commit_group_offsets_forever)
        tasks = [asyncio.create_task(self._guarded(chore)) for chore in chores]
        try:
            while not self._job.stopping.is_set() and not self._failure.done():
                await asyncio.sleep(_TICK_S)
                await self._take_new_settings()
                await self._commit(everything=False)
                if self.pulse.ready:
                    self.pulse.beat()
            await self._commit(everything=True)
        finally:
            self._leaving = True
            # A claim that landed after we had left would fence the next owner.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._on_revoke(), _LAST_CLAIM_S)
            self._keep_only(set())
            for task in tasks[1:]:
                task.cancel()
            await self._app.leave()

    def _wire_faust(self) -> None:
        topics = self._job.settings.topics
        self._app = app = build_app(self._job)
        self._offsets = ConsumerOffsets(app, topics.partials, self._partitions, self._lock)
        self._table = Table(
            app,
            name="state",
            changelog_topic=app.topic(topics.changelog, acks=False, allow_empty=True),
            recovery_buffer_size=16,
            on_changelog_event=self._on_changelog_event,
            on_recover=lambda: self._guarded(self._open_claims),
        )
        self._table.before_recovery = self._on_assign
        app.tables.add(self._table)
        app.resume_positions = self._offsets.positions
        app.on_partitions_revoked.connect(self._on_revoke, weak=False)

        @app.agent(app.topic(topics.partials, acks=False), name="merge")
        async def merge(stream: StreamT[bytes]) -> None:
            async for event in stream.events():
                await self._guarded(self._apply, event.message)

    async def _guarded(self, work: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        """Faust would log an error from our code, and carry on with state that can no longer be trusted."""
        try:
            await work(*arguments)
        except Exception as error:
            if not self._failure.done():
                self._failure.set_exception(error)

    async def _run_faust(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        if reason := self._app.crash_reason:
            raise TailwatchError(f"the agent lost its place in Kafka: {reason!r}; restart to rejoin")

    async def _on_revoke(self, *_: object, **__: object) -> None:
        """Every partition may move now. No claim or commit of ours may come after its next owner's claim."""
        async with self._takeover, self._lock:
            self._rebalancing, self._claims, self.pulse.ready = True, None, False

    async def _on_assign(self, assigned: set[int], generation: int) -> Awaitable[None]:
        """Keep the partitions that stay, and start to claim the rest. Gives what recovery must wait for."""
        async with self._lock:
            # In a generation that we missed, another worker may have had them.
            self._keep_only(assigned if generation - self._generation in (0, 1) else set())
            self._generation, self._rebalancing = generation, False
            if self._notifier:
                self._notifier.assign(assigned)
            entries = self._table.entries
            for key in [key for key in entries if partition_of_key(key) not in assigned]:
                del entries[key]
        return asyncio.create_task(self._guarded(self._claim, assigned - self._partitions.keys()))

    def _keep_only(self, numbers: Set[int]) -> None:
        """Drops the others' uncommitted work. Whoever owns them next reads it again."""
        for number in self._partitions.keys() - numbers:
            self._partitions.pop(number).close()
        metrics = self._job.metrics
        metrics.partitions = {n: view for n, view in metrics.partitions.items() if n in self._partitions}

    async def _claim(self, numbers: set[int]) -> None:
        async with self._takeover:
            if self._leaving:
                return
            try:
                self._claims = await asyncio.gather(
                    *(asyncio.to_thread(Claim, self._job, number) for number in numbers)
                )
            except KafkaException as error:
                raise TailwatchError(f"cannot take over a partition: {error.args[0].str()}") from None
            self.pulse.beat()

    async def _on_changelog_event(self, _: EventT[bytes]) -> None:
        self.pulse.beat()

    async def _open_claims(self) -> None:
        async with self._takeover:
            if self._claims is None:
                return  # another rebalance has overtaken this recovery
            opened = {
                claim.partition: await asyncio.to_thread(Partition, self._job, claim, self._table.entries)
                for claim in self._claims
            }
            async with self._lock:
                self._partitions.update(opened)
                self._claims, self.pulse.ready = None, True
        kept = sorted(self._partitions.keys() - opened.keys())
        log.info("Agent recovered partitions %s%s", sorted(opened), f" and kept {kept}" if kept else "")

    async def _take_new_settings(self) -> None:
        if self._new_settings and not self._takeover.locked():  # a partition being opened would miss them
            self._job = replace(self._job, settings=self._new_settings.pop())
            async with self._lock:
                for partition in self._partitions.values():
                    partition.reload(self._job.settings)

    async def _apply(self, message: Message) -> None:
        async with self._lock:
            if (partition := self._partitions.get(message.partition)) and not self._failure.done():
                partition.offer(message.value or b"", message.offset, follows_of(message))

    async def _commit(self, everything: bool) -> None:
        async with self._lock:
            if self._failure.done():
                self._failure.result()
            owned = self._partitions.values()
            due = [held for held in owned if (held.dirty if everything else held.commit_is_due)]
            if self._rebalancing or not due:
                return
            complete_before_ms = [partition.reporter.view.complete_until_ms for partition in due]
            try:
                committed = await asyncio.gather(*(asyncio.to_thread(partition.commit) for partition in due))
            except KafkaException as error:
                self._keep_only(set())
                raise TailwatchError(
                    f"a commit failed, as when another worker took the partition ({error.args[0].str()});"
                    " nothing is lost; restart to go on"
                ) from None
            for partition, changes, before_ms in zip(due, committed, complete_before_ms, strict=True):
                self._table.apply(changes)
                self._tell_notifier(partition, before_ms)
            self._job.metrics.partitions = {
                number: replace(partition.reporter.view, lag_records=self._offsets.lag(partition))
                for number, partition in self._partitions.items()
            }

    def _tell_notifier(self, partition: Partition, complete_before_ms: int) -> None:
        if self._notifier:
            engine = partition.engine
            caught_up = engine.clock.caught_up(now_ms())
            self._notifier.report(partition.number, caught_up, engine.judge.latest_verdict_ms)
            self._notifier.refresh(partition.number, partition.refreshed)
            if engine.clock.tick.event_ms > complete_before_ms:
                self._notifier.beat(partition.number)
