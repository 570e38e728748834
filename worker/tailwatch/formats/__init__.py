"""Bytes and files in and out: Avro, JSON, OTLP, the registry, exports."""
