"""The fleet alone, against a real broker, paced for a worker with the default windows and lookback."""

import math
import threading
from contextlib import closing

from tailwatch.config.settings import Settings
from tailwatch.demo.fleet import HOSTS
from tailwatch.demo.screen import Screen
from tailwatch.demo.traffic import TICK_S, DeploySchedule, Traffic
from tailwatch.kafka.connection import connect
from tailwatch.kafka.topics import ensure_input_topics
from tailwatch.runtime.wall_clock import now_ms

_CALM_MS, _DEPLOYED_MS, _CYCLE_MS = 60_000, 120_000, 600_000


def run_fleet(settings: Settings, duration_ms: float, screen: Screen, stopping: threading.Event) -> None:
    ensure_input_topics(connect(settings), settings)
    screen.tell(f"Sending the requests of {HOSTS} simulated hosts to {settings.input_topic}")
    story = DeploySchedule(now_ms(), _CALM_MS, _DEPLOYED_MS, _CYCLE_MS, math.inf)
    with closing(Traffic(settings, story)) as traffic:
        while now_ms() - story.start_ms < duration_ms and not stopping.wait(TICK_S):
            if news := traffic.tick():
                screen.tell(news)
    screen.tell(f"Sent {traffic.sent:,} events")
