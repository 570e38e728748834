"""One line of a check's result."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "warning", "error"]
    subject: str
    message: str
