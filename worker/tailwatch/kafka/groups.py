"""What brokers know of a job's consumer groups. Through aiokafka, for the reason that `onlooker` gives."""

import asyncio
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import aiokafka_config, through_login_limits
from tailwatch.model.errors import TailwatchError

_TIMEOUT_MS = 10_000


class Groups(NamedTuple):
    members: dict[str, int]  # by role
    input_topics: tuple[str, ...]  # those that ingest has committed offsets in


def describe_groups(settings: Settings) -> Groups | None:
    """None from a broker that cannot describe groups, such as the embedded one. Blocks."""
    try:
        return asyncio.run(_describe(settings))
    except errors.IncompatibleBrokerVersion:
        return None
    except (errors.KafkaError, TimeoutError) as error:
        raise TailwatchError(f"cannot list the workers of {settings.prefix}: {error!r}") from None


async def _describe(settings: Settings) -> Groups:
    admin = AIOKafkaAdminClient(**aiokafka_config(settings), request_timeout_ms=_TIMEOUT_MS)
    counts = {}
    try:
        await through_login_limits(admin.start)()
        for role in ("ingest", "agent"):
            (answer,) = await admin.describe_consumer_groups([settings.group_id(role)])
            error_code, _name, _state, _kind, _assignor, members, *_ = answer.groups[0]
            if error_code:
                raise errors.for_code(error_code)()
            counts[role] = len(members)
        offsets = await admin.list_consumer_group_offsets(settings.group_id("ingest"))
    finally:
        await admin.close()
    return Groups(counts, tuple(sorted({partition.topic for partition in offsets})))
