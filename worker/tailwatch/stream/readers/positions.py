"""Where a reader stands in each partition, against where the brokers say that the log begins and ends."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import IsolationLevel, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from tailwatch.columns import Source
from tailwatch.config.settings import Settings
from tailwatch.stream.connection import confluent_config

log = logging.getLogger(__name__)

SURVEY_INTERVAL_S = 1
SURVEY_TIMEOUT_S = 2
CONFIRMED_FOR_S = 5


class Survey:
    """One round of questions to the brokers. An answer is None if its request failed."""

    def __init__(self, admin: AdminClient, sources: set[Source], out_of_range: set[Source]) -> None:
        self.asked_at = time.monotonic()
        self.sources = sources
        self.out_of_range = out_of_range
        self._starts = self._offsets(admin, out_of_range, OffsetSpec.earliest())
        self._ends = self._offsets(admin, sources, OffsetSpec.latest())
        topics = TopicCollection(list({source.topic for source in sources}))
        self._topics = admin.describe_topics(topics, request_timeout=SURVEY_TIMEOUT_S)

    def done(self) -> bool:
        return all(f.done() for asked in (self._starts, self._ends, self._topics) for f in asked.values())

    def start(self, source: Source) -> int | None:
        return self._offset(self._starts[source])

    def end(self, source: Source) -> int | None:
        return self._offset(self._ends[source])

    def topic_id(self, source: Source) -> str | None:
        answer = self._topics[source.topic]
        return None if answer.exception() else str(answer.result().topic_id)

    @staticmethod
    def _offset(answer: Future[Any]) -> int | None:
        return None if answer.exception() or answer.result().offset < 0 else answer.result().offset

    @staticmethod
    def _offsets(admin: AdminClient, sources: set[Source], which: OffsetSpec) -> dict[Source, Future[Any]]:
        if not sources:
            return {}
        answers = admin.list_offsets(
            {TopicPartition(*source): which for source in sources},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=SURVEY_TIMEOUT_S,
        )
        return {Source(asked.topic, asked.partition): answer for asked, answer in answers.items()}


class Positions:
    """Keeps the lag, and decides where to go on when a position has left the log. Nothing here blocks."""

    def __init__(self, settings: Settings) -> None:
        self.next_offset: dict[Source, int] = {}
        self.lost: Counter[Source] = Counter()
        # A reader adds a partition when the broker refuses its position, and leaves it until it is moved.
        self.out_of_range: set[Source] = set()
        self._ends: dict[Source, tuple[int, float]] = {}
        self._topic_ids: dict[Source, str] = {}
        self._admin = AdminClient(confluent_config(settings))
        self._survey: Survey | None = None
        self._next_survey_at = 0.0

    def assign(self, positions: Mapping[Source, int]) -> None:
        self.next_offset = dict(positions)
        self.out_of_range.clear()
        self._topic_ids = {source: known for source, known in self._topic_ids.items() if source in positions}
        self._survey = None
        self._next_survey_at = 0.0

    def confirm_end(self, source: Source, high_watermark: int, at: float) -> None:
        if source not in self._ends or self._ends[source][1] <= at:
            self._ends[source] = high_watermark, at

    def lag(self, source: Source) -> int | None:
        if source not in self.next_offset or source not in self._ends or source in self.out_of_range:
            return None
        end, confirmed_at = self._ends[source]
        if time.monotonic() - confirmed_at > CONFIRMED_FOR_S:
            return None
        return max(0, end - self.next_offset[source])

    def check(self) -> dict[Source, int]:
        """Take in the brokers' answers and ask again when due. Returns the positions that it has moved."""
        moved = {}
        if self._survey and self._survey.done():
            survey, self._survey = self._survey, None
            for source in survey.sources:
                if (offset := self._review(source, survey)) is not None:
                    moved[source] = self.next_offset[source] = offset
                    self.out_of_range.discard(source)
        if not self._survey and self.next_offset and time.monotonic() >= self._next_survey_at:
            self._admin.poll(0)
            self._survey = Survey(self._admin, set(self.next_offset), set(self.out_of_range))
            self._next_survey_at = time.monotonic() + SURVEY_INTERVAL_S
        return moved

    def close(self) -> None:
        self.assign({})
        del self._admin  # it has no `close`

    def _review(self, source: Source, survey: Survey) -> int | None:
        end, topic_id = survey.end(source), survey.topic_id(source)
        if end is None or topic_id is None:
            return None
        self.confirm_end(source, end, survey.asked_at)
        known_id, self._topic_ids[source] = self._topic_ids.get(source, topic_id), topic_id
        if topic_id != known_id:
            log.error("%s[%d]: the topic was deleted and created again; reading it from its start", *source)
            return 0
        if source not in survey.out_of_range or (start := survey.start(source)) is None:
            return None
        position = self.next_offset[source]
        if position < start:
            message = (
                "%s[%d]: retention deleted offsets %d to %d before they were read; their events are lost"
            )
            log.error(message, *source, position, start - 1)
            self.lost[source] += start - position
        elif position > end:
            # Going back to the start would count again all that the truncation left.
            message = (
                "%s[%d]: the log was truncated: it ends at %d, before position %d; going on from its end"
            )
            log.error(message, *source, end, position)
        return min(max(position, start), end)
