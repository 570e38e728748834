"""How to read the input: field mapping, filters and the schema registry."""

from tailwatch.config.section import Section


class InputSettings(Section):
    pass


class RegistrySettings(Section):
    url: str | None = None
    """Confluent Schema Registry. With it, framed Avro is read and outputs are framed."""
