"""Where a reader stands in each partition, against where the brokers say that the log begins and ends."""

import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from confluent_kafka.admin import AdminClient

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import confluent_config, raise_if_refused
from tailwatch.kafka.readers.survey import NO_TOPIC_ID, Address, PartitionSurvey, take_survey
from tailwatch.model.columns import Source

log = logging.getLogger(__name__)

SURVEY_INTERVAL_S = 1
CONFIRMED_FOR_S = 5
_MOMENT_S = 2


class LogEnd(NamedTuple):
    asked_at_s: float
    high_watermark: int
    stable_offset: int  # the first record of the oldest open transaction, or the high watermark


class Lag(NamedTuple):
    """How far a reader is from a partition's end."""

    offsets: int
    readable_offsets: int  # without those behind an open transaction
    # All that was readable a moment ago has been read. On a busy partition the lag is seldom 0.
    near_end: bool


class Positions:
    """Keeps the lag, and decides where to go on when a position has left the log. Nothing here blocks."""

    def __init__(self, settings: Settings) -> None:
        self.next_offset: dict[Source, int] = {}
        self.lost: Counter[Source] = Counter()
        self.leaders: dict[Source, Address] = {}
        self.brokers: dict[int, Address] = {}
        # A reader adds a partition whose position seems to have left the log, with the offset of the
        # truncation if a broker named one. It hands on nothing from there until `check` has moved it.
        self.out_of_range: dict[Source, int | None] = {}
        self._ends: defaultdict[Source, deque[LogEnd]] = defaultdict(deque)  # oldest first
        self._topic_ids: dict[Source, str] = {}
        self._admin = AdminClient(confluent_config(settings, {"allow.auto.create.topics": False}))
        self._surveyor = ThreadPoolExecutor(1, "survey")
        self._survey: Future[PartitionSurvey] | None = None
        self._next_survey_at = 0.0

    def assign(self, positions: Mapping[Source, int]) -> None:
        self.next_offset = dict(positions)
        self.out_of_range.clear()
        self._topic_ids = {source: known for source, known in self._topic_ids.items() if source in positions}
        if self._survey:
            self._survey.cancel()
        self._survey = None
        self._next_survey_at = 0.0

    def confirm_end(self, source: Source, end: LogEnd) -> None:
        ends = self._ends[source]
        if not ends or ends[-1].asked_at_s <= end.asked_at_s:
            ends.append(end)
            while end.asked_at_s - ends[0].asked_at_s > _MOMENT_S:
                ends.popleft()

    def lag(self, source: Source) -> Lag | None:
        if source not in self.next_offset or source in self.out_of_range or not (ends := self._ends[source]):
            return None
        position, latest = self.next_offset[source], ends[-1]
        if time.monotonic() - latest.asked_at_s > CONFIRMED_FOR_S:
            return None
        return Lag(
            max(0, latest.high_watermark - position),
            max(0, latest.stable_offset - position),
            position >= ends[0].stable_offset,
        )

    def check(self) -> dict[Source, int]:
        """Take in the brokers' answers and ask again when due. Returns the positions that it has moved."""
        moved = {}
        if self._survey and self._survey.done():
            survey, self._survey = self._survey.result(), None
            self.brokers |= survey.brokers
            for source in self.next_offset:
                if (offset := self._review(source, survey)) is not None:
                    moved[source] = self.next_offset[source] = offset
                    self.out_of_range.pop(source, None)
        if not self._survey and self.next_offset and time.monotonic() >= self._next_survey_at:
            self._admin.poll(0)
            raise_if_refused()
            self._survey = self._surveyor.submit(
                take_survey, self._admin, set(self.next_offset), set(self.out_of_range)
            )
            self._next_survey_at = time.monotonic() + SURVEY_INTERVAL_S
        return moved

    def close(self) -> None:
        self.assign({})
        self._surveyor.shutdown(cancel_futures=True)
        del self._admin  # it has no `close`

    def _review(self, source: Source, survey: PartitionSurvey) -> int | None:
        if source in survey.leaders:
            self.leaders[source] = survey.leaders[source]
        topic_id = survey.topic_ids.get(source.topic)
        if topic_id and topic_id != NO_TOPIC_ID and topic_id != self._topic_ids.setdefault(source, topic_id):
            self._topic_ids[source] = topic_id
            log.error("%s[%d]: the topic was deleted and created again; reading it from its start", *source)
            self._ends.pop(source, None)
            return 0
        if (end := survey.ends.get(source)) is None:
            return None
        self.confirm_end(source, LogEnd(survey.asked_at, end, survey.stable_ends[source]))
        if topic_id is None or (start := survey.starts.get(source)) is None:
            return None
        # After a truncation, going back to the start would count again all that it left.
        position, cut = self.next_offset[source], self.out_of_range[source]
        agreed = end if cut is None else min(cut, end)
        if agreed < position:
            message = "%s[%d]: the log was truncated to offset %d, behind position %d; going on from there"
            log.error(message, *source, agreed, position)
        position = min(position, agreed)
        if position < start:
            message = (
                "%s[%d]: retention deleted offsets %d to %d before they were read; their events are lost"
            )
            log.error(message, *source, position, start - 1)
            self.lost[source] += start - position
        return max(position, start)
