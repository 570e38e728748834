"""What the benchmarks share: traffic, a fast way into Kafka, and measured processes."""
