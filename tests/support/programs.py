"""Outside programs that tests need."""

import asyncio
import os
import shutil
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tailwatch"
PORTS = range(20_000, 32_768)  # below those that outgoing connections and `bind(0)` take
# The conda-forge packages that bring a program which the machine lacks.
PACKAGES = {
    **dict.fromkeys(("java", "javac", "mvn"), ("openjdk=17", "maven")),
    **dict.fromkeys(("etcd", "kube-apiserver", "kube-controller-manager"), ("kubernetes-server", "etcd")),
    "caddy": ("caddy",),
    "docker-compose": ("docker-compose",),
    "go": ("go-nocgo",),
    "helm": ("kubernetes-helm",),
    "traefik": ("traefik",),
}


def fetch(*packages):
    """The folder of programs that these conda-forge packages bring. They are installed once."""
    import rattler

    async def install():
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, home, cache_dir=CACHE / "packages", show_progress=False)

    home = CACHE / "programs" / packages[0].replace("=", "-")
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not (home / "complete").exists():
            asyncio.run(install())
            (home / "complete").touch()
    return home / "bin"


def require(*names):
    """The path of the first of these programs, from PATH or conda-forge. Without one, skip; in CI, fail."""
    if names[0] in PACKAGES and not any(map(shutil.which, names)):
        os.environ["PATH"] += f"{os.pathsep}{fetch(*PACKAGES[names[0]])}"  # Maven looks for Java there
    for name in names:
        if path := shutil.which(name):
            return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")


def free_port():
    """One that no other test is given, and that the kernel hands to no one before its server starts."""
    counter = Path(tempfile.gettempdir()) / f"tailwatch-next-port-{os.getuid()}"
    with FileLock(f"{counter}.lock"), socket.socket() as probe:
        counter.touch()
        first = int(counter.read_text() or 0)
        for turn in range(first, first + len(PORTS)):
            with suppress(OSError):
                probe.bind(("127.0.0.1", port := PORTS[turn % len(PORTS)]))
                counter.write_text(str(turn + 1))
                return port
    raise OSError("no port is free")


def wait_for(condition, what, timeout_s=90):
    """Poll until `condition()` is truthy, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        time.sleep(0.1)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


if __name__ == "__main__":
    print(fetch(*sys.argv[1:]))
