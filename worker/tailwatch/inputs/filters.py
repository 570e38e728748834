"""Tests on an event's service and labels: whether it counts, and whether it failed."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

from tailwatch.config.field_syntax import parse_filter, without_zero_fraction
from tailwatch.config.inputs import InputSettings
from tailwatch.model.validity import MAX_NAME_LENGTH

_REMEMBERED_MATCHES = 1 << 14

Result = TypeVar("Result")
_Tests = dict[str, Callable[[str], bool]]  # by name: whether any of that name's patterns matches


class Filters:
    def __init__(self, settings: InputSettings) -> None:
        self._include, self._exclude, self._error = map(
            _tests, (settings.include, settings.exclude, settings.error)
        )
        self.labels = {*self._include, *self._exclude, *self._error} - {"service"}

    def passes(self, service: str, labels: Mapping[str, str]) -> bool:
        """If for each name in `include` one of its patterns matches, and none in `exclude` does."""
        if self._include and not all(_verdicts(self._include, service, labels)):
            return False
        return not (self._exclude and any(_verdicts(self._exclude, service, labels)))

    def failed(self, service: str, labels: Mapping[str, str]) -> bool:
        return bool(self._error) and any(_verdicts(self._error, service, labels))


def remembering(match: Callable[[str], Result]) -> Callable[[str], Result]:
    """A match takes microseconds, and the same short values come again and again."""
    remembered = lru_cache(maxsize=_REMEMBERED_MATCHES)(match)
    return lambda text: remembered(text) if len(text) <= MAX_NAME_LENGTH else match(text)


def _verdicts(tests: _Tests, service: str, labels: Mapping[str, str]) -> Iterable[bool]:
    return (test(service if name == "service" else labels.get(name, "")) for name, test in tests.items())


def _tests(texts: Iterable[str]) -> _Tests:
    specs = list(map(parse_filter, texts))

    def test_of(name: str) -> Callable[[str], bool]:
        patterns = [spec.pattern for spec in specs if spec.name == name]

        def matches(text: str) -> bool:
            spellings = {
                spelling.encode(errors="replace") for spelling in (text, without_zero_fraction(text))
            }
            return any(pattern.fullmatch(spelling) for pattern in patterns for spelling in spellings)

        return remembering(matches)

    return {spec.name: test_of(spec.name) for spec in specs}
