"""Turn a partition's commits into metrics and log lines."""

import logging

import numpy as np
from cachetools import TTLCache

from tailwatch.config.settings import Settings
from tailwatch.core.alerts.standings import Verdict
from tailwatch.core.catalog import numbered
from tailwatch.core.engine import Engine, EngineOutput
from tailwatch.kafka.job import Job
from tailwatch.metrics.catalogue import PERCENTILES, PartitionView
from tailwatch.metrics.request_counters import RequestCounters
from tailwatch.model.series import Series, is_failed
from tailwatch.runtime.throttle import Throttle

log = logging.getLogger(__name__)

_SHOWN_FOR_S = 300.0
_WARN_EVERY_S = 300.0


class Reporter:
    """Gauges show only the busiest series and the worst verdicts. Counters count every request."""

    def __init__(self, job: Job, partition: int) -> None:
        self._job, self._most_shown = job, job.settings.max_metric_series
        if partition not in job.metrics.requests:
            job.metrics.requests[partition] = RequestCounters(job.settings, partition)
        self._requests = job.metrics.requests[partition]
        self.reload(job.settings)
        self.view = PartitionView()
        self.verdicts: list[Verdict] = []
        shown_for_s = max(_SHOWN_FOR_S, 2 * job.settings.window.seconds)
        self._percentiles_ms: TTLCache[Series, list[float]] = TTLCache(self._most_shown, shown_for_s)
        self._warnings = Throttle(_WARN_EVERY_S)

    def reload(self, settings: Settings) -> None:
        """Count by these settings' objectives from now on."""
        self._requests.configure(settings)
        self._job.metrics.show(settings)

    def note_commit(self, output: EngineOutput, engine: Engine, state_bytes: int) -> None:
        metrics = self._job.metrics
        metrics.late.inc(output.late_events)
        metrics.repeats.inc(output.repeated_uploads)
        metrics.overflow.inc(output.overflow_events.total())
        metrics.output.labels("alert").inc(len(output.alerts))
        for closed in output.closed:
            metrics.output.labels(closed.kind).inc(len(closed.block))
            if closed.kind == "window":
                self._requests.add(closed)
        for alert in output.alerts:
            which = f"{alert['kind']}, {alert['labels']}" if alert["labels"] else alert["kind"]
            change = "updated" if alert["update"] else alert["state"]
            log.info("Alert %s: %s of %r (%s)", change, alert["objective"], alert["service"], which)
        self._warn_of_overflow(output)
        self._note_percentiles(output)
        with self._percentiles_ms.timer:  # holds its clock still, so that nothing expires midway
            percentiles_ms = dict(self._percentiles_ms)
        self.view = PartitionView(
            complete_until_ms=engine.clock.tick.event_ms,
            open_series=len(engine.admission.catalog),
            state_bytes=state_bytes,
            percentiles_ms=percentiles_ms,
            verdicts=self.verdicts,
        )

    def _note_percentiles(self, output: EngineOutput) -> None:
        windows = [closed.block for closed in output.closed if closed.kind == "window" and not closed.late]
        for block in windows[-1:] if self._most_shown else ():
            answered = np.flatnonzero(~numbered(block.series).facts(is_failed, bool))
            if not len(answered):
                continue
            busiest = block.take(answered[block.digests.count[answered].argsort()[-self._most_shown :]])
            values_ms = busiest.digests.quantiles(list(PERCENTILES.values())).tolist()
            self._percentiles_ms.update(zip(busiest.series, values_ms, strict=True))

    def _warn_of_overflow(self, output: EngineOutput) -> None:
        if output.overflow_events and self._warnings.allows():
            log.warning(
                "Too many series or services for max_series (%d): new ones are folded into overflow series, "
                "most into that of %r; take a runaway label out of group_by, or raise max_series",
                self._job.settings.max_series,
                output.overflow_events.most_common(1)[0][0],
            )
