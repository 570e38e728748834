"""A way to a Kafka node that can hold up fetches, which is how a broker hears its controller's news."""

import socket
import socketserver
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Thread

_FETCH = (1).to_bytes(2)  # the API key, which follows a request's length


class SlowLink(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self._held_until_s = 0
        self._target = tuple(target.split(":"))

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def hold_fetches(self, seconds):
        self._held_until_s = time.monotonic() + seconds

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(self._target) as node, ThreadPoolExecutor(1) as pool:
            has_fetched = Event()
            pool.submit(_relay, client, node, lambda request: request[4:6] == _FETCH and has_fetched.set())
            _relay(node, client, lambda _: has_fetched.is_set() and self._hold())

    def _hold(self):
        time.sleep(max(self._held_until_s - time.monotonic(), 0))


def _relay(source, sink, before_sending):
    try:
        while data := source.recv(1 << 16):
            before_sending(data)
            sink.sendall(data)
    finally:
        sink.shutdown(socket.SHUT_WR)
