"""Diagnosis: whether settings will work on a cluster and on its input. Nothing here writes to Kafka."""
