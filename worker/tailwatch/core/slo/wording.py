"""An alert in words, for terminals and for pages."""

from tailwatch.config.objectives import percentile_name
from tailwatch.model.alerts import AlertRecord, Reason
from tailwatch.model.series import series_name
from tailwatch.model.times import format_time

_REASONS: dict[Reason, str] = {
    "recovered": "recovered",
    "data_returned": "data is arriving again",
    "gone": "given up for lack of data, and not known to be healthy",
    "removed": "the objective was removed or no longer covers this, so it is not known to be healthy",
}


def subject(record: AlertRecord) -> str:
    return series_name(record["service"], record["labels"])


def summary(record: AlertRecord) -> str:
    """What happened, in one line."""
    percentile, threshold = percentile_name(record["quantile"]), _latency(record["threshold_ms"])
    if reason := record["reason"]:
        return f"{_REASONS.get(reason, reason)}, after {_duration(record['at'] - record['since'])}"
    if record["kind"] == "no_data":
        return f"no data since {format_time(record['since'])}"
    if record["kind"] != "quantile":
        rate = f"{record['burn_rate']:,.1f}"
        return f"spending the error budget of {percentile} <= {threshold} at {rate} times the rate that lasts"
    if record["value_ms"] is None:
        return f"{percentile} is above {threshold}"
    return f"{percentile} is {_latency(record['value_ms'])}, above {threshold}"


def details(record: AlertRecord) -> dict[str, list[str]]:
    """Why, and where to look, as lines under headings."""
    lines: dict[str, list[str]] = {}
    if total := record["count"]:
        slow, most = record["slow_count"], record["slow_count_max"]
        counted = f"{slow:,}" if slow == most else f"{slow:,} to {most:,}"
        lines["counts"] = [
            f"{counted} of {total:,} requests in {_duration(record['at'] - record['span_start'])} were "
            f"slow ({_percent(slow / total)}; the objective allows {_percent(1 - record['quantile'])})"
        ]
    if record["state"] != "firing":
        return lines
    if (low := record["value_low_ms"]) is not None:
        high = record["value_high_ms"]
        extent = f"at least {_latency(low)}" if high is None else f"from {_latency(low)} to {_latency(high)}"
        known = f"exactly {_latency(low)}" if low == high else extent
        lines["bounds"] = [f"the true {percentile_name(record['quantile'])} is {known}"]
    if total and (left := record["budget_remaining"]) is not None:
        lines["budget"] = [f"{_percent(left)} left" if left >= 0 else f"spent {1 - left:,.1f} times over"]
    if evidence := record["evidence"]:
        lines["suspects"] = [
            f"{one['label']}={one['value']}: "
            f"{one['slow_share']:.0%} of slow, {_percent(one['all_share'], 2)} of all"
            for one in evidence["suspects"]
        ]
        for heading, traces in (("slowest", evidence["slowest"]), ("sampled", evidence["sampled"])):
            lines[heading] = [f"trace {one['trace_id']} took {_latency(one['latency_ms'])}" for one in traces]
    return {heading: own for heading, own in lines.items() if own}


def _latency(ms: float) -> str:
    return f"{ms:,.1f} ms".replace(".0 ", " ") if ms >= 100 else f"{ms:.4g} ms"


def _percent(share: float, digits: int = 3) -> str:
    return f"{share:.0%}" if share >= 0.99 else f"{share * 100:.{digits}g}%"


def _duration(ms: int) -> str:
    """Its two largest units."""
    minutes, seconds = divmod(max(ms, 0) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    terms = zip((*divmod(hours, 24), minutes, seconds), "dhms", strict=True)
    return "".join([f"{number}{unit}" for number, unit in terms if number][:2]) or "0s"
