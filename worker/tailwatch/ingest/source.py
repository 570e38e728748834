"""How one input partition stands: its position, its progress in event time, and whether it is idle."""

from collections import deque

from tailwatch.config.settings import Settings
from tailwatch.kafka.offset_metadata import OffsetMetadata

# A partition pauses only when it leads by both measures; a smaller lead costs the agent little memory.
_LEAD_WINDOWS = 3
_LEAD_EVENTS = 200_000
# Past this, the oldest two steps of a lead are joined.
_MOST_STEPS = 1024
_MOMENT_MS = 3_000


class SourceState:
    def __init__(self, settings: Settings, position: int, metadata: OffsetMetadata, now_ms: int) -> None:
        self._settings = settings
        self.position = position
        self.metadata = metadata
        self.committed: tuple[int, OffsetMetadata] | None = None
        # A partition that was idle under its last owner need not prove it again.
        self._event_at_ms = now_ms - settings.idle_timeout.ms if metadata.idle else now_ms
        self._at_end_ms: tuple[int, int] | None = None  # first and latest time, of an unbroken stay
        self._steps: deque[tuple[int, int]] = deque()  # progress, and the events that led to it

    def note_events(self, median_ms: int, count: int, now_ms: int) -> None:
        progress_ms = max(self.metadata.progress_ms or 0, min(median_ms, now_ms))
        self.metadata = self.metadata._replace(progress_ms=progress_ms)
        self._event_at_ms = now_ms
        if len(self._steps) == _MOST_STEPS:
            (_, older), (reached_ms, newer) = self._steps.popleft(), self._steps.popleft()
            self._steps.appendleft((reached_ms, older + newer))
        self._steps.append((progress_ms, count))

    def note_lag(self, lag: int | None, now_ms: int) -> None:
        """Lag is not idleness, and neither is a broker that does not answer."""
        silent = now_ms - self._event_at_ms >= self._settings.idle_timeout.ms
        self.metadata = self.metadata._replace(idle=silent and lag == 0)
        if self._at_end_ms and now_ms - self._at_end_ms[1] > _MOMENT_MS:
            self._at_end_ms = None
        if lag == 0:
            self._at_end_ms = (self._at_end_ms[0] if self._at_end_ms else now_ms, now_ms)

    @property
    def keeping_up(self) -> bool:
        """At the end of the partition for longer than a finished backlog would take to go idle."""
        first_ms, latest_ms = self._at_end_ms or (0, 0)
        return latest_ms - first_ms > self._settings.idle_timeout.ms + _MOMENT_MS

    def far_ahead_of(self, slowest_ms: int) -> bool:
        """Whether reading on would pile up windows that the slowest partition keeps open."""
        horizon_ms = slowest_ms + _LEAD_WINDOWS * self._settings.window.ms
        while self._steps and self._steps[0][0] <= horizon_ms:
            self._steps.popleft()
        return sum(count for _, count in self._steps) > _LEAD_EVENTS
