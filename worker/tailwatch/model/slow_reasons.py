"""Why compiled code can leave a record to the plain decoder. The names are values of a metric's label."""

SLOW_REASONS = {
    "format": "no plan covers their format or schema with these settings",
    "structure": "a named field is repeated, or is in an unusual place or of an unusual type",
    "time": "the time is spelled in an unusual way",
    "latency": "the latency is spelled in an unusual way",
    "naming": "the fields that name their series have very long or very many values",
    "invalid": "they cannot be counted",
}
