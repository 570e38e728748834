"""Watermarks, windows and roll-ups. Pure: no I/O and no clock."""
