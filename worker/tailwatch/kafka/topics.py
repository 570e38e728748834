"""Create a job's topics, and notice ones that would lose or miscount data."""

from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]
from tenacity import RetryError, retry, retry_if_exception_type, retry_if_result, stop_after_delay, wait_fixed

from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError

DEFAULT_PARTITIONS = 4
_TIMEOUT_S = 20
_ATTEMPT_S = 3
_DAY_MS = 86_400_000
# Every rebalance re-reads the changelog, so it is compacted eagerly.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(16 << 20),
    "segment.ms": "60000",
    "min.cleanable.dirty.ratio": "0.1",
}


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    config: dict[str, str]


def wanted_topics(settings: Settings, partitions: int) -> list[Topic]:
    """The topics that the job writes."""
    names = settings.topics
    configs = {
        names.partials: _kept(days=2),
        names.changelog: _COMPACTED,
        names.status: _COMPACTED,
        names.digests: _kept(days=7 if names.rollups else 400),
        names.rollups: _kept(days=400),
        names.alerts: _kept(days=400),
        names.dead_letters: _kept(days=30),
    }
    return [Topic(name, partitions, config) for name, config in configs.items() if name]


def _kept(days: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(days * _DAY_MS)}


def partition_counts(admin: AdminClient) -> dict[str, int]:
    """Of every topic that this login can see. Asking by name could make a broker create the topic."""
    topics = admin.list_topics(timeout=_TIMEOUT_S).topics
    return {name: len(topic.partitions) for name, topic in topics.items() if topic.partitions}


def ensure_input_topics(admin: AdminClient, settings: Settings) -> None:
    counts = partition_counts(admin)
    missing = [name for name in settings.topics.inputs if name not in counts]
    if missing and not settings.topics.rollups:
        raise TailwatchError(f"topic {missing[0]} does not exist, or this login may not describe it")
    _create(admin, settings, [Topic(name, settings.partitions or DEFAULT_PARTITIONS, {}) for name in missing])


def ensure_topics(admin: AdminClient, settings: Settings) -> dict[str, int]:
    """Create what is missing, refuse what is wrong, and return each topic's partition count."""
    ensure_input_topics(admin, settings)
    counts = partition_counts(admin)
    wanted = wanted_topics(settings, agent_partitions(settings, counts))
    _refuse_problems(admin, settings)
    if missing := [topic for topic in wanted if topic.name not in counts]:
        _create(admin, settings, missing)
        _refuse_problems(admin, settings)  # another worker may have created them with other settings
        counts = partition_counts(admin)
    return counts


def _refuse_problems(admin: AdminClient, settings: Settings) -> None:
    if problems := topic_problems(admin, settings):
        raise TailwatchError(problems[0])


def topic_problems(admin: AdminClient, settings: Settings) -> list[str]:
    """What is wrong with the topics that exist. Writes nothing."""
    counts, names = partition_counts(admin), settings.topics
    partitions = agent_partitions(settings, counts)
    problems = [
        f"topic {name} has {counts[name]} partitions, but {partitions} are needed: the partials, changelog "
        "and alerts topics and --partitions must agree, and cannot change; for another count, use a "
        "new --prefix"
        for name in (names.partials, names.changelog, names.alerts)
        if counts.get(name, partitions) != partitions
    ]
    existing = [topic for topic in wanted_topics(settings, partitions) if topic.name in counts]
    policies = _cleanup_policies(admin, [topic.name for topic in existing]) if existing else {}
    for topic in existing:
        wanted = topic.config["cleanup.policy"]
        if (policy := policies.get(topic.name, wanted)) != wanted:
            problems.append(
                f"topic {topic.name} has cleanup.policy={policy}, which loses data; set it to {wanted}"
            )
    return problems


def agent_partitions(settings: Settings, counts: dict[str, int]) -> int:
    """How many the partials, changelog and alerts topics must have."""
    names = settings.topics
    existing = (counts[name] for name in (names.partials, names.changelog, names.alerts) if name in counts)
    return settings.partitions or next(existing, DEFAULT_PARTITIONS)


# Left alone, an unanswered admin request would hold up the start for a minute.
@retry(
    retry=retry_if_exception_type(KafkaException),
    stop=stop_after_delay(_TIMEOUT_S),
    wait=wait_fixed(0.1),
    reraise=True,
)
def _cleanup_policies(admin: AdminClient, topics: list[str]) -> dict[str, str]:
    """Leaves out a topic whose settings this login may not read, or that a broker has yet to hear of."""
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
    policies = {}
    for resource, answer in admin.describe_configs(resources, request_timeout=_ATTEMPT_S).items():
        try:
            policies[resource.name] = str(answer.result()["cleanup.policy"].value)
        except KafkaException as error:
            if error.args[0].code() not in (
                KafkaError.TOPIC_AUTHORIZATION_FAILED,
                KafkaError.UNKNOWN_TOPIC_OR_PART,
            ):
                raise
    return policies


def _create(admin: AdminClient, settings: Settings, topics: list[Topic]) -> None:
    if not topics:
        return
    requests = [NewTopic(t.name, t.partitions, settings.replication or -1, config=t.config) for t in topics]
    for name, answer in admin.create_topics(requests, request_timeout=_TIMEOUT_S).items():
        try:
            answer.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise TailwatchError(f"cannot create topic {name}: {error.args[0].str()}") from None

    @retry(retry=retry_if_result(bool), wait=wait_fixed(0.1), stop=stop_after_delay(_TIMEOUT_S))
    def unseen() -> set[str]:
        return {topic.name for topic in topics} - partition_counts(admin).keys()

    try:
        unseen()
    except RetryError as error:
        name = min(error.last_attempt.result())
        raise TailwatchError(f"topic {name} was created, but this login cannot see it") from None
