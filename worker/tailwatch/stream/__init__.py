"""Everything that talks to Kafka or Faust."""
