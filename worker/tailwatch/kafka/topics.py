"""Create a job's topics, and notice ones that would lose or miscount data."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tailwatch.config.settings import Settings
from tailwatch.kafka.journal import JournalPartition
from tailwatch.kafka.new_topics import wait_until_known
from tailwatch.model.errors import TailwatchError

DEFAULT_PARTITIONS = 4
_TIMEOUT_S = 20
_ATTEMPT_S = 3
_DAY_MS = 86_400_000
_COMPACTED = {"cleanup.policy": "compact"}
# Recovery reads the changelog, so it is compacted as eagerly as the broker allows. Managed services
# refuse some of this: Confluent Cloud takes the second choice, and MSK Serverless the last.
_COMPACTION_TUNINGS: tuple[dict[str, str], ...] = (
    {"segment.bytes": str(16 << 20), "segment.ms": "60000", "min.cleanable.dirty.ratio": "0.1"},
    {"segment.bytes": str(50 << 20)},
    {},
)
SAFE_REPLICAS, SAFE_IN_SYNC = 3, 2
_TRY_FOR_LESS = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_REPLICATION_FACTOR,
)
_HIDDEN_CONFIG = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNSUPPORTED_FEATURE,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    config: dict[str, str]  # what correctness needs, without any tuning


def wanted_topics(settings: Settings, partitions: int) -> list[Topic]:
    """The topics that the job writes."""
    names = settings.topics
    configs = {
        names.partials: _kept(days=7),
        names.changelog: _COMPACTED,
        names.status: _COMPACTED,
        names.digests: _kept(days=7 if names.rollups else 400),
        names.rollups: _kept(days=400),
        names.alerts: _kept(days=400),
        names.dead_letters: _kept(days=30),
    }
    journal = Topic(names.journal, len(JournalPartition), _COMPACTED)
    return [*(Topic(name, partitions, config) for name, config in configs.items() if name), journal]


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
    create_topics(
        admin, settings, [Topic(name, settings.partitions or DEFAULT_PARTITIONS, {}) for name in missing]
    )


def ensure_topics(admin: AdminClient, settings: Settings) -> dict[str, int]:
    """Create what is missing, refuse what is wrong, and return each topic's partition count."""
    ensure_input_topics(admin, settings)
    counts = partition_counts(admin)
    wanted = wanted_topics(settings, agent_partitions(settings, counts))
    _refuse_problems(admin, settings, counts)
    if missing := [topic for topic in wanted if topic.name not in counts]:
        create_topics(admin, settings, missing)
        counts = partition_counts(admin)
        _refuse_problems(admin, settings, counts)  # another worker may have made them with other settings
    else:  # another worker may have made them just now
        wait_until_known(admin, settings, {topic.name for topic in wanted})
    return counts


def _refuse_problems(admin: AdminClient, settings: Settings, counts: dict[str, int]) -> None:
    if problems := topic_problems(admin, settings, counts):
        raise TailwatchError(problems[0])


def topic_problems(admin: AdminClient, settings: Settings, counts: dict[str, int]) -> list[str]:
    """What is wrong with the topics that exist. Writes nothing."""
    names = settings.topics
    partitions = agent_partitions(settings, counts)
    problems = [
        f"topic {name} has {counts[name]} partitions, but {partitions} are needed: the partials, changelog "
        "and alerts topics and --partitions must agree, and cannot change; for another count, use a "
        "new --prefix"
        for name in (names.partials, names.changelog, names.alerts)
        if counts.get(name, partitions) != partitions
    ]
    if counts.get(names.journal, len(JournalPartition)) < len(JournalPartition):
        problems.append(f"topic {names.journal} needs {len(JournalPartition)} partitions; add the rest")
    existing = [topic for topic in wanted_topics(settings, partitions) if topic.name in counts]
    configs = topic_configs(admin, [topic.name for topic in existing]) if existing else {}
    for topic in existing:
        wanted = topic.config["cleanup.policy"]
        if (policy := configs.get(topic.name, topic.config).get("cleanup.policy", wanted)) != wanted:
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
def topic_configs(admin: AdminClient, topics: list[str]) -> dict[str, dict[str, str]]:
    """Leaves out a topic whose settings the broker does not show, or that it has yet to hear of."""
    resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
    configs = {}
    for resource, answer in admin.describe_configs(resources, request_timeout=_ATTEMPT_S).items():
        try:
            configs[resource.name] = {name: str(entry.value) for name, entry in answer.result().items()}
        except KafkaException as error:
            if error.args[0].code() not in _HIDDEN_CONFIG:
                raise
    return configs


def _choices(topic: Topic, settings: Settings) -> Iterator[NewTopic]:
    """The ways to ask for a topic, best first. -1 replicas are the broker's default."""
    for replicas in [settings.replication] if settings.replication else [SAFE_REPLICAS, 2, -1]:
        in_sync = [{"min.insync.replicas": str(SAFE_IN_SYNC)}] if replicas >= SAFE_REPLICAS else []
        for safety in [*in_sync, {}]:
            for tuning in _COMPACTION_TUNINGS if topic.config == _COMPACTED else [{}]:
                yield NewTopic(topic.name, topic.partitions, replicas, config=topic.config | safety | tuning)


def request_topics(
    admin: AdminClient, settings: Settings, topics: list[Topic], dry_run: bool = False
) -> dict[str, KafkaError]:
    """Ask for each topic in the best way that the broker takes. Gives the errors that remain."""
    errors: dict[str, KafkaError] = {}
    choices = {topic.name: _choices(topic, settings) for topic in topics}
    while requests := list(filter(None, (next(ways, None) for ways in choices.values()))):
        answers = admin.create_topics(requests, validate_only=dry_run, request_timeout=_TIMEOUT_S)
        for request in requests:
            try:
                answers[request.topic].result()
            except KafkaException as error:
                errors[request.topic] = error.args[0]
            else:
                refusal, config = errors.pop(request.topic, None), (request.config or {}).items()
                is_tuned = config >= _COMPACTION_TUNINGS[0].items()
                if refusal and not dry_run and config >= _COMPACTED.items() and not is_tuned:
                    log.warning(
                        "%s will compact less often, so recovery is slower: %s", request.topic, refusal.str()
                    )
        choices = {name: choices[name] for name, error in errors.items() if error.code() in _TRY_FOR_LESS}
    return {name: error for name, error in errors.items() if error.code() != KafkaError.TOPIC_ALREADY_EXISTS}


def create_topics(admin: AdminClient, settings: Settings, topics: list[Topic]) -> None:
    """Returns once every broker knows them. One that exists already is left as it is."""
    if not topics:
        return
    for name, error in request_topics(admin, settings, topics).items():
        raise TailwatchError(f"cannot create topic {name}: {error.str()}")
    wait_until_known(admin, settings, {topic.name for topic in topics})
