"""One place that alerts go to. Each has a thread of its own, so a slow one holds up no other."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
import requests
from confluent_kafka import KafkaException
from pydantic import SecretStr
from tenacity import RetryCallState, Retrying, wait_exponential

from tailwatch.model.errors import TailwatchError
from tailwatch.notify.metrics import DeliveryMetrics
from tailwatch.notify.outbox import Outbox
from tailwatch.notify.positions import DeliveryPositions

log = logging.getLogger(__name__)

TIMEOUT_S = 10
_TICK_S = 0.5
_RESAVE_S = 3600  # the broker forgets a position that is not stored again for a week
# The fault is in the request, so repeating it would only hold up the alerts behind it.
_REJECTIONS = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class DeliveryFailed(Exception):
    """Its text is safe to log, unlike that of the HTTP client's errors, which quote the URL."""


class Target(ABC):
    """`lock` guards `outboxes`, and is never held over I/O."""

    def __init__(
        self,
        name: str,
        url: str,
        headers: Mapping[str, SecretStr],
        positions: DeliveryPositions,
        metrics: DeliveryMetrics,
        stored_as: str | None = None,
    ) -> None:
        self.name, self.stored_as = name, stored_as or name
        self.lock = threading.Lock()
        self.outboxes: dict[int, Outbox] = {}
        self.wake = threading.Event()
        self._url, self._positions, self._metrics = url, positions, metrics
        self._saved: dict[int, int] = {}
        self._saved_at = 0.0
        self._session = requests.Session()
        self._session.headers.update({header: value.get_secret_value() for header, value in headers.items()})
        self._session.headers.update({"Content-Type": "application/json", "User-Agent": "tailwatch"})
        logging.getLogger("urllib3").setLevel(logging.ERROR)  # its lines quote the URL too
        metrics.waiting.labels(name).set_function(lambda: sum(map(len, list(self.outboxes.values()))))
        for result in ("sent", "failed", "rejected"):
            metrics.requests.labels(name, result)

    def run(self, stopping: threading.Event) -> None:
        def attempt() -> bool:
            return not stopping.is_set() and self._deliver()

        def pause(seconds: float) -> None:
            stopping.wait(seconds)

        backoff = wait_exponential(0.25, max=30)
        retrying = Retrying(wait=backoff, sleep=pause, before_sleep=self._log_failure)
        with self._session:
            while not stopping.is_set():
                self.wake.clear()
                busy = retrying(attempt)
                self._save_positions()
                if not busy:
                    self.wake.wait(_TICK_S)

    @abstractmethod
    def _deliver(self) -> bool:
        """Send some of what is due, and say whether there was any. Raises DeliveryFailed."""

    def _post(self, body: Any, headers: Mapping[str, str] | None = None) -> None:
        try:
            # A redirect would turn the POST into a GET, and the answer's body is of no use.
            with self._session.post(
                self._url,
                orjson.dumps(body),
                headers=headers,
                timeout=TIMEOUT_S,
                allow_redirects=False,
                stream=True,
            ) as response:
                status = response.status_code
        except (OSError, ValueError) as error:
            raise DeliveryFailed(type(error).__name__) from None
        if status in _REJECTIONS:
            self._metrics.requests.labels(self.name, "rejected").inc()
            log.error("%s rejected an alert with HTTP %d", self.name, status)
        elif 200 <= status < 300:
            self._metrics.requests.labels(self.name, "sent").inc()
            self._metrics.last_success.labels(self.name).set_to_current_time()
        else:
            raise DeliveryFailed(f"HTTP {status}")

    def _log_failure(self, state: RetryCallState) -> None:
        self._metrics.requests.labels(self.name, "failed").inc()
        error = state.outcome and state.outcome.exception()
        log.warning(
            "cannot deliver to %s (%s); trying again in %.1f s", self.name, error, state.upcoming_sleep
        )

    def _save_positions(self) -> None:
        with self.lock:
            positions = {number: outbox.position for number, outbox in self.outboxes.items() if outbox.loaded}
        if positions and (positions != self._saved or time.monotonic() - self._saved_at > _RESAVE_S):
            try:
                self._positions.save(self.stored_as, positions)
            except (KafkaException, TailwatchError) as error:
                self._metrics.errors.inc()
                log.warning(
                    "cannot store the position of %s, so a restart may repeat alerts: %s", self.name, error
                )
                self._saved, self._saved_at = positions, time.monotonic() - _RESAVE_S + TIMEOUT_S
            else:
                self._saved, self._saved_at = positions, time.monotonic()
