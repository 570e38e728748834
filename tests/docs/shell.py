"""Runs the manual's commands as typed, but for their addresses and names."""

import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.docs.pages import PATH
from tests.support.programs import free_port


class Shell:
    def __init__(self, directory, bootstrap, variables=(), replacements=()):
        self.directory, self.http = directory, f"127.0.0.1:{free_port()}"
        self._replacements = {"localhost:9092": bootstrap, "127.0.0.1:8460": self.http, **dict(replacements)}
        own = {"PATH": PATH, "TAILWATCH_BOOTSTRAP": bootstrap, "TAILWATCH_HTTP": self.http}
        self._env = os.environ | dict(variables) | own

    def localise(self, text):
        for written, meant in self._replacements.items():
            text = text.replace(written, str(meant))
        return text

    @contextmanager
    def start(self, command, **variables):
        """Gives the process, and a function that reads all it has printed."""
        with tempfile.NamedTemporaryFile(dir=self.directory) as log:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", self.localise(command)],
                cwd=self.directory,
                env=self._env | variables,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            try:
                yield process, Path(log.name).read_text
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()

    def run(self, command, **variables):
        with self.start(command, **variables) as (process, printed):
            assert process.wait(180) == 0, printed()
            return printed()
