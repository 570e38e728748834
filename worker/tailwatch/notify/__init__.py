"""Delivery of committed alerts to Alertmanager and to webhooks."""
