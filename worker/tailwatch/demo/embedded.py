"""The demo's broker and worker, both inside this process, so that nothing can outlive it."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from confluent_kafka import Producer

from tailwatch.config.settings import Settings
from tailwatch.errors import TailwatchError
from tailwatch.stream.worker import Worker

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
        self._outcome: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)

    def __enter__(self) -> "EmbeddedWorker":
        self._thread.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.worker.stop()
        self._thread.join(_TIMEOUT_S)
        if failure:
            return
        if not self._outcome.done():
            raise TailwatchError(f"the demo's worker did not stop within {_TIMEOUT_S} s")
        self._outcome.result()

    def check(self) -> None:
        if self._outcome.done():
            self._outcome.result()
            raise TailwatchError("the demo's worker stopped by itself")

    def _run(self) -> None:
        try:
            self.worker.run()
            self._outcome.set_result(None)
        except BaseException as error:
            self._outcome.set_exception(error)
