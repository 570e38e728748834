"""Puts whole record batches on a one-node broker, keyed by service.

A client library takes events one by one, which is slower than the contenders read them,
and it chooses the size of a batch itself.
"""

import shutil
import socket
import struct
import time
from itertools import pairwise, zip_longest

import numpy as np
from aiokafka.codec import lz4_encode
from aiokafka.record.util import calc_crc32c

from benchmarks.harness.traffic import PARTITION_OF_SERVICE, PARTITIONS, SERVICE_TEXT
from tests.support.programs import wait_for

_BATCH_RECORDS = 1000
_LZ4 = 3
_PRODUCE_V3 = struct.pack(">hhihhhii", 0, 3, 0, 0, -1, 0, 30_000, 1)  # no acknowledgement, one topic


class Loader:
    """Produces to a new topic. Leaving the block waits until the broker holds everything."""

    def __init__(self, cluster, topic):
        cluster.create_topic(topic)
        self._cluster = cluster
        self._topic = topic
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
        requests = []
        # A request may hold only one batch for each partition.
        for group in zip_longest(*_batches(events, rows or events.avro(), _BATCH_RECORDS)):
            parts = [struct.pack(">ii", at, len(batch)) + batch for at, batch in enumerate(group) if batch]
            body = b"".join([self._request_head, struct.pack(">i", len(parts)), *parts])
            requests += [struct.pack(">i", len(body)), body]
        self._socket.sendall(b"".join(requests))
        self.sent += len(events.service)


def write_segments(cluster, topic, stream, batch_records):
    """Write a new topic's log files, then create it: the broker checks and indexes what it finds.

    This is for small batches, which would take a million requests. The broker must be on this machine.
    """
    home = cluster.log_directory()
    directories = [home / f"{topic}-{partition}" for partition in range(PARTITIONS)]
    wait_for(lambda: not any(path.exists() for path in directories), f"an earlier {topic} to be deleted")
    offsets = np.zeros(PARTITIONS, np.int64)
    try:
        for directory in directories:
            directory.mkdir()
        for events in stream:
            batches = _batches(events, events.avro(), batch_records, offsets.tolist())
            for directory, of_partition in zip(directories, batches, strict=True):
                with (directory / f"{0:020}.log").open("ab") as segment:
                    segment.writelines(of_partition)
            offsets += np.bincount(PARTITION_OF_SERVICE[events.service], minlength=PARTITIONS)
    except BaseException:
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)
        raise
    cluster.create_topic(topic)
    wait_for(lambda: cluster.size(topic) == offsets.sum(), f"the broker to index {topic}")


def _batches(events, rows, batch_records, offsets=None):
    """A list of batches for each partition, numbered from `offsets` if those are given."""
    bounds = np.searchsorted(PARTITION_OF_SERVICE[events.service], range(PARTITIONS + 1))
    offset_delta = np.concatenate([np.arange(size) for size in np.diff(bounds)]) % batch_records
    buffer, starts = rows.as_records(SERVICE_TEXT, events.service, offset_delta)
    now_ms = int(time.time() * 1000)
    for partition, (low, high) in enumerate(pairwise(bounds.tolist())):
        edges = [*range(low, high, batch_records), high]
        yield [
            _batch(
                buffer[start:end], last - first, offsets[partition] + first - low if offsets else 0, now_ms
            )
            for (first, start), (last, end) in pairwise(zip(edges, starts[edges].tolist(), strict=True))
        ]


def _batch(records, count, offset, now_ms):
    checked = struct.pack(">hiqqqhii", _LZ4, count - 1, now_ms, now_ms, -1, -1, -1, count)
    checked += lz4_encode(records, level=1)
    return struct.pack(">qiibI", offset, len(checked) + 9, 0, 2, calc_crc32c(checked)) + checked
