"""The error that users see."""


class TailwatchError(Exception):
    """A failure that one line explains. The command line prints that line and exits non-zero."""
