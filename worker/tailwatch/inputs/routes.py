"""Makes a route of a raw path, so that a million paths are a few series."""

import re
from collections.abc import Iterable

from tailwatch.config.field_syntax import parse_route
from tailwatch.model.validity import MAX_VALUE_LENGTH

_PATH = re.compile(r"(?:[A-Z]+ (?P<line>))?(?P<host>[A-Za-z]+://[^/?# ]*)?(?P<path>(?(line)[^?# ]*|[^?#]*))")
_ID = re.compile(r"[0-9]+|[0-9A-Fa-f]{16,}|[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")


class Routes:
    def __init__(self, templates: Iterable[str]) -> None:
        self._templates = [(template, parse_route(template)) for template in templates]

    def of(self, text: str) -> str:
        """`text` is a path, a URL, or a request line such as `GET /users/7?full=1 HTTP/1.1`."""
        found = _PATH.match(text)
        assert found  # every part of the pattern is optional
        parts = (found["path"] or ("/" if found["host"] else "")).split("/")
        for template, names in self._templates:
            if len(names) == len(parts) and all(map(_fits, names, parts)):
                return template
        route = "/".join("{id}" if _ID.fullmatch(part) else part for part in parts)
        # Whoever sends a request chooses its path, and an odd path is no reason to lose its latency.
        return route[:MAX_VALUE_LENGTH].encode(errors="replace").decode()


def _fits(name: str | None, part: str) -> bool:
    return bool(part) if name is None else part == name
