"""One set of Kafka settings, spelled for each of the two clients, and the proof that they work."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from aiokafka import errors as aio_errors
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

from tailwatch.config.settings import Settings
from tailwatch.kafka import credentials
from tailwatch.kafka.diagnosis import explain, is_refusal, may_pass
from tailwatch.model.errors import TailwatchError

CONNECT_TIMEOUT_S = 10.0
_PASSING_FAULTS = {
    # A broker limits new logins.
    *(KafkaError._AUTHENTICATION, aio_errors.KafkaConnectionError, aio_errors.NodeNotReadyError),
    # A coordinator is moving to another broker, or a new cluster is setting it up.
    *(KafkaError.NOT_COORDINATOR, aio_errors.NotCoordinatorForGroupError),
    *(KafkaError.COORDINATOR_NOT_AVAILABLE, aio_errors.GroupCoordinatorNotAvailableError),
    *(KafkaError.COORDINATOR_LOAD_IN_PROGRESS, aio_errors.GroupLoadInProgressError),
}

_librdkafka_log = logging.getLogger("librdkafka")
_librdkafka_log.addHandler(logging.NullHandler())
_refusals: deque[str] = deque(maxlen=1)


def _may_pass(error: BaseException) -> bool:
    cause = error.args[0].code() if isinstance(error, KafkaException) else type(error)
    return cause in _PASSING_FAULTS and not _refusals


# For what tries a broker only once: an aiokafka client's bootstrap, a group's offsets, a transaction.
# A function that it wraps is in a reference cycle, so large data must come as arguments, not in a closure.
through_passing_faults = retry(
    retry=retry_if_exception(_may_pass),
    wait=wait_random_exponential(0.2, max=3),
    stop=stop_after_delay(3 * CONNECT_TIMEOUT_S),
    reraise=True,
)


def confluent_config(settings: Settings, own: Mapping[str, Any] = {}) -> dict[str, Any]:
    """For a confluent-kafka client with these options of its own, which `kafka.options` may override.

    Logs and errors arrive during `poll` and `flush`.
    """
    kafka = settings.kafka
    config: dict[str, Any] = {
        "bootstrap.servers": settings.bootstrap,
        "client.id": kafka.client_id,
        "client.rack": kafka.client_rack,
        "logger": _librdkafka_log,
        "error_cb": _note_confluent_refusal,
        "security.protocol": kafka.security_protocol,
        "ssl.ca.location": kafka.ca_file and str(kafka.ca_file),
        "ssl.certificate.location": kafka.cert_file and str(kafka.cert_file),
        "ssl.key.location": kafka.key_file and str(kafka.key_file),
        "ssl.key.password": credentials.key_password(kafka),
        "sasl.mechanism": kafka.sasl_mechanism,
        "sasl.username": kafka.username,
        "sasl.password": credentials.password(kafka),
        "oauth_cb": kafka.token_hook and credentials.TokenHook(kafka).for_librdkafka,
        **own,
        **{name: value.get_secret_value() for name, value in kafka.options.items()},
    }
    return {name: value for name, value in config.items() if value is not None}


def producer_config(settings: Settings, own: Mapping[str, Any] = {}) -> dict[str, Any]:
    return confluent_config(settings, {"compression.type": settings.kafka.compression, **own})


def aiokafka_config(settings: Settings) -> dict[str, Any]:
    """Keyword arguments that `AIOKafkaClient` and `AIOKafkaConsumer` both take."""
    kafka = settings.kafka
    # At debug level this logger prints every request, the one with the password included.
    logging.getLogger("aiokafka.conn").setLevel(logging.WARNING)
    logging.getLogger("aiokafka").addFilter(_note_aiokafka_refusal)
    config: dict[str, Any] = {
        "bootstrap_servers": [address.strip() for address in settings.bootstrap.split(",")],
        "security_protocol": kafka.security_protocol,
        "ssl_context": credentials.tls_context(kafka) if kafka.uses_tls else None,
        "sasl_mechanism": kafka.sasl_mechanism,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": credentials.password(kafka),
        "sasl_oauth_token_provider": kafka.token_hook and credentials.TokenHook(kafka),
    }
    return {name: value for name, value in config.items() if value is not None}


def connect(settings: Settings, timeout_s: float = CONNECT_TIMEOUT_S) -> AdminClient:
    """A client that has logged in and had an answer, or a `TailwatchError` with the cause."""
    # librdkafka's own words for a bad file or hook are obscure.
    if settings.kafka.uses_tls:
        credentials.tls_context(settings.kafka)
    if settings.kafka.token_hook:
        credentials.TokenHook(settings.kafka).fetch()

    errors: deque[KafkaError] = deque(maxlen=100)
    quiet: dict[str, Any] = {"error_cb": errors.append, "log_level": 2}  # each retry would log the error
    try:
        admin = AdminClient(confluent_config(settings, quiet))
    except KafkaException as error:
        raise TailwatchError(f"cannot set up a Kafka client: {error.args[0].str()}") from None
    deadline = time.monotonic() + timeout_s
    attempt_s = 0.5
    while (left_s := deadline - time.monotonic()) > 0 and not any(map(is_refusal, errors)):
        try:
            admin.list_topics(timeout=min(attempt_s, left_s))
        except KafkaException:
            admin.poll(0)
            attempt_s *= 2  # a large or distant cluster needs longer to answer
        else:
            return admin
    raise TailwatchError(explain(errors, settings))


def offset_reader(settings: Settings, group_id: str) -> Consumer:
    """For a group's offsets, without joining it or waiting for its open transactions.

    Not the admin client: librdkafka can crash when a coordinator goes away during an admin request.
    """
    own = {"group.id": group_id, "isolation.level": "read_uncommitted", "enable.auto.commit": False}
    return Consumer(confluent_config(settings, own))


def group_offsets(
    settings: Settings, role: str, partitions: Iterable[tuple[str, int]], timeout_s: float
) -> list[TopicPartition]:
    """What this role's group has committed. Raises KafkaException."""
    with closing(offset_reader(settings, settings.group_id(role))) as group:
        wanted = [TopicPartition(*partition) for partition in partitions]
        return through_passing_faults(lambda: checked(group.committed(wanted, timeout_s)))()


def checked(offsets: list[TopicPartition]) -> list[TopicPartition]:
    """The client returns a single partition's error, and does not raise it."""
    for offset in offsets:
        if offset.error:
            raise KafkaException(offset.error)
    return offsets


def raise_if_refused() -> None:
    """Raise if a broker has turned down any client of this process, which would otherwise retry for ever."""
    if _refusals:
        raise TailwatchError(f"Kafka no longer accepts this process's credentials: {_refusals.pop()}")


def _note_confluent_refusal(error: KafkaError) -> None:
    if is_refusal(error):
        _refusals.append(error.str())


def _note_aiokafka_refusal(record: logging.LogRecord) -> bool:
    """aiokafka reports a refused login only to its log."""
    refusals = (
        str(item) for item in record.args or () if isinstance(item, aio_errors.SaslAuthenticationFailed)
    )
    _refusals.extend(refusal for refusal in refusals if not may_pass(refusal))
    return True
