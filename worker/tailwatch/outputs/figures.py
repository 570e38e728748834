"""An objective's figures for people to read, from the JSON of an answer or a report."""

from collections.abc import Mapping
from decimal import ROUND_FLOOR, Decimal
from typing import Any

Fields = Mapping[str, Any]


def format_share(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.9995 else f"{share * 100:.3g}%"


def format_goal(fields: Fields) -> str:
    threshold_ms = fields["threshold_ms"]
    good = "succeed" if threshold_ms is None else f"within {threshold_ms:,.10g} ms"
    return f"{(Decimal(repr(fields['target'])) * 100).normalize():f}% {good}"


def format_bad_count(fields: Fields) -> str:
    return _one_or_between(*(f"{count:,}" for count in fields["bad_count_bounds"]))


def format_attainment(fields: Fields) -> str:
    """Rounded down, so that a miss never reads as the target."""
    if not (total := fields["count"]):
        return "-"
    digit = Decimal("0.001" if fields.get("target", 0) <= 0.9999 else "0.000001")
    most, least = (Decimal(100 * (total - bad)) / total for bad in fields["bad_count_bounds"])
    return _one_or_between(*(f"{share.quantize(digit, ROUND_FLOOR)}%" for share in (least, most)))


def format_spent(fields: Fields) -> str:
    """Of the error budget; above 100% it is overspent."""
    if fields["budget_remaining"] is None:
        return "-"
    return _one_or_between(*(f"{1 - left:,.1%}" for left in reversed(fields["budget_remaining_bounds"])))


def _one_or_between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
