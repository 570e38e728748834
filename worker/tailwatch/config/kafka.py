"""How to log in to Kafka."""

from tailwatch.config.section import Section


class KafkaSettings(Section):
    pass
