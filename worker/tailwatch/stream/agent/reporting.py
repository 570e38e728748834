"""Turn a partition's commits into metrics and log lines."""

import logging
import time

from tailwatch.engine import Engine, Output
from tailwatch.metrics import PERCENTILES, PartitionView
from tailwatch.series import Series
from tailwatch.slo.judge import Verdict
from tailwatch.stream.job import Job

log = logging.getLogger(__name__)

_SHOWN_FOR_S = 300.0
_WARN_EVERY_S = 300.0


class Reporter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.view = PartitionView()
        self.verdicts: list[Verdict] = []
        self._percentiles_ms: dict[Series, list[float]] = {}
        self._seen_at_s: dict[Series, float] = {}
        self._warned_at_s = -_WARN_EVERY_S

    def note_commit(self, output: Output, engine: Engine, state_bytes: int) -> None:
        metrics = self._job.metrics
        metrics.late.inc(output.late_events)
        metrics.repeats.inc(output.repeated_uploads)
        metrics.overflow.inc(output.overflow_events.total())
        metrics.output.labels("alert").inc(len(output.alerts))
        for closed in output.closed:
            metrics.output.labels(closed.kind).inc(len(closed.block))
        for alert in output.alerts:
            log.info("Alert %s: %s of %r", alert["state"], alert["objective"], alert["service"])
        self._warn_of_overflow(output)
        self._note_percentiles(output)
        self.view = PartitionView(
            complete_until_ms=engine.clock.complete_until_ms,
            open_series=len(engine.admission),
            state_bytes=state_bytes,
            percentiles_ms=self._percentiles_ms,
            verdicts=self.verdicts,
        )

    def _note_percentiles(self, output: Output) -> None:
        now_s = time.monotonic()
        # Copied, as a scrape may be reading the last one.
        percentiles_ms = dict(self._percentiles_ms)
        windows = [closed.block for closed in output.closed if closed.kind == "window" and not closed.late]
        for block in windows[-1:]:
            values_ms = block.digests.quantiles(list(PERCENTILES.values())).tolist()
            percentiles_ms.update(zip(block.series, values_ms, strict=True))
            self._seen_at_s.update(dict.fromkeys(block.series, now_s))
        oldest_s = now_s - max(_SHOWN_FOR_S, 2 * self._job.settings.window.seconds)
        for series in [series for series, seen_at_s in self._seen_at_s.items() if seen_at_s < oldest_s]:
            del self._seen_at_s[series], percentiles_ms[series]
        self._percentiles_ms = percentiles_ms

    def _warn_of_overflow(self, output: Output) -> None:
        if output.overflow_events and time.monotonic() - self._warned_at_s >= _WARN_EVERY_S:
            self._warned_at_s = time.monotonic()
            log.warning(
                "Over max_series (%d): new series, most of service %r, are folded into an overflow series; "
                "take the runaway label out of group_by, or raise max_series",
                self._job.settings.max_series,
                output.overflow_events.most_common(1)[0][0],
            )
