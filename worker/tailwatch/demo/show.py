"""The demo from start to finish."""

import math
import threading
from contextlib import ExitStack, closing

from tailwatch.cli.printing import Kind
from tailwatch.config.settings import Settings
from tailwatch.demo.embedded import EmbeddedWorker, embedded_broker
from tailwatch.demo.fleet import HOSTS, SERVICES
from tailwatch.demo.screen import Lines, open_screen
from tailwatch.demo.traffic import TICK_S, Story, Traffic, now_ms
from tailwatch.errors import TailwatchError
from tailwatch.formats.outputs import OutputReader
from tailwatch.stream.follow import Follower

_THRESHOLD_MS = 1000
_WINDOW_MS = 2000
_LONGEST_CYCLE_MS = 60_000
_START_TIMEOUT_MS = 180_000


def demo_settings(given: Settings) -> Settings:
    """Minutes and hours shrunk to seconds. Of the user's settings, all but the page's are for a real job."""
    return Settings.model_validate(
        {
            # A real worker, or another demo, may hold the usual port.
            "http": given.http if "http" in given.model_fields_set else "127.0.0.1:0",
            "http_token": given.http_token,
            "window": f"{_WINDOW_MS}ms",
            "grace": "500ms",
            "rollup": "20s",
            "lookback": "4s",
            "objectives": [{"threshold": f"{_THRESHOLD_MS}ms", "for": f"{_WINDOW_MS}ms"}],
        }
    )


def plan_story(start_ms: int, end_ms: int) -> Story:
    """Fit calm, deploy and recovery into the time that starting up has left, on whole windows."""
    start_ms -= start_ms % _WINDOW_MS
    windows = max(min(end_ms - start_ms, _LONGEST_CYCLE_MS) // _WINDOW_MS, 1)
    # An alert takes three bad windows to be sure of firing, and four good ones to be seen resolved.
    calm, deployed = max(windows // 6, 1), max(windows // 3, 3)
    return Story(start_ms, calm * _WINDOW_MS, deployed * _WINDOW_MS, windows * _WINDOW_MS, end_ms)


def run_demo(given: Settings, end_ms: int, as_json: bool, stopping: threading.Event) -> None:
    """Run until the end, or until the first window if that comes later."""
    with ExitStack() as stack:
        screen = stack.enter_context(open_screen(as_json, _THRESHOLD_MS))
        screen.tell(f"Simulating {len(SERVICES)} services on {HOSTS} hosts, with an embedded broker")
        settings = stack.enter_context(embedded_broker(demo_settings(given)))
        outputs = _Outputs(settings, stack)
        running = stack.enter_context(EmbeddedWorker(settings))
        traffic = stack.enter_context(closing(Traffic(settings)))
        give_up_ms, url = now_ms() + _START_TIMEOUT_MS, ""
        while (now_ms() < end_ms or not traffic.story) and not stopping.wait(TICK_S):
            running.check()
            if not url and running.worker.ready():
                url = _page_url(settings, running.worker.http_port)
                screen.tell(f"The page is at {url}")
            if news := traffic.tick():
                screen.tell(news)
            outputs.show_news(screen)
            if not traffic.story and now_ms() - outputs.newest_end_ms < 2 * _WINDOW_MS:
                traffic.story = plan_story(now_ms(), end_ms)
            if not traffic.story and now_ms() > give_up_ms:
                raise TailwatchError(f"the worker has not caught up in {_START_TIMEOUT_MS // 1000} s")
            left_s = math.ceil(max(end_ms - now_ms(), 0) / 1000)
            screen.refresh(
                f"{traffic.sent:,} events sent · {left_s} s left · Ctrl-C stops · {url}".rstrip(" ·")
            )


def _page_url(settings: Settings, port: int | None) -> str:
    host, _ = settings.http_address
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


class _Outputs:
    """The worker's output topics, read as any other consumer would."""

    def __init__(self, settings: Settings, stack: ExitStack) -> None:
        topics = settings.topics
        named: dict[Kind, str | None] = {
            "window": topics.digests,
            "alert": topics.alerts,
            "rollup": topics.rollups,
        }
        self.newest_end_ms = 0
        self._reader = OutputReader(settings)
        self._status = stack.enter_context(Follower(settings, topics.status))
        self._followers = {
            kind: stack.enter_context(Follower(settings, topic)) for kind, topic in named.items() if topic
        }

    def show_news(self, screen: Lines) -> None:
        for kind, follower in self._followers.items():
            for fetched in follower.poll(0):
                record = self._reader.decode("alert" if kind == "alert" else "digest", fetched.value)
                self.newest_end_ms = max(self.newest_end_ms, record.get("end", 0))
                screen.show(kind, record)
        for fetched in self._status.poll(0):
            if fetched.value:
                screen.judge(self._reader.decode("status", fetched.value))
