"""Asks a cluster whether a worker could run on it. Nothing here writes, or joins a group."""

import asyncio
from collections.abc import Iterator, Sequence

from aiokafka import AIOKafkaClient
from aiokafka import errors as aiokafka_errors
from aiokafka.client import CoordinationType
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient, NewTopic  # type: ignore[attr-defined]
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from tailwatch.check.finding import Finding
from tailwatch.config.settings import Settings
from tailwatch.core.windows.partial import layout_of, require_layout
from tailwatch.kafka.connection import aiokafka_config
from tailwatch.kafka.offset_metadata import OffsetMetadata
from tailwatch.kafka.topics import Topic, agent_partitions, partition_counts, topic_problems, wanted_topics
from tailwatch.model.errors import TailwatchError

_TIMEOUT_S = 10
_COORDINATOR_NOT_READY = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)


def _too_early(error: BaseException) -> bool:
    """A new cluster sets up its coordinators when it is first asked for one."""
    if isinstance(error, KafkaException):
        return error.args[0].code() in _COORDINATOR_NOT_READY
    return isinstance(error, aiokafka_errors.GroupCoordinatorNotAvailableError)


_patiently = retry(
    retry=retry_if_exception(_too_early), wait=wait_fixed(0.2), stop=stop_after_delay(30), reraise=True
)


def inspect_cluster(admin: AdminClient, settings: Settings) -> Iterator[Finding]:
    yield from _inspect_topics(admin, settings)
    for problem in topic_problems(admin, settings):
        yield Finding("error", "topics", problem)
    yield from asyncio.run(_inspect_coordinators(admin, settings))


def _roles(settings: Settings) -> tuple[str, ...]:
    return ("ingest", "agent") if settings.role == "all" else (settings.role,)


def _needed_operations(settings: Settings) -> dict[str, set[str]]:
    """For each topic. Any role makes sure that all of them exist, so it must at least see them."""
    names = settings.topics
    outputs = [names.digests, names.rollups, names.alerts, names.status]
    uses: dict[str, dict[str, Sequence[str | None]]] = {
        "ingest": {"READ": names.inputs, "WRITE": [names.partials, names.dead_letters]},
        "agent": {
            "READ": [names.partials, names.changelog, *outputs],  # the API and the page read the outputs
            "WRITE": [names.changelog, *outputs],
        },
    }
    needed = {name: {"DESCRIBE"} for name in (*names.inputs, *(t.name for t in wanted_topics(settings, 1)))}
    for role in _roles(settings):
        for operation, topics in uses[role].items():
            for name in filter(None, topics):
                needed[name].add(operation)
    return needed


def _inspect_topics(admin: AdminClient, settings: Settings) -> Iterator[Finding]:
    counts = partition_counts(admin)
    partitions = agent_partitions(settings, counts)
    wanted = {topic.name: topic for topic in wanted_topics(settings, partitions)}
    for name, needed in _needed_operations(settings).items():
        if name in counts:
            yield _inspect_topic(admin, name, needed)
        else:
            yield _inspect_missing_topic(admin, settings, wanted.get(name, Topic(name, partitions, {})))


def _inspect_topic(admin: AdminClient, name: str, needed: set[str]) -> Finding:
    subject = f"topic {name}"
    answers = admin.describe_topics(
        TopicCollection([name]), include_authorized_operations=True, request_timeout=_TIMEOUT_S
    )
    topic = answers[name].result()
    layout = f"partitions: {len(topic.partitions)}, replicas: {len(topic.partitions[0].replicas)}"
    if topic.authorized_operations is None:
        return Finding("warning", subject, f"{layout}; this broker does not report permissions")
    allowed = {operation.name for operation in topic.authorized_operations}
    if lacking := needed - allowed:
        return Finding("error", subject, f"this login may not {' or '.join(sorted(lacking)).lower()} it")
    if "WRITE" in needed and "DESCRIBE_CONFIGS" not in allowed:
        return Finding("warning", subject, f"{layout}; its cleanup.policy is hidden without DescribeConfigs")
    return Finding("ok", subject, layout)


def _inspect_missing_topic(admin: AdminClient, settings: Settings, topic: Topic) -> Finding:
    subject = f"topic {topic.name}"
    request = NewTopic(topic.name, topic.partitions, settings.replication or -1, config=topic.config)
    try:
        admin.create_topics([request], validate_only=True, request_timeout=_TIMEOUT_S)[topic.name].result()
    except KafkaException as error:
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return Finding("error", subject, "missing or hidden from this login, which may not create it")
        return Finding("error", subject, f"cannot be created: {error.args[0].str()}")
    if topic.name in settings.topics.inputs:
        return Finding("warning", subject, "missing, so a worker would create it empty; check --input-topic")
    return Finding("ok", subject, "a worker will create it; Read and Write can be checked only then")


async def _inspect_coordinators(admin: AdminClient, settings: Settings) -> list[Finding]:
    """Partly through the second client, which proves its login too."""
    client = AIOKafkaClient(**aiokafka_config(settings), request_timeout_ms=_TIMEOUT_S * 1000)
    findings = []
    try:
        await client.bootstrap()
        for role in _roles(settings):
            name = settings.group_id(role)
            if await _may_see(client, CoordinationType.GROUP, name):
                findings += [_inspect_group(admin, name), *_inspect_layout(admin, settings, name)]
            else:
                findings.append(Finding("error", f"group {name}", "this login may not read it"))
            findings.append(await _inspect_transactional_ids(client, name))
    except aiokafka_errors.KafkaError as error:
        findings.append(Finding("error", "kafka", f"librdkafka got through, but aiokafka did not: {error}"))
    finally:
        await client.close()
    return findings


@_patiently
async def _may_see(client: AIOKafkaClient, kind: CoordinationType, name: str) -> bool:
    try:
        await client.coordinator_lookup(kind, name)
    except (
        aiokafka_errors.GroupAuthorizationFailedError,
        aiokafka_errors.TransactionalIdAuthorizationFailed,
    ):
        return False
    return True


async def _inspect_transactional_ids(client: AIOKafkaClient, id_prefix: str) -> Finding:
    """Only starting a transaction would prove Write. It implies Describe, which a look-up needs."""
    subject = f"transactions {id_prefix}.*"
    if await _may_see(client, CoordinationType.TRANSACTION, f"{id_prefix}.check"):
        return Finding("ok", subject, "visible to this login; Write cannot be checked without writing")
    return Finding("error", subject, "this login may not use these transactional ids")


@_patiently
def _inspect_group(admin: AdminClient, name: str) -> Finding:
    subject = f"group {name}"
    answers = admin.describe_consumer_groups(
        [name], include_authorized_operations=True, request_timeout=_TIMEOUT_S
    )
    group = answers[name].result()
    if group.authorized_operations is None:
        return Finding("warning", subject, "this broker does not report permissions")
    if AclOperation.READ not in group.authorized_operations:
        return Finding("error", subject, "this login may not read it")
    return Finding("ok", subject, f"members: {len(group.members)}")


def _inspect_layout(admin: AdminClient, settings: Settings, name: str) -> Iterator[Finding]:
    """Whether the data that an earlier worker left can take these settings."""
    answers = admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(name)], request_timeout=_TIMEOUT_S
    )
    layout = layout_of(settings, agent_partitions(settings, partition_counts(admin)))
    try:
        for metadata in filter(None, map(OffsetMetadata.of, answers[name].result().topic_partitions)):
            require_layout(metadata.layout, layout)
    except TailwatchError as error:
        yield Finding("error", "state", str(error))
