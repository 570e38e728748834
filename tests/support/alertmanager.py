"""Real Alertmanager on loopback, and a webhook receiver."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.support.programs import free_port, require, wait_for


class Alertmanager:
    """With `receiver_url`, it notifies that of each alert at once, and of its end. Or give a `config`."""

    def __init__(self, directory, receiver_url=None, config=None):
        self.directory, self._address = directory, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self._program = require("prometheus-alertmanager", "alertmanager")
        route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        hooks = [{"url": receiver_url}] if receiver_url else []
        directory.mkdir(parents=True, exist_ok=True)
        config = config or {"route": route, "receivers": [{"name": "test", "webhook_configs": hooks}]}
        (directory / "alertmanager.yml").write_text(json.dumps(config))

    def __enter__(self):
        flags = [
            f"--config.file={self.directory / 'alertmanager.yml'}",
            f"--storage.path={self.directory / 'data'}",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
        ]
        with (self.directory / "alertmanager.log").open("ab") as log:
            self.process = subprocess.Popen([self._program, *flags], stdout=log, stderr=log)
        try:
            wait_for(self._ready, "Alertmanager to start")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def active(self, **labels):
        """Its unresolved alerts that have these labels."""
        alerts = requests.get(f"{self.url}/api/v2/alerts", timeout=30).json()
        return [alert for alert in alerts if labels.items() <= alert["labels"].items()]

    def _ready(self):
        try:
            return requests.get(f"{self.url}/-/ready", timeout=30).ok
        except requests.ConnectionError:
            return False


class Receiver:
    """Keeps the JSON of each POST that it accepts.

    `respond(body)` gives the status, or that and the headers, and may block.
    """

    def __init__(self, respond=lambda body: 200):
        self.respond, self.bodies, self.headers, self.attempts = respond, [], [], 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                receiver.attempts += 1
                answer = receiver.respond(body)
                status, headers = answer if isinstance(answer, tuple) else (answer, {})
                if status < 300:
                    receiver.headers.append(self.headers)
                    receiver.bodies.append(body)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
