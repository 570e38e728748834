"""`tailwatch run`."""

import ctypes
import gc
import platform
import signal
import threading

from tailwatch.cli.options import RUN_FLAGS, with_settings
from tailwatch.config.settings import Settings

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@with_settings(*RUN_FLAGS)
def run(settings: Settings) -> None:
    """Run the worker until SIGTERM or Ctrl-C, then commit and exit."""
    run_worker(settings)


def run_worker(settings: Settings) -> None:
    stop_asked = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop_asked.set())

    from tailwatch.cli.catching_up import show_catching_up
    from tailwatch.cli.logs import configure_logs
    from tailwatch.worker import Worker

    configure_logs(settings)
    _tune_memory()
    worker = Worker(settings, stopping=stop_asked)
    progress = threading.Thread(target=show_catching_up, args=(worker.metrics, stop_asked))
    progress.start()
    try:
        worker.run()
    finally:
        stop_asked.set()
        progress.join()


def _tune_memory() -> None:
    # Batches make many short-lived tuples and no cycles, so young collections find nothing.
    gc.set_threshold(50_000)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed arrays for the next batch: faulting fresh pages in costs as much as sorting them.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_ARENA_MAX, 1)  # or each thread would keep that much
