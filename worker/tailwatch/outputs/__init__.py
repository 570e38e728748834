"""Records to bytes: Avro, JSON and exports."""
