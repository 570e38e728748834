"""A program under measurement. Linux only, as peak memory comes from /proc."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness.traffic import THRESHOLD_MS
from tests.support.programs import CACHE, REPOSITORY

HOME = CACHE / "bench"

# Unwind on SIGTERM as on Ctrl-C, so that no contender or broker is left running.
signal.signal(signal.SIGTERM, signal.default_int_handler)


class Process:
    """Its figures cover every thread and child. Leaving the block kills them all."""

    def __init__(self, name, command):
        self.name = name
        self.log = HOME / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as log:
            self._popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=REPOSITORY, process_group=0
            )
        self._root = psutil.Process(self._popen.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._popen.poll() is None:
            self.stop(signal.SIGKILL)

    def send(self, signal_number):
        os.killpg(self._popen.pid, signal_number)

    def stop(self, signal_number):
        self.send(signal_number)
        return self._popen.wait(60)

    def cpu_s(self):
        times = [process.cpu_times() for process in self._family()]
        return sum(each.user + each.system + each.children_user + each.children_system for each in times)

    def peak_mb(self):
        statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in self._family()]
        return sum(int(kb) for status in statuses for kb in re.findall(r"VmHWM:\s*(\d+)", status)) / 1024

    def peak_mb_at_exit(self):
        """Watch a program until it ends. `wait4` will not do: its peak starts from the parent's."""
        peak_mb = 0
        while self._popen.poll() is None:
            peak_mb = max(peak_mb, self.peak_mb())
            time.sleep(0.02)
        if self._popen.returncode:
            raise self._exited()
        return peak_mb

    def wait_for(self, condition, what, timeout_s=300, interval_s=0.02):
        """Poll until `condition()` is truthy, and return that. Fails at once if the program ends."""
        deadline = time.monotonic() + timeout_s
        while not (result := condition()):
            if self._popen.poll() is not None:
                raise self._exited()
            if time.monotonic() > deadline:
                raise SystemExit(f"waited {timeout_s} s for {what}; see {self.log}")
            time.sleep(interval_s)
        return result

    def _exited(self):
        return SystemExit(f"{self.name} exited with {self._popen.returncode}; see {self.log}")

    def _family(self):
        return [self._root, *self._root.children(recursive=True)]


def tailwatch_command(*arguments):
    return [sys.executable, "-m", "tailwatch", *arguments, "--threshold", f"{THRESHOLD_MS}ms"]


def worker_command(bootstrap, prefix, topic, *flags):
    where = ("--bootstrap", bootstrap, "--prefix", prefix, "--input-topic", topic, "--http", "127.0.0.1:0")
    return tailwatch_command("run", *where, *flags)


def ingest_group(prefix):
    return f"{prefix}.ingest"
