"""One place that alerts go to. Services take turns on its threads, so none waits for another's storm."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tailwatch.notify.endpoint import SECONDS_BETWEEN_POSTS, DeliveryFailed, DeliveryRefused, Endpoint, Post
from tailwatch.notify.metrics import DeliveryMetrics
from tailwatch.notify.outbox import Outbox
from tailwatch.runtime.wall_clock import now_ms

log = logging.getLogger(__name__)

SENDERS = 24
# The other threads start one at a time, so that a storm at a slow target leaves one free for the next page.
_EAGER_SENDERS, _SPARE_SENDER_GAP_S = 16, 0.25
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.25, 30
_WARN_EVERY_S = 5


class ServiceKey(NamedTuple):
    partition: int
    service: str


@dataclass
class SendingTurn:
    """What one thread sends. No other thread sends for its services meanwhile, which keeps their order."""

    services: list[ServiceKey] = field(default_factory=list)
    posts: list[Post] = field(default_factory=list)
    when_sent: list[Callable[[], None]] = field(default_factory=list)


class Target(ABC):
    """`lock` guards all its state, and is never held over I/O."""

    def __init__(self, endpoint: Endpoint, metrics: DeliveryMetrics, progressed: threading.Event) -> None:
        """`progressed` is set whenever something has been delivered."""
        self.endpoint, self._metrics, self._progressed = endpoint, metrics, progressed
        self.lock = threading.Condition()
        self.outboxes: dict[int, Outbox] = {}
        self._queue: OrderedDict[ServiceKey, bool] = OrderedDict()  # True once it has been put first
        self._sending: set[ServiceKey] = set()
        self._busy_senders = 0
        self._next_post_at_s = self._last_turn_at_s = 0.0  # on the monotonic clock
        self._failures: Counter[ServiceKey] = Counter()  # in a row
        self._failures_of_all = 0  # likewise
        self._warned_at_s = -float(_WARN_EVERY_S)
        self._stopped = False
        self._threads = [
            threading.Thread(target=self._send_forever, name=endpoint.name, daemon=True)
            for _ in range(SENDERS)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def backlog(self) -> tuple[int, float]:
        """How many alerts wait, and for how many seconds the oldest that is due has."""
        now = now_ms()
        with self.lock:
            due = filter(None, (outbox.undelivered(now) for outbox in self.outboxes.values()))
            since_ms = min((undelivered.since_ms for undelivered in due), default=now)
            return sum(map(len, self.outboxes.values())), max(now - since_ms, 0) / 1000

    def stop(self) -> None:
        with self.lock:
            self._stopped = True
            self.lock.notify_all()

    def redirect(self, endpoint: Endpoint) -> None:
        """What is waiting goes to the new endpoint, with no regard for the old one's failures."""
        with self.lock:
            if endpoint != self.endpoint:
                self.endpoint, self._next_post_at_s, self._failures_of_all = endpoint, 0, 0
                self._failures.clear()
                self.lock.notify_all()

    def queue_what_is_due(self) -> None:
        """A service that has just fired goes first: the latest, then the one with least to send.

        Resolutions and repeats go last.
        """
        now = now_ms()
        with self.lock:
            newcomers = [
                (first.written_ms // 1000, -len(own.waiting), first.offset, key, own.has_fired)
                for partition, outbox in self.outboxes.items()
                for service, own in outbox.services.items()
                if (key := ServiceKey(partition, service)) not in self._sending
                and not self._queue.get(key)
                and (first := outbox.first_due(service, now))
            ]
            for *_, newcomer, has_fired in sorted(newcomers):
                self._queue[newcomer] = has_fired
                if has_fired:
                    self._queue.move_to_end(newcomer, last=False)
            for key in self._repeats_due():
                if key not in self._sending:
                    self._queue.setdefault(key, False)
            if self._queue:
                self.lock.notify_all()

    @abstractmethod
    def _fill(self, turn: SendingTurn, outbox: Outbox, key: ServiceKey) -> bool:
        """Add what is due of a service. Returns whether the turn has room for another."""

    def _repeats_due(self) -> Iterable[ServiceKey]:
        return ()

    def _send_forever(self) -> None:
        while self._wait_for_a_turn():
            turn, endpoint = SendingTurn(), self.endpoint
            try:
                self._take(turn)
                self._send(turn, endpoint)
            except DeliveryFailed as failure:
                self._back_off(turn, endpoint, failure)
            except Exception as error:  # one odd record must not end the thread
                log.exception("cannot put an alert into the format of %s", endpoint.name)
                self._back_off(turn, endpoint, DeliveryFailed(type(error).__name__))
            self._requeue(turn)

    def _wait_for_a_turn(self) -> bool:
        """Returns False once stopped."""
        with self.lock:
            while not self._stopped and not (self._queue and self._pause_s() <= 0):
                self.lock.wait(self._pause_s() if self._queue else None)
            return not self._stopped

    def _pause_s(self) -> float:
        gap_s = _SPARE_SENDER_GAP_S if self._busy_senders >= _EAGER_SENDERS else 0
        return max(self._next_post_at_s, self._last_turn_at_s + gap_s) - time.monotonic()

    def _pause(self, seconds: float) -> None:
        self._next_post_at_s = max(self._next_post_at_s, time.monotonic() + seconds)

    def _take(self, turn: SendingTurn) -> None:
        """Chosen only when a POST may go, so that a newcomer never waits behind turns that are paused."""
        with self.lock:
            has_room = self._pause_s() <= 0  # another thread may have been quicker
            self._busy_senders += 1
            while has_room and self._queue:
                key, _ = self._queue.popitem(last=False)
                if (outbox := self.outboxes.get(key.partition)) is not None:
                    self._sending.add(key)
                    turn.services.append(key)
                    has_room = self._fill(turn, outbox, key)
            if turn.posts:
                self._last_turn_at_s = time.monotonic()
            self._pause(len(turn.posts) * SECONDS_BETWEEN_POSTS.get(self.endpoint.format, 0))

    def _send(self, turn: SendingTurn, endpoint: Endpoint) -> None:
        for post in turn.posts:
            try:
                endpoint.send(post)
            except DeliveryRefused as refusal:
                self._metrics.requests.labels(endpoint.name, "rejected").inc()
                log.error("%s refused an alert, so it was not delivered (%s)", endpoint.name, refusal)
            else:
                self._metrics.requests.labels(endpoint.name, "sent").inc()
                self._metrics.last_success.labels(endpoint.name).set_to_current_time()
        with self.lock:
            for note_sent in turn.when_sent:
                note_sent()
            for key in turn.services:
                del self._failures[key]
            if turn.posts:
                self._failures_of_all = 0
        self._progressed.set()

    def _back_off(self, turn: SendingTurn, endpoint: Endpoint, failure: DeliveryFailed) -> None:
        """Only these services and this thread wait, unless the target has asked for a pause."""
        self._metrics.requests.labels(endpoint.name, "failed").inc()
        with self.lock:
            if endpoint is not self.endpoint:
                return
            self._failures.update(turn.services)
            self._failures_of_all += 1
            own_failures = min((self._failures[key] for key in turn.services), default=1)
            doublings = min(max(own_failures - 1, self._failures_of_all // SENDERS), 16)
            wait_s = failure.retry_after_s or min(_FIRST_BACKOFF_S * 2**doublings, _LONGEST_BACKOFF_S)
            self._pause(failure.retry_after_s)
            if time.monotonic() - self._warned_at_s >= _WARN_EVERY_S:
                self._warned_at_s = time.monotonic()
                log.warning(
                    "cannot deliver to %s (%s); trying again in %.1f s", endpoint.name, failure, wait_s
                )
            self.lock.wait_for(lambda: self._stopped or endpoint is not self.endpoint, wait_s)

    def _requeue(self, turn: SendingTurn) -> None:
        with self.lock:
            self._busy_senders -= 1
            for key in turn.services:
                self._sending.remove(key)
                outbox = self.outboxes.get(key.partition)
                if outbox is not None and outbox.first_due(key.service, now_ms()):
                    self._queue[key] = True
