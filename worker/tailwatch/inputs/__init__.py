"""Bytes to events, from topics and from files."""
