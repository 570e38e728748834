"""The thread that reads the output topics for the API, so that the event loop never waits for Kafka."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import orjson

from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError
from tailwatch.query.archive import Archive
from tailwatch.query.log import Log
from tailwatch.query.overview import Overview

IDLE_S = 300.0
MAX_WAITING = 32


class Outputs:
    """A connection to Kafka, and all that has been read through it."""

    def __init__(self, settings: Settings) -> None:
        self.log = Log(settings)
        self.archive = Archive(settings, self.log)
        self.overview = Overview(settings, self.log)


class Reading:
    """Connects at the first request, and drops the connection and the caches after IDLE_S without one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # One thread bounds the memory, and the share of the interpreter, that queries take from the agent.
        self._thread = ThreadPoolExecutor(1, "query")
        self._outputs: Outputs | None = None
        self._waiting = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def json(self, read: Callable[[Outputs], dict[str, Any]]) -> bytes:
        if self._waiting >= MAX_WAITING:
            raise TailwatchError(f"{MAX_WAITING} requests are already waiting: ask again later")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(self._read, read))
        finally:
            self._waiting -= 1
            self._cancel_timer()
            self._idle_timer = asyncio.get_running_loop().call_later(
                IDLE_S, self._thread.submit, self._let_go
            )

    async def close(self) -> None:
        self._cancel_timer()
        await asyncio.wrap_future(self._thread.submit(self._let_go))
        self._thread.shutdown(wait=False)

    def _cancel_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _read(self, read: Callable[[Outputs], dict[str, Any]]) -> bytes:
        self._outputs = self._outputs or Outputs(self._settings)
        return orjson.dumps(read(self._outputs))

    def _let_go(self) -> None:
        if self._outputs:
            self._outputs.log.close()
            self._outputs = None
