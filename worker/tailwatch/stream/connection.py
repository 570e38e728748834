"""One set of Kafka settings, spelled for each of the two clients."""

from typing import Any

from tailwatch.config.settings import Settings


def confluent_config(settings: Settings) -> dict[str, Any]:
    """What every confluent-kafka client starts from."""
    return {"bootstrap.servers": settings.bootstrap, "client.id": "tailwatch"}


def aiokafka_config(settings: Settings) -> dict[str, Any]:
    """Keyword arguments that `AIOKafkaClient` and `AIOKafkaConsumer` both take."""
    return {"bootstrap_servers": settings.bootstrap.split(",")}
