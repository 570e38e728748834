"""The demo's broker and worker, both inside this process, so that nothing can outlive it."""

from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager

from confluent_kafka import Producer

from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.background import in_background
from tailwatch.worker import Worker

_TIMEOUT_S = 60


@contextmanager
def embedded_broker(settings: Settings) -> Iterator[Settings]:
    """Run librdkafka's mock cluster on loopback. Gives settings that point at it."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=_TIMEOUT_S).brokers.values()
    try:
        yield settings.model_copy(update={"bootstrap": f"{broker.host}:{broker.port}"})
    finally:
        owner.close()


class EmbeddedWorker:
    """The real worker on a thread. Its failure is raised by `check`, or on leaving the block."""

    def __init__(self, settings: Settings) -> None:
        self.worker = Worker(settings, embedded=True)

    def __enter__(self) -> "EmbeddedWorker":
        self._outcome = in_background(self.worker.run)
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.worker.stop()
        wait([self._outcome], _TIMEOUT_S)
        if failure:
            return
        if not self._outcome.done():
            raise TailwatchError(f"the demo's worker did not stop within {_TIMEOUT_S} s")
        self._outcome.result()

    def check(self) -> None:
        if self._outcome.done():
            self._outcome.result()
            raise TailwatchError("the demo's worker stopped by itself")
