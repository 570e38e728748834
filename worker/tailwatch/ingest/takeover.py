"""Transactional ids that are named for input partitions, so that a successor can end a dead worker's.

A transaction that a killed worker leaves open blocks `partials`, and the brokers look for expired ones only
every 10 s. Counts do not rest on this: the group refuses a stale worker's offsets, and so its transaction.
"""

import logging
from collections.abc import Collection, Sequence

from confluent_kafka import KafkaException

from tailwatch.config.settings import Settings
from tailwatch.kafka.transactions import Transactions
from tailwatch.model.columns import Source
from tailwatch.runtime.background import in_background

log = logging.getLogger(__name__)

# Partitions are dealt out in turn, so only the first N of them name an id when there are N workers.
# Each id costs a connection to end. Those of a larger fleet are left to time out.
_MOST_WORKERS = 16
_TIMEOUT_MS = 10_000


def transactions_for(settings: Settings, transactional_id: str) -> Transactions:
    return Transactions(settings, transactional_id, _TIMEOUT_MS)


def id_named_for(settings: Settings, source: Source) -> str:
    """A worker takes the id of its first partition, and keeps it for as long as that partition."""
    return f"{settings.group_id('ingest')}.{source.topic}.{source.partition}"


def end_abandoned_transactions(
    settings: Settings, gained: Collection[Source], everyone: Sequence[Source], wanted: Collection[Source]
) -> None:
    """Returns at once. `wanted` is looked at before each step, as a later rebalance may empty it."""

    def fence_each() -> None:
        for source in sorted(everyone)[:_MOST_WORKERS]:
            if source in gained and source in wanted:
                try:
                    transactions_for(settings, id_named_for(settings, source)).fence()
                except KafkaException as error:
                    log.debug("A transaction of %s[%d] is left to time out: %s", *source, error)

    in_background(fence_each)
