"""The worker as a real process."""

import http.client
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import REPOSITORY, free_port, wait_for

QUICK_FLAGS = (
    *("--window", "1s", "--grace", "1s", "--idle-timeout", "2s"),
    *("--rollup", "5s", "--session-timeout", "6s"),
)


class Worker:
    """`tailwatch run FLAGS`. As a context manager it is started and ready inside, and dead afterwards.

    Each start gets an empty working directory below `directory`, and adds to `worker.log` there.
    """

    def __init__(self, directory, *flags, command="run", env=(), module="tailwatch"):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = dict(env)
        self.process = None
        self._command = [sys.executable, "-m", module, command, *map(str, flags)]
        self._command += ["--http", f"127.0.0.1:{self.port}"]
        self._log = self.directory / "worker.log"

    def __enter__(self):
        try:
            return self.start().wait_ready()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self, env=()):
        """Start, or start again, without waiting. `env` holds variables for this start only."""
        assert not self.running
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TAILWATCH_")}
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=tempfile.mkdtemp(dir=self.directory, prefix="disk-"),
                env={**inherited, "PYTHONPATH": str(REPOSITORY), **self.env, **dict(env)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def get(self, path):
        """The status and text of a reply, or `(None, "")` if none comes."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        except (OSError, http.client.HTTPException):
            return None, ""
        finally:
            connection.close()

    def ready(self):
        return self.get("/readyz")[0] == 200

    def wait_ready(self, timeout_s=90):
        wait_for(lambda: not self.running or self.ready(), f"readiness; see {self._log}", timeout_s)
        assert self.running, f"the worker exited with {self.process.returncode}:\n{self.log[-4000:]}"
        return self

    def wait_exit(self, timeout_s=90):
        return self.process.wait(timeout_s)

    def stop(self, timeout_s=60):
        """Send SIGTERM, and return the exit code."""
        self.process.terminate()
        return self.wait_exit(timeout_s)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)
