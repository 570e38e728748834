"""Real Prometheus on loopback."""

import subprocess
from contextlib import suppress

import requests

from tests.support.programs import free_port, require


class Prometheus:
    """Runs on `prometheus.yml` in `directory`."""

    def __init__(self, directory):
        self._directory, self._address = directory, f"127.0.0.1:{free_port()}"
        self._program = require("prometheus")

    def __enter__(self):
        flags = [
            f"--config.file={self._directory / 'prometheus.yml'}",
            f"--storage.tsdb.path={self._directory / 'tsdb'}",
            f"--web.listen-address={self._address}",
        ]
        with (self._directory / "prometheus.log").open("ab") as log:
            self._process = subprocess.Popen([self._program, *flags], stdout=log, stderr=log)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        """Each result's value, by its label values in the order of their names. Empty while it starts."""
        with suppress(requests.ConnectionError):
            reply = requests.get(f"http://{self._address}/api/v1/query", {"query": expression}, timeout=30)
            assert reply.status_code in (200, 503), reply.text
            results = reply.json()["data"]["result"] if reply.ok else []
            return {tuple(one["metric"].values()): float(one["value"][1]) for one in results}
        return {}
