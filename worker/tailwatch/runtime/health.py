"""What the probes report."""

import time

# Longer than any one wait on Kafka.
STUCK_AFTER_S = 150.0


class LoopPulse:
    """One loop's sign of life. Its own thread writes it; any thread reads it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.ready = False
        self.beat_at_s = time.monotonic()

    def beat(self) -> None:
        self.beat_at_s = time.monotonic()

    @property
    def stuck(self) -> bool:
        return time.monotonic() - self.beat_at_s > STUCK_AFTER_S
