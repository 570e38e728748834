"""Follows the alerts topic for the partitions that this worker owns, and feeds the targets."""

import logging
import threading
import time
from collections.abc import Set
from typing import cast

from prometheus_client import CollectorRegistry
from tenacity import RetryCallState, Retrying, wait_exponential

from tailwatch.config.settings import Settings
from tailwatch.kafka.follow import Fetched, Follower
from tailwatch.model.alerts import AlertRecord
from tailwatch.notify.alertmanager import Alertmanager
from tailwatch.notify.metrics import DeliveryMetrics
from tailwatch.notify.outbox import Outbox, WaitingAlert
from tailwatch.notify.positions import DeliveryPositions
from tailwatch.notify.target import Target
from tailwatch.notify.webhook import Webhook
from tailwatch.outputs.encodings import OutputReader
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

_POLL_S = 0.05
_LONG_AGO_MS = 5 * 60_000


class Notifier:
    """Only `join` blocks. Any thread may call any method."""

    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings, self._reader = settings, OutputReader(settings)
        self._metrics, self._positions = DeliveryMetrics(registry), DeliveryPositions(settings)
        shared = self._positions, self._metrics
        self._replicas = [
            Alertmanager(number, settings, *shared) for number in range(len(settings.alertmanager))
        ]
        self._targets: list[Target] = [
            Webhook(f"webhook.{name}", hook.url.get_secret_value(), hook.headers, *shared)
            for name, hook in settings.notify.webhooks.items()
            if hook.url
        ]
        self._targets += self._replicas
        self._lock = threading.Lock()
        self._assigned: frozenset[int] = frozenset()
        self._caught_up: set[int] = set()  # by their latest reports
        self._latest_verdict_ms: dict[int, int | None] = {}  # likewise
        self._reported: set[int] = set()  # since the end of the topic was last marked
        self._lost: set[int] = set()  # since the topic was last opened; another worker may have moved them on
        self._next: dict[int, int] = {}  # the offset to read, for each partition that the targets know
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, name="notifier", daemon=True)]
        self._threads += [
            threading.Thread(target=target.run, args=[self._stopping], name=target.name, daemon=True)
            for target in self._targets
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """What is still undelivered is left to the partition's next owner."""
        self._stopping.set()
        for target in self._targets:
            target.wake.set()

    def join(self, timeout_s: float) -> None:
        """After `stop`, let a POST under way finish and store its position, so that it is not repeated."""
        deadline = time.monotonic() + timeout_s
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def assign(self, partitions: Set[int]) -> None:
        with self._lock:
            self._lost |= self._assigned - partitions
            self._assigned = frozenset(partitions)
            self._caught_up &= self._assigned

    def report(self, partition: int, caught_up: bool, latest_verdict_ms: int | None = None) -> None:
        """A partition has committed. It is caught up unless it is working through a backlog.

        `latest_verdict_ms` is its Judge's. Without it, the data is taken to reach the present.
        """
        with self._lock:
            if partition not in self._assigned:
                return
            self._reported.add(partition)
            self._latest_verdict_ms[partition] = latest_verdict_ms
            (self._caught_up.add if caught_up else self._caught_up.discard)(partition)
        for replica in self._replicas if self._settings.notify.heartbeat else ():
            replica.moved_ms[partition] = now_ms()

    def _run(self) -> None:
        def pause(seconds: float) -> None:
            self._stopping.wait(seconds)

        retrying = Retrying(wait=wait_exponential(0.5, max=10), sleep=pause, before_sleep=self._log_failure)
        while not self._stopping.is_set():
            retrying(self._follow)

    def _log_failure(self, state: RetryCallState) -> None:
        self._metrics.errors.inc()
        log.warning(
            "cannot read alerts to deliver; trying again: %s", state.outcome and state.outcome.exception()
        )

    def _follow(self) -> None:
        """Read until the assignment changes."""
        with self._lock:
            assigned, lost, self._lost = self._assigned, self._lost, set()
        self._forget(lost)
        if self._stopping.is_set() or not assigned:
            self._stopping.wait(_POLL_S)
            return
        self._adopt(assigned - self._next.keys())
        with self._lock:
            vouched = set(self._caught_up)
        with Follower(self._settings, self._settings.topics.alerts, self._next, assigned) as follower:
            while not self._stopping.is_set() and self._assigned == assigned and not self._lost:
                if follower.at_end:
                    self._reach_end(follower.positions, vouched)
                    with self._lock:
                        vouched, self._reported = self._reported & self._caught_up, set()
                    # A report vouches for what was committed before it, and all of that must be read first:
                    # the record that ends an old incident may still be on its way.
                    if vouched:
                        follower.mark_end()
                        if follower.at_end:
                            self._reach_end(follower.positions, vouched)
                for fetched in follower.poll(_POLL_S):
                    self._accept(fetched)

    def _forget(self, partitions: Set[int]) -> None:
        for partition in partitions:
            self._next.pop(partition, None)
            for target in self._targets:
                with target.lock:
                    target.outboxes.pop(partition, None)

    def _adopt(self, partitions: Set[int]) -> None:
        long_ago_ms = _LONG_AGO_MS + self._settings.grace.ms
        for target in self._targets if partitions else ():
            stored = self._positions.load(target.stored_as, partitions)
            with target.lock:
                target.outboxes |= {number: Outbox(stored.get(number), long_ago_ms) for number in partitions}
        self._next |= dict.fromkeys(partitions, 0)

    def _accept(self, fetched: Fetched) -> None:
        try:
            record = cast(AlertRecord, self._reader.decode("alert", fetched.value))
        except ValueError as error:
            self._metrics.errors.inc()
            log.error(
                "skipped offset %d of alerts partition %d: %s", fetched.offset, fetched.partition, error
            )
        else:
            for target in self._targets:
                with target.lock:
                    target.outboxes[fetched.partition].add(
                        WaitingAlert(fetched.offset, record, fetched.timestamp_ms, now_ms())
                    )
        self._next[fetched.partition] = fetched.offset + 1

    def _reach_end(self, positions: dict[int, int], vouched: Set[int]) -> None:
        with self._lock:
            caught_up = vouched & self._caught_up
        for target in self._targets:
            with target.lock:
                for partition, offset in positions.items():
                    latest_ms = self._latest_verdict_ms.get(partition)
                    target.outboxes[partition].reach_end(offset, partition in caught_up, latest_ms)
                has_news = any(target.outboxes[partition] for partition in caught_up)
            if has_news:
                target.wake.set()
