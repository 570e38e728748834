"""What a running process has: metrics, health, threads, the wall clock and the registry's client."""
