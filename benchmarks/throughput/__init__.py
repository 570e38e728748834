"""Tailwatch and its peers, side by side on the same topics."""
