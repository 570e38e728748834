"""Delivery's metrics. A target is named by its webhook or its replica's number, never by its URL."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class DeliveryMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        self.requests = Counter(
            "tailwatch_notify_requests_total",
            "POSTs to a target, by result: sent, failed (to be retried) or rejected (given up).",
            ["target", "result"],
            registry=registry,
        )
        self.waiting = Gauge(
            "tailwatch_notify_waiting_alerts",
            "Alert records that a target has yet to be told of.",
            ["target"],
            registry=registry,
        )
        self.last_success = Gauge(
            "tailwatch_notify_last_success_timestamp_seconds",
            "When a target last accepted a POST.",
            ["target"],
            registry=registry,
        )
        self.errors = Counter(
            "tailwatch_notify_errors_total",
            "Failures to read the alerts topic, decode one of its records or store a target's position.",
            registry=registry,
        )
