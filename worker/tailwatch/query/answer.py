"""A question's answer, as the JSON that the command and the API both give."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from tailwatch.config.settings import Settings
from tailwatch.digest import Digests, TDigest
from tailwatch.model.record_forms import digest_json
from tailwatch.model.series import OVERFLOW
from tailwatch.model.times import format_time
from tailwatch.query.archive import Archive
from tailwatch.query.merging import Merger, merge_by
from tailwatch.query.question import Question
from tailwatch.query.selection import Selection, select

MAX_POINTS = 360
_LEAST_ROLLUP_POINTS = 24
# Nearly even ratios that lie on the default grid, where counts are exact.
_BIN_TOPS_MS = np.outer(2.0 ** np.arange(-7, 27), (1, 1.25, 1.625)).ravel()


def answer(archive: Archive, question: Question, deadline: float = math.inf) -> dict[str, Any]:
    """Raises TooLarge, StillReading after the deadline, and TailwatchError if Kafka cannot be read."""
    return _merged(question, select(archive, question, deadline), Merger())[0]


def chart(
    archive: Archive, question: Question, settings: Settings, deadline: float = math.inf
) -> dict[str, Any]:
    """The answer for the range widened to whole steps, with a point for each step and a histogram."""
    length = question.to_ms - question.from_ms
    in_windows = not archive.topics.rollups or length < _LEAST_ROLLUP_POINTS * settings.rollup.ms
    unit = settings.window.ms if in_windows else settings.rollup.ms
    step = unit * math.ceil(length / unit / MAX_POINTS)
    question = replace(
        question, from_ms=question.from_ms // step * step, to_ms=-(-question.to_ms // step) * step
    )
    merger = Merger(step)
    document, points, total = _merged(question, select(archive, question, deadline, in_windows), merger)
    estimates = points.quantiles(question.quantiles).tolist() if len(points) else []
    return document | {
        "step_ms": step,
        "points": [
            {
                "start": format_time(start),
                "end": format_time(end),
                "count": count,
                "quantiles": dict(zip(map(str, question.quantiles), values, strict=True)),
            }
            for (start, end), count, values in zip(
                sorted(merger.spans.values()), points.count.tolist(), estimates, strict=True
            )
        ],
        "histogram": _histogram(total) if len(total) else [],
    }


def _merged(
    question: Question, selection: Selection, merger: Merger
) -> tuple[dict[str, Any], Digests, Digests]:
    used: Counter[str] = Counter(rollups=0, windows=0)
    label_names: set[str] = set()
    for tier, records in (("rollups", selection.rollups), ("windows", selection.windows)):
        for record in records:
            label_names.update(record.labels)
            if all(record.labels.get(name, "") == value for name, value in question.labels.items()):
                used[tier] += 1
                merger.add(record)
    steps = merger.finish()
    total = merge_by(steps, [0] * len(steps))
    start = min((start for start, _ in merger.spans.values()), default=question.from_ms)
    end = max((end for _, end in merger.spans.values()), default=question.to_ms)

    notes = [*selection.notes, *_label_notes(question, label_names)]
    if start < question.from_ms or question.to_ms < end:
        notes.append("a window or roll-up that an end of the range cuts through is counted whole")
    if merger.damaged:
        notes.append(f"{merger.damaged} records with a damaged digest are not counted")
    record_fields = {"service": question.service, "labels": question.labels, "start": start, "end": end}
    asked = {"from": format_time(question.from_ms), "to": format_time(question.to_ms)}
    figures = _figures(total.digest(0) if len(total) else TDigest(), question)
    document = digest_json("query", {**record_fields, "late": False, **figures, **asked})
    return document | {"records": dict(used), "notes": notes}, steps, total


def _label_notes(question: Question, present: set[str]) -> list[str]:
    notes = [
        f"no record in the range has the label {name!r}; only labels in group_by are kept"
        for name, value in question.labels.items()
        if value and name not in present
    ]
    if question.labels and OVERFLOW in present - set(question.labels):
        notes.append("some requests went over max_series and lost their labels, so a slice may miss them")
    return notes


def _figures(total: TDigest, question: Question) -> dict[str, Any]:
    quantiles = question.quantiles if total.count else ()
    thresholds = (question.thresholds_ms or total.cuts) if total.count else ()
    return {
        "count": total.count,
        "sum_ms": total.sum,
        "min_ms": total.min if total.count else None,
        "max_ms": total.max if total.count else None,
        "quantiles": {str(q): total.quantile(q) for q in quantiles},
        "quantile_bounds": {str(q): list(total.quantile_bounds(q)) for q in quantiles},
        "over": [_over(total, threshold) for threshold in thresholds],
        "guaranteed": total.guaranteed,
    }


def _over(total: TDigest, threshold_ms: float) -> dict[str, Any]:
    at_least, at_most = total.count_above(threshold_ms)
    count = min(max(round((1 - total.cdf(threshold_ms)) * total.count), at_least), at_most)
    return {
        "threshold_ms": threshold_ms,
        "count": count,
        "count_bounds": [at_least, at_most],
        "share": count / total.count,
        "share_bounds": [at_least / total.count, at_most / total.count],
    }


def _histogram(total: Digests) -> list[dict[str, Any]]:
    """From the first bin with requests to the last. The outermost also hold whatever lies beyond them."""
    above, _ = total.take([0] * len(_BIN_TOPS_MS)).count_above(_BIN_TOPS_MS)
    counts = -np.diff([total.count[0], *above[:-1], 0])
    first, last = counts.nonzero()[0][[0, -1]]
    bins = list(zip(_BIN_TOPS_MS.tolist(), counts.tolist(), strict=True))
    return [{"up_to_ms": top, "count": count} for top, count in bins[first : last + 1]]
