"""Connections, credentials, topics, transactions and the readers."""
