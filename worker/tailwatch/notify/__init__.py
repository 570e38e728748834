"""Delivery of committed alerts to Alertmanager, Slack, PagerDuty and other webhooks."""
