"""aiokafka's connection to one broker, with responses received in place.

aiokafka's own path copies a response four times, each time into fresh pages.
"""

import asyncio
from typing import Any

import numpy as np
from aiokafka.conn import AIOKafkaConnection
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Int16, Int32, Int64, Schema, String
from numpy.typing import NDArray

from tailwatch.kafka.readers.pool import BufferPool

_LONGEST_TOPIC_NAME = 249


class BrokerConnection(AIOKafkaConnection):  # type: ignore[misc]
    async def open(self, pool: BufferPool) -> None:
        """Connect and log in as aiokafka does, then take over the receiving side."""
        _, writer = await self.connect()
        writer.transport.set_protocol(_Receiver(self, writer.transport.get_protocol(), pool))

    def deliver(self, frame: NDArray[np.uint8]) -> None:
        correlation_id, request, waiter = self._requests[0]
        cursor = _ResponseCursor(frame)
        if request.parse_response_header(cursor).correlation_id != correlation_id:
            raise ConnectionError("the broker answered another request")
        if not waiter.done():
            waiter.set_result(request.RESPONSE_TYPE.decode(cursor))
        self._requests.popleft()


class _ResponseCursor:
    """A file for aiokafka to decode from. It gives record batches as views, and fields as bytes."""

    def __init__(self, frame: NDArray[np.uint8]) -> None:
        self._frame = frame
        self._at = 0

    def read(self, size: int) -> bytes | NDArray[np.uint8]:
        part = self._frame[self._at : self._at + size]
        self._at += size
        return part if size > _LONGEST_TOPIC_NAME else part.tobytes()


class _Receiver(asyncio.BufferedProtocol):
    """Fills a frame's size, then the frame. If it raises, asyncio closes the connection."""

    def __init__(self, connection: BrokerConnection, original: asyncio.Protocol, pool: BufferPool) -> None:
        self._connection = connection
        self._original = original
        self._pool = pool
        self._target = self._size = np.empty(4, np.uint8)
        self._filled = 0

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._target.data[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < len(self._target):
            return
        self._filled = 0
        if self._target is self._size:
            self._target = self._pool.take(int.from_bytes(self._size.data, signed=True))
        else:
            frame, self._target = self._target, self._size
            self._connection.deliver(frame)

    def connection_lost(self, exc: Exception | None) -> None:
        self._original.connection_lost(exc)


class _EpochEndResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 2
    _PARTITION = ("error_code", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end_offset", Int64)
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("topics", Array(("topic", String()), ("partitions", Array(*_PARTITION)))),
    )


class _EpochEndStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 2, _EpochEndResponse
    _PARTITION = ("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32)
    SCHEMA = Schema(("topics", Array(("topic", String()), ("partitions", Array(*_PARTITION)))))


class EpochEndRequest(Request[_EpochEndStruct]):  # type: ignore[misc]
    """OffsetForLeaderEpoch, which aiokafka lacks: where a leader epoch ends in the present leader's log."""

    API_KEY = 23

    def __init__(self, topic: str, partition: int, epoch: int) -> None:
        self._topics = [(topic, [(partition, -1, epoch)])]

    def build(self, request_struct_class: Any) -> Any:
        return request_struct_class(self._topics)
