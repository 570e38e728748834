"""What a record means: no request, a failed one, an abandoned one or an answered one."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto

from tailwatch.config.field_syntax import without_zero_fraction
from tailwatch.config.inputs import InputSettings, parse_filter
from tailwatch.config.selector import SERVICE, LabelTest, Selector, matches
from tailwatch.inputs.fields import remembering

_Test = Callable[[Mapping[str, str]], bool]


class Outcome(Enum):
    LEFT_OUT = auto()
    FAILED = auto()
    ABANDONED = auto()  # failed if its caller had waited `abandoned_after`, and else left out
    ANSWERED = auto()


class Outcomes:
    def __init__(self, settings: InputSettings) -> None:
        include = parse_filter(*settings.include)
        exclude, error, abandoned = (
            list(map(parse_filter, texts)) for texts in (settings.exclude, settings.error, settings.abandoned)
        )
        self._is_included = _test_any([include])
        self._rules = (
            (_test_any(exclude), Outcome.LEFT_OUT),
            (_test_any(error), Outcome.FAILED),
            (_test_any(abandoned), Outcome.ABANDONED),
        )
        self.failure_labels = {name for rule in (*error, *abandoned) for name in rule.names}
        """A request can fail only by one of these."""
        self.labels = self.failure_labels.union(*(rule.names for rule in (include, *exclude))) - {SERVICE}

    def of(self, service: str, labels: Mapping[str, str]) -> Outcome:
        seen = {**labels, SERVICE: service}
        if not self._is_included(seen):
            return Outcome.LEFT_OUT
        return next((outcome for applies, outcome in self._rules if applies(seen)), Outcome.ANSWERED)


def _test_any(selectors: Iterable[Selector]) -> _Test:
    rules = [[(test.name, _test_value(test)) for test in selector.tests] for selector in selectors]

    def applies(labels: Mapping[str, str]) -> bool:
        """In plain loops, as generators are slower, and evidence asks for each sample."""
        for rule in rules:
            for name, passes in rule:
                if not passes(labels.get(name, "")):
                    break
            else:
                return True
        return False

    return applies


def _test_value(test: LabelTest) -> Callable[[str], bool]:
    patterns = tuple(without_zero_fraction(pattern.strip()) for pattern in test.patterns)

    def passes(text: str) -> bool:
        # Past the selector's own cache, which would keep values of any length.
        found = (matches.__wrapped__(spelling, patterns) for spelling in {text, without_zero_fraction(text)})
        return any(found) != test.negated

    return remembering(passes)
