"""Drive the engine from batches of events in any order, with the data as its clock."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tailwatch.config.settings import Settings
from tailwatch.core.engine import Engine, Output
from tailwatch.core.windows.fold import Folder
from tailwatch.core.windows.partial import Partial, Progress, Report
from tailwatch.model.columns import Events

ORIGIN = "replay"
_SOURCE = "files"
# A backtest can afford a closer look at slow requests than ingest can.
_EVIDENCE_BUDGET = 2000


def replay_events(settings: Settings, batches: Iterable[Events]) -> Iterator[Output]:
    """Reads everything, then closes one window at a time. Memory follows the windows, not the rows."""
    engine, folder = Engine(settings, ORIGIN, 0, {}), Folder(settings, evidence_budget=_EVIDENCE_BUDGET)
    starts_ms: set[int] = set()
    overflow: Counter[str] = Counter()
    for offset, batch in enumerate(batches):
        pieces = list(folder.fold_events([batch]))
        starts_ms.update(piece.start_ms for piece in pieces)
        engine.apply(Partial(pieces), offset)
        overflow += engine.take_output().overflow_events
    yield Output(overflow_events=overflow)

    def complete_until(time_ms: int) -> Output:
        progress_ms = time_ms + settings.grace.ms
        report = Report(_SOURCE, 0, progress_ms, idle=False, keeping_up=False)
        engine.apply(Partial(progress=Progress(progress_ms, {_SOURCE: 1}, [report])), 0)
        return engine.take_output()

    for start_ms in sorted(starts_ms):
        if start_ms - settings.window.ms not in starts_ms:
            yield complete_until(start_ms)  # a gap in the data may raise a no-data alert
        yield complete_until(start_ms + settings.window.ms)
    if starts_ms:
        # The end of the files is not silence, so only the last roll-up is taken from this step.
        yield Output(closed=complete_until(max(starts_ms) + settings.rollup.ms).closed)
