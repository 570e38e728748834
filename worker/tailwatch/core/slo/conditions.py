"""The alert rules themselves: from counts to whether each series is in breach, healthy, or neither."""

from typing import NamedTuple

import numpy as np

from tailwatch.core.chance import beyond_luck
from tailwatch.core.slo.budget import Budget, Burn
from tailwatch.core.slo.objectives import Rule
from tailwatch.core.slo.recent import Counts, Spans
from tailwatch.digest import rank
from tailwatch.digest.arrays import Bools, Ints


class Condition(NamedTuple):
    """A series that is neither keeps its state, so a service on the line does not flap."""

    breach: Bools
    healthy: Bools
    counts: Counts  # of the span that shows the breach


def above_threshold(rule: Rule, slow: Ints, total: Ints) -> Bools:
    """Whether the nearest-rank quantile is one of the slow requests."""
    return (slow > 0) & (slow > total - rank(rule.quantile, total))


def quantile_condition(rule: Rule, spans: Spans, judged: Bools, has_full_day: bool) -> Condition:
    short, long = spans.short, spans.long
    in_short = _convincing(rule, short, judged & above_threshold(rule, short.slow, short.total))
    in_long = _convincing(rule, long, judged & ~in_short & above_threshold(rule, long.slow, long.total))
    healthy = ~above_threshold(rule, short.slow + short.doubtful, short.total)
    healthy &= ~above_threshold(rule, long.slow + long.doubtful, long.total)
    if not has_full_day:
        # Counts begin afresh when a threshold changes, and the first few prove nothing.
        healthy &= long.total >= rule.min_samples
    return Condition(in_short | in_long, healthy, _where(in_short, short, long))


def burn_condition(rule: Rule, budget: Budget, burns: tuple[Burn, ...], judged: Bools) -> Condition:
    breach, healthy = np.zeros_like(judged), np.ones_like(judged)
    shown = budget.counts(burns[0].long_ms)
    for burn in burns:
        long, short = budget.counts(burn.long_ms), budget.counts(burn.short_ms)
        burning = judged & ~breach
        for span in (long, short):
            burning &= budget.burn_rate(span.slow, span.total) > burn.factor
        burning = _convincing(rule, long, burning)
        breach |= burning
        shown = _where(burning, long, shown)
        calm_long, calm_short = (
            budget.burn_rate(span.slow + span.doubtful, span.total) <= burn.factor for span in (long, short)
        )
        # A short span that is too thin to expect a few slow requests in says nothing by having none.
        telling = short.total >= max(rule.min_samples, 3 / (burn.factor * budget.allowed_share))
        healthy &= calm_long | (calm_short & telling)
    return Condition(breach, healthy, shown)


def _convincing(rule: Rule, counts: Counts, above: Bools) -> Bools:
    """Narrow `above` to the series with enough samples, and more slow ones than luck would give."""
    above = above & (counts.total >= rule.min_samples)
    pairs = zip(counts.slow[above].tolist(), counts.total[above].tolist(), strict=True)
    above[above.copy()] = [beyond_luck(slow, total, 1 - rule.quantile, rule.chance) for slow, total in pairs]
    return above


def _where(chosen: Bools, counts: Counts, otherwise: Counts) -> Counts:
    return Counts(*(np.where(chosen, *columns) for columns in zip(counts, otherwise, strict=True)))
