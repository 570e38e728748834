"""Checking digests against exact answers: on a user's file, and on a sample inside the running worker."""
