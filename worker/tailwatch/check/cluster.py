"""Asks a cluster whether a worker could run on it. Nothing here writes, or joins a group."""

from collections.abc import Iterator, Sequence

from confluent_kafka import KafkaError, TopicCollection
from confluent_kafka.admin import AdminClient

from tailwatch.check.finding import Finding
from tailwatch.check.groups import inspect_coordinators
from tailwatch.config.settings import Settings
from tailwatch.kafka.topics import (
    Topic,
    agent_partitions,
    partition_counts,
    request_topics,
    topic_problems,
    wanted_topics,
)

_TIMEOUT_S = 10


def inspect_cluster(admin: AdminClient, settings: Settings) -> Iterator[Finding]:
    counts = partition_counts(admin)
    yield from _inspect_topics(admin, settings, counts)
    for problem in topic_problems(admin, settings, counts):
        yield Finding("error", "topics", problem)
    yield from inspect_coordinators(settings, counts)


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
    for role in settings.roles:
        for operation, topics in uses[role].items():
            for name in filter(None, topics):
                needed[name].add(operation)
    return needed


def _inspect_topics(admin: AdminClient, settings: Settings, counts: dict[str, int]) -> Iterator[Finding]:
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
    if error := request_topics(admin, settings, [topic], dry_run=True).get(topic.name):
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return Finding("error", subject, "missing or hidden from this login, which may not create it")
        return Finding("error", subject, f"cannot be created: {error.str()}")
    if topic.name in settings.topics.inputs:
        return Finding("warning", subject, "missing, so a worker would create it empty; check --input-topic")
    return Finding("ok", subject, "a worker will create it; Read and Write can be checked only then")
