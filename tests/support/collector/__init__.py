"""Builds the OpenTelemetry Collector from its makers' Go modules, once: it takes minutes."""

import fcntl
import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.support.programs import CACHE, require

SOURCES = [Path(__file__).with_name(name) for name in ("go.mod", "main.go")]


def collector_program():
    home = CACHE / "collector" / hashlib.sha256(b"".join(map(Path.read_bytes, SOURCES))).hexdigest()[:16]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "otelcol").exists():
            for source in SOURCES:
                shutil.copy(source, home)
            quickly = ["-gcflags=all=-N -l", "-ldflags=-s -w"]  # unoptimised
            subprocess.run(
                [require("go"), "build", "-mod=mod", *quickly, "-o", "otelcol"], cwd=home, check=True
            )
    return home / "otelcol"
