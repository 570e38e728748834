"""The objectives in the settings, with defaults filled in, and which series each one covers."""

from collections.abc import Collection
from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import combinations, product

import orjson

from tailwatch.config.objectives import Objective
from tailwatch.config.selector import THE_SERVICE, Selector, is_plain, matches, may_overlap
from tailwatch.config.settings import Settings
from tailwatch.config.units import Duration
from tailwatch.core.evidence.tallies import BASELINE_CUT, FAILED_CUT
from tailwatch.core.objectives.periods import DAY_MS, Period
from tailwatch.core.objectives.schedule import MaintenanceSchedule
from tailwatch.digest import Cuts
from tailwatch.digest.shape import MAX_CUTS, as_cuts
from tailwatch.model.alerts import NO_THRESHOLD, TICKETS, Kind
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import ERROR, OVERFLOW, Series
from tailwatch.text.figures import percentile_name

# The input's settings that decide which series exist.
_NAMING = {"service_field", "default_service", "label", "route_field", "routes", "include", "exclude"}


@dataclass(frozen=True)
class Rule:
    """One objective. Its name is unique only among those of a service."""

    name: str
    services: tuple[str, ...]
    match: dict[str, tuple[str, ...]]
    by: tuple[str, ...]
    quantile: float  # the share of requests that must be good, also for availability
    threshold_ms: float  # NO_THRESHOLD for availability
    lookback_ms: int
    min_samples: int
    chance: float
    for_ms: int
    keep_firing_for_ms: int
    no_data_after_ms: int | None
    kinds: tuple[Kind, ...]  # of the alerts that it raises
    severity: str
    labels: dict[str, str]
    runbook: str | None
    exceptions: tuple[dict[str, tuple[str, ...]], ...]
    ignores_errors: bool
    period: Period
    description: str | None
    naming_hash: str  # of the settings that decide which series the input has

    @cached_property
    def counting_hash(self) -> str:
        """Of what its ledger counts. A ledger is stored under it."""
        selected = (self.name, self.services), self.match, self.exceptions
        counted = (*selected, self.by, self.threshold_ms, self.ignores_errors)
        return _hash(counted, astuple(self.period), "fast_burn" in self.kinds)

    @cached_property
    def judging_hash(self) -> str:
        """Of all that a verdict depends on. An alarm carries the one that it fired under."""
        judged = self.quantile, self.lookback_ms, self.min_samples, self.chance
        return _hash(self.counting_hash, judged)

    @cached_property
    def selector(self) -> Selector:
        return Selector.of({THE_SERVICE: self.services, **self.match}, self.exceptions)

    @cached_property
    def _judged_labels(self) -> tuple[str, ...]:
        return (*self.by, OVERFLOW) if self.by else ()

    @property
    def is_availability(self) -> bool:
        return self.threshold_ms == NO_THRESHOLD

    @property
    def allowed_share(self) -> float:
        """Of bad requests."""
        return round(1 - self.quantile, 15)

    @property
    def patience_ms(self) -> int:
        """How long a series may be silent before it is given up."""
        return DAY_MS + (self.no_data_after_ms or 0)

    def severity_of(self, kind: Kind) -> str:
        return "ticket" if kind in TICKETS else self.severity

    @cached_property
    def named_services(self) -> list[str]:
        """Those that it names without a wildcard, and so expects to hear from."""
        return [name for name in self.services if is_plain(name) and self.could_cover(Series(name), ())]

    @property
    def label_patterns(self) -> list[tuple[str, tuple[str, ...]]]:
        """Each label that it selects on, with the patterns that it is tested against."""
        tests = (self.match, *self.exceptions)
        return [pair for test in tests for pair in test.items() if pair[0] != THE_SERVICE]

    def covers(self, series: Series) -> bool:
        """Whether its service and labels are selected, whatever the rule makes of failures."""
        if not (self.match or self.exceptions):
            return matches(series.service, self.services)
        return self.selector.selects({**dict(series.labels), THE_SERVICE: series.service})

    def counts(self, series: Series) -> bool:
        """Whether its requests count."""
        return self.covers(series) and not (self.ignores_errors and series.failed)

    def could_cover(self, series: Series, known: Collection[str]) -> bool:
        """Whether it covers some series that has this one's service, and its values of the known labels."""
        labels = {**dict(series.labels), THE_SERVICE: series.service}
        return self.selector.may_select(labels, {*known, THE_SERVICE})

    def may_share_service(self, other: "Rule") -> bool:
        return any(
            all(
                rule.could_cover(Series(name), ())
                for name in pair
                if is_plain(name)
                for rule in (self, other)
            )
            for pair in product(self.services, other.services)
            if may_overlap(*pair)
        )

    def judged_as(self, series: Series) -> Series | None:
        """The series that this one's requests count towards, or None if they do not count."""
        if not self.counts(series):
            return None
        kept = tuple([pair for pair in series.labels if pair[0] in self._judged_labels])
        return series if kept == series.labels else Series(series.service, kept)

    def could_judge(self, series: Series) -> bool:
        """Whether `judged_as` gives this series for some input."""
        has_only_those = all(name in self._judged_labels for name, _ in series.labels)
        return has_only_those and self.could_cover(series, self.by)

    def sender_of(self, series: Series) -> Series:
        """Whose silence is missed: the service, with those labels for which `match` names a value."""
        if not self.match:
            return series.without_labels()
        named = tuple(
            (name, next((pattern for pattern in patterns if matches(value, (pattern,))), value))
            for name, value in series.labels
            if any(map(is_plain, patterns := self.match.get(name, ())))
        )
        return series if named == series.labels else Series(series.service, named)


class Objectives:
    """Raises TailwatchError if the objectives contradict each other or the other settings."""

    def __init__(self, settings: Settings) -> None:
        listed = {objective.place(index): objective for index, objective in enumerate(settings.objectives)}
        if settings.threshold is not None:
            # The threshold is already parsed, and validating it again would ask for its unit.
            listed["threshold"] = Objective.model_construct(threshold=settings.threshold)
        self.rules = tuple(_rule(objective, settings, place) for place, objective in listed.items())
        for (place, rule), (other_place, other) in combinations(zip(listed, self.rules, strict=True), 2):
            if rule.name == other.name and rule.may_share_service(other):
                raise TailwatchError(
                    f"bad setting: {place} and {other_place} share the name {rule.name!r} and can cover "
                    "the same service; give each its own `name` or `service`"
                )
        if len({rule.threshold_ms for rule in self.rules}) > MAX_CUTS:
            raise TailwatchError(f"bad setting: objectives: use at most {MAX_CUTS} different thresholds")
        self.schedule = MaintenanceSchedule(settings.maintenance, settings.window.ms)
        self.cuts = lru_cache(maxsize=1 << 14)(self._cuts)

    def _cuts(self, series: Series) -> Cuts:
        covering = (rule for rule in self.rules if not rule.is_availability and rule.covers(series))
        return _shared_cuts(tuple(rule.threshold_ms for rule in covering))

    def sampled_above(self, series: Series) -> Cuts:
        """The latencies above which its requests are bad to some objective, and so worth sampling."""
        if series.failed:
            return (FAILED_CUT,) if any(rule.counts(series) for rule in self.rules) else ()
        watched = any(rule.is_availability and rule.covers(series) for rule in self.rules)
        return self.cuts(series) or ((BASELINE_CUT,) if watched else ())


# Series with equal cuts get one tuple, which makes comparing them quick.
_shared_cuts = lru_cache(maxsize=4096)(as_cuts)


def _hash(*values: object) -> str:
    return blake2b(orjson.dumps(values, option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()


def _kinds(objective: Objective) -> tuple[Kind, ...]:
    raised: dict[Kind, object] = {
        "availability" if objective.availability else "quantile": objective.burn_rates != "only",
        "fast_burn": objective.burn_rates in (True, "only"),
        **dict.fromkeys(TICKETS, objective.burn_rates),
        "no_data": objective.no_data_after,
    }
    return tuple(kind for kind in raised if raised[kind])


def _rule(objective: Objective, settings: Settings, place: str) -> Rule:
    by = settings.group_by if objective.by is None else objective.by
    lookback, silence = objective.lookback or settings.lookback, objective.no_data_after
    renamed = {} if "service" in settings.group_by else {"service": THE_SERVICE}
    exceptions = tuple({renamed.get(name, name): test[name] for name in test} for test in objective.except_)
    excepted = [name for test in exceptions for name in test if name != THE_SERVICE]
    faults = [
        f"{place}.{key}: the label {name!r} is not in group_by; add it there"
        for key, names in (("match", objective.match), ("except", excepted), ("by", by))
        for name in names
        if name not in settings.group_by
    ]
    faults += [
        f"{place}.labels: {name!r} is already a label of the series; choose another name"
        for name in objective.labels
        if name in by
    ]
    if lookback > Duration(DAY_MS):
        key = f"{place}.lookback" if objective.lookback else "lookback"
        faults.append(f"{key}: {lookback} is more than 1d; use burn_rates for longer spans")
    if silence and silence < settings.window:
        faults.append(f"{place}.no_data_after: {silence} is shorter than the window ({settings.window})")
    if faults:
        raise TailwatchError(f"bad setting: {'; '.join(faults)}")
    named_by = settings.input.model_dump(mode="json", include=_NAMING, exclude_defaults=True)
    return Rule(
        name=objective.name
        or ("availability" if objective.availability else percentile_name(objective.quantile)),
        services=objective.service,
        match=objective.match,
        by=tuple(sorted(set(by) - {ERROR})),
        quantile=objective.availability or objective.quantile,
        threshold_ms=NO_THRESHOLD if objective.threshold is None else objective.threshold,
        lookback_ms=lookback.ms,
        min_samples=objective.min_samples or settings.min_samples,
        chance=objective.chance or settings.chance,
        for_ms=objective.for_.ms,
        keep_firing_for_ms=objective.keep_firing_for.ms,
        no_data_after_ms=silence.ms if silence else None,
        kinds=_kinds(objective),
        severity=objective.severity,
        labels=objective.labels,
        runbook=objective.runbook,
        description=objective.description,
        exceptions=exceptions,
        ignores_errors=objective.errors == "ignored",
        naming_hash=_hash(settings.group_by, named_by),
        period=Period(30, objective.time_zone, settings.rollup.ms).lasting(objective.period),
    )
