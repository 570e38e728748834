"""Writes record batches straight to a one-node broker.

A client library takes events one by one, which is slower than the contenders read them,
and it chooses the size of a batch itself.
"""

import socket
import struct
import time
from itertools import pairwise, zip_longest

import numpy as np
from aiokafka.codec import lz4_encode
from aiokafka.record.util import calc_crc32c

from benchmarks.harness.traffic import PARTITION_OF_SERVICE, PARTITIONS, SERVICE_TEXT
from tests.support.programs import wait_for

_LZ4 = 3
_PRODUCE_V3 = struct.pack(">hhihhhii", 0, 3, 0, 0, -1, 0, 30_000, 1)  # no acknowledgement, one topic


class Loader:
    """Fills a new topic, keyed by service. Leaving the block waits until the broker holds everything."""

    def __init__(self, cluster, topic, batch_records=1000):
        cluster.create_topic(topic)
        self._cluster = cluster
        self._topic = topic
        self._batch_records = batch_records
        self._request_head = _PRODUCE_V3 + struct.pack(">h", len(topic)) + topic.encode()
        host, _, port = cluster.bootstrap.rpartition(":")
        self._socket = socket.create_connection((host, int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent = 0

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        with self._socket:
            if error_type is None:
                wait_for(lambda: self._cluster.size(self._topic) == self.sent, f"{self._topic} to fill")

    def send(self, events, rows=None):
        """Send the events as Avro, or as these rows."""
        bounds = np.searchsorted(PARTITION_OF_SERVICE[events.service], range(PARTITIONS + 1))
        offset_delta = np.concatenate([np.arange(size) for size in np.diff(bounds)]) % self._batch_records
        buffer, starts = (rows or events.avro()).as_records(SERVICE_TEXT, events.service, offset_delta)
        now_ms = int(time.time() * 1000)

        def batches(partition):
            edges = [*range(bounds[partition], bounds[partition + 1], self._batch_records)]
            edges.append(int(bounds[partition + 1]))
            for (first, start), (last, end) in pairwise(zip(edges, starts[edges].tolist(), strict=True)):
                yield _batch(partition, buffer[start:end], last - first, now_ms)

        # A request may hold only one batch for each partition.
        requests = []
        for group in zip_longest(*map(batches, range(PARTITIONS))):
            present = [batch for batch in group if batch]
            body = b"".join([self._request_head, struct.pack(">i", len(present)), *present])
            requests += [struct.pack(">i", len(body)), body]
        self._socket.sendall(b"".join(requests))
        self.sent += len(events.service)


def _batch(partition, records, count, now_ms):
    checked = struct.pack(">hiqqqhii", _LZ4, count - 1, now_ms, now_ms, -1, -1, -1, count)
    checked += lz4_encode(records, level=1)
    size = len(checked)
    return struct.pack(">iiqiibI", partition, size + 21, 0, size + 9, -1, 2, calc_crc32c(checked)) + checked
