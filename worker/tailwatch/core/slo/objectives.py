"""The objectives in the settings, with defaults filled in, and which series each one covers."""

from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from tailwatch.config.objectives import Objective, percentile_name
from tailwatch.config.settings import Settings
from tailwatch.config.units import Span
from tailwatch.digest import Cuts
from tailwatch.digest.shape import MAX_CUTS, as_cuts
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import CACHED_SERIES, OVERFLOW, Series

DAY_MS = 86_400_000


@dataclass(frozen=True)
class Rule:
    """One objective. It is stored beside its counts, so a new field needs a default."""

    name: str
    services: tuple[str, ...]
    match: dict[str, tuple[str, ...]]
    by: tuple[str, ...]
    quantile: float
    threshold_ms: float
    lookback_ms: int
    min_samples: int
    chance: float
    for_ms: int
    keep_firing_for_ms: int
    no_data_after_ms: int | None
    burn_rates: bool
    severity: str
    labels: dict[str, str]
    runbook: str | None

    def judged_as(self, series: Series) -> Series | None:
        """The series that this one's requests count towards, or None if the rule does not cover it."""
        if not _matches(series.service, self.services):
            return None
        labels = dict(series.labels)
        if self.match and not all(
            _matches(labels.get(name, ""), patterns) for name, patterns in self.match.items()
        ):
            return None
        kept = tuple(
            pair for pair in series.labels if pair[0] in self.by or (self.by and pair[0] == OVERFLOW)
        )
        return series if kept == series.labels else Series(series.service, kept)

    def could_judge(self, series: Series) -> bool:
        """Whether `judged_as` gives this series for some input that has all the labels in `by`."""
        labels = dict(series.labels)
        return (
            _matches(series.service, self.services)
            and tuple(labels) == self.by
            and all(_matches(labels[name], self.match[name]) for name in self.by if name in self.match)
        )

    def counts_like(self, other: "Rule") -> bool:
        """Whether counts taken under one rule mean the same under the other."""
        return (self.threshold_ms, self.match, self.by) == (other.threshold_ms, other.match, other.by)

    def judges_like(self, other: "Rule") -> bool:
        return self == replace(other, severity=self.severity, labels=self.labels, runbook=self.runbook)


class Objectives:
    """Raises TailwatchError if the objectives contradict each other or the other settings."""

    def __init__(self, settings: Settings) -> None:
        listed = {f"objectives[{index}]": objective for index, objective in enumerate(settings.objectives)}
        if settings.threshold is not None:
            # The threshold is already parsed, and validating it again would ask for its unit.
            listed["threshold"] = Objective.model_construct(threshold=settings.threshold)
        self.rules = tuple(_rule(objective, settings, place) for place, objective in listed.items())
        for name, uses in Counter(rule.name for rule in self.rules).items():
            if uses > 1:
                places = [place for place, rule in zip(listed, self.rules, strict=True) if rule.name == name]
                raise TailwatchError(
                    f"bad setting: {' and '.join(places)} share the name {name!r}; give each its own `name`"
                )
        if len({rule.threshold_ms for rule in self.rules}) > MAX_CUTS:
            raise TailwatchError(f"bad setting: objectives: use at most {MAX_CUTS} different thresholds")
        self.cuts = lru_cache(maxsize=CACHED_SERIES)(self._cuts)

    def _cuts(self, series: Series) -> Cuts:
        return _shared_cuts(tuple(rule.threshold_ms for rule in self.rules if rule.judged_as(series)))


# Series with equal cuts get one tuple, which makes comparing them quick.
_shared_cuts = lru_cache(maxsize=4096)(as_cuts)


@lru_cache(maxsize=4096)
def _matches(text: str, patterns: tuple[str, ...]) -> bool:
    return any(text == pattern or fnmatchcase(text, pattern) for pattern in patterns)


def _rule(objective: Objective, settings: Settings, place: str) -> Rule:
    by = settings.group_by if objective.by is None else objective.by
    lookback, silence = objective.lookback or settings.lookback, objective.no_data_after
    faults = [
        f"{place}.{field}: the label {name!r} is not in group_by; add it there"
        for field, names in (("match", objective.match), ("by", by))
        for name in names
        if name not in settings.group_by
    ]
    faults += [
        f"{place}.labels: {name!r} is already a label of the series; choose another name"
        for name in objective.labels
        if name in by
    ]
    if lookback > Span(DAY_MS):
        field = f"{place}.lookback" if objective.lookback else "lookback"
        faults.append(f"{field}: {lookback} is more than 1d; use burn_rates for longer spans")
    if silence and silence < settings.window:
        faults.append(f"{place}.no_data_after: {silence} is shorter than the window ({settings.window})")
    if faults:
        raise TailwatchError(f"bad setting: {'; '.join(faults)}")
    return Rule(
        name=objective.name or percentile_name(objective.quantile),
        services=objective.service,
        match=objective.match,
        by=tuple(sorted(set(by))),
        quantile=objective.quantile,
        threshold_ms=objective.threshold,
        lookback_ms=lookback.ms,
        min_samples=objective.min_samples or settings.min_samples,
        chance=objective.chance or settings.chance,
        for_ms=objective.for_.ms,
        keep_firing_for_ms=objective.keep_firing_for.ms,
        no_data_after_ms=silence.ms if silence else None,
        burn_rates=objective.burn_rates,
        severity=objective.severity,
        labels=objective.labels,
        runbook=objective.runbook,
    )
