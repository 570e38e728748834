"""One repair, beside live workers.

It finds a moment at which the output holds just the stretch's events up to some input offsets, counts the
input up to there, and replaces the records that were written by then. Later events come out as supplements,
as always. So each counts once, and a repair that is killed is finished by running it again.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter, methodcaller
from tempfile import TemporaryFile

import numpy as np

from tailwatch.core.objectives.periods import DAY_MS
from tailwatch.core.replay import Replay
from tailwatch.core.windows.block import Block
from tailwatch.core.windows.digest_records import digest_records
from tailwatch.core.windows.ordering import in_time_order
from tailwatch.core.windows.tier import ClosedInterval
from tailwatch.core.windows.window_run import WindowRun
from tailwatch.digest import Digests
from tailwatch.history.archive import Archive, Ends, output_ends
from tailwatch.history.covering import select
from tailwatch.history.merging import Merger
from tailwatch.history.repairs import Repair
from tailwatch.history.stored_digests import in_chunks
from tailwatch.ingest.redrive_ledger import open_job_with_ledger
from tailwatch.kafka.heartbeats import heartbeat_reader, left_out_settings
from tailwatch.kafka.input_positions import read_positions, require_fitting_state
from tailwatch.kafka.job import Job
from tailwatch.kafka.journal import read_entries
from tailwatch.kafka.transactions import OutgoingRecord, Transactions
from tailwatch.model.records import Document
from tailwatch.model.series import Series
from tailwatch.model.times import format_time
from tailwatch.repair.in_flight import InFlight, NotSettled
from tailwatch.repair.recount import Recount
from tailwatch.repair.replacing import Replacement
from tailwatch.repair.stretch import Refused, Stretch
from tailwatch.runtime.wall_clock import now_ms

PATIENCE_S = 120.0
# Without these, right records would be replaced by ones that lack labels, failures or cuts.
_COUNTING = frozenset({"input", "group_by", "objectives", "threshold"})
_TRANSACTION_TIMEOUT_MS = 20_000  # a repair that is killed holds up consumers for this long


@dataclass
class Figures:
    """By service: all requests, and the latencies of those that did not fail."""

    counts: Counter[str] = field(default_factory=Counter)
    _rows: dict[str, int] = field(default_factory=dict)
    _merger: Merger = field(default_factory=Merger)

    def add(self, series: Sequence[Series], digests: Digests) -> None:
        for own, count in zip(series, digests.count.tolist(), strict=True):
            self.counts[own.service] += count
        if timed := [row for row, own in enumerate(series) if not own.failed]:
            keys = [self._rows.setdefault(series[row].service, len(self._rows)) for row in timed]
            self._merger.add(digests.take(timed), keys)

    @property
    def total(self) -> int:
        return self.counts.total()

    def p999_ms(self) -> dict[str, float]:
        values = self._merger.merged().quantiles([0.999])[:, 0].tolist() if self._rows else []
        return dict(zip(self._rows, values, strict=True))


class RepairRun:
    """Blocks, and raises TailwatchError or KafkaException. `say` hears what it is doing."""

    def __init__(
        self,
        archive: Archive,
        stretch: Stretch,
        withdraw: bool = False,
        patience_s: float = PATIENCE_S,
        say: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._archive, self._log, self._settings = archive, archive.log, (settings := archive.settings)
        self._stretch, self._whole = stretch.widened(settings.window.ms), stretch.in_whole_records(settings)
        self._withdraw, self._patience_s, self._say = withdraw, patience_s, say
        self._before, self._after = Figures(), Figures()
        self._ends: Ends = {}
        self._transactions = Transactions(settings, settings.group_id("redrive"), _TRANSACTION_TIMEOUT_MS)
        self._note = Repair(
            self._stretch.from_ms, self._stretch.to_ms, list(stretch.services), withdraw, now_ms(), 0, None
        )

    def run(self, dry_run: bool = False) -> Document:
        settings, topics, log = self._settings, self._settings.topics, self._log
        require_fitting_state(log, settings, {topics.partials: len(log.partitions(topics.partials))})
        if self._whole.to_ms > now_ms():
            closed = format_time(replace(self._whole, from_ms=now_ms()).in_whole_records(settings).from_ms)
            raise NotSettled(
                f"the records after {closed} are still open: repair up to then now, and the rest later"
            )
        lacking = _COUNTING.intersection(left_out_settings(settings, heartbeat_reader(log, settings).read()))
        if lacking and not self._withdraw:
            raise Refused(f"the job runs with {', '.join(sorted(lacking))} set: give the flags of `run`")
        job = None if dry_run else self._shut_out_other_runs()
        earlier = {note.name: note for note in read_entries(log, settings, Repair)}.get(self._note.name)
        unfinished = earlier if earlier and earlier.count_after is None else None
        recount = Recount(self._archive, self._stretch)
        with TemporaryFile() as windows, TemporaryFile() as rollups:
            # Roll-ups last, as the agent counts its budgets again when it meets them.
            tiers = {"window": Replacement(topics.digests, self._stretch, windows)}
            tiers |= {"rollup": Replacement(topics.rollups, self._whole, rollups)} if topics.rollups else {}
            for interval in self._closed(chain(self._settled(recount), self._stored(unfinished))):
                tiers[interval.kind].add(digest_records(interval, f"{settings.prefix} {self._note.began_ms}"))
                if interval.kind == "window" and self._stretch.holds(interval.start_ms):
                    self._after.add(interval.block.series, interval.block.digests)
            self._check(recount)
            if job:
                note = replace(
                    self._note, count_before=unfinished.count_before if unfinished else self._before.total
                )
                self._commit([note.record(settings), *recount.redriven.take_entries()])
                for kind, tier in tiers.items():
                    for records in tier.commits(self._archive, job, self._ends):
                        self._commit(records)
                        self._say(f"Writing {kind}s")
                self._commit([replace(note, count_after=self._after.total).record(settings)])
        return self._result(recount) | {"dry_run": dry_run}

    def _shut_out_other_runs(self) -> Job:
        """It takes the transactional id of `redrive`, so that no two runs of either go on at once."""
        job = open_job_with_ledger(self._settings)
        self._transactions.fence()
        return job

    def _settled(self, recount: Recount) -> Iterator[WindowRun]:
        """Reads the input until the output, up to `_ends`, holds the same events. Late data adds a round."""
        is_checked, deadline = False, None
        with InFlight(self._settings, self._log) as in_flight:
            while True:
                positions = {
                    source: at.offset for source, at in read_positions(self._log, self._settings).items()
                }
                for run in () if self._withdraw else recount.read_up_to(positions):
                    is_checked = False
                    self._say(f"Reading the input, at {format_time(run.starts_ms.item(-1))}")
                    yield run
                if is_checked:
                    return
                deadline = deadline or time.monotonic() + self._patience_s
                is_checked = in_flight.is_settled(self._whole)
                self._ends = output_ends(self._log, self._settings)
                if not is_checked:
                    if time.monotonic() > deadline:
                        raise NotSettled(
                            f"the workers have yet to write some events {self._whole}: they must be running, "
                            "and late data for that time must have stopped; nothing was changed"
                        )
                    self._say("Waiting for the workers to write the stretch")
                    time.sleep(0.5)

    def _stored(self, unfinished: Repair | None) -> Iterator[WindowRun]:
        """Notes what the stretch holds now, and gives the windows that share its first and last roll-up."""
        archive, services, inside, whole = self._archive, self._stretch.services, self._stretch, self._whole
        sides = [
            side
            for side in ((whole.from_ms, inside.from_ms), (inside.to_ms, whole.to_ms))
            if side[0] < side[1]
        ]
        # After a run that was killed, windows and roll-ups differ without any having expired.
        is_resumed = unfinished and now_ms() - unfinished.began_ms < DAY_MS

        def read() -> None:
            if not is_resumed and any(select(archive, services, *side).expired for side in sides):
                raise Refused(
                    f"the windows of that time are past retention, so repair whole roll-ups: {whole}"
                )
            self._before, parts = Figures(), select(archive, services, inside.from_ms, inside.to_ms).parts
            for records, digests, _ in in_chunks(record for part in parts for record in part.merged(())):
                self._before.add([record.series for record in records], digests)

        archive.read(read, ends=self._ends)
        for side in sides:
            for batch in archive.scan(
                archive.topics.digests, services, side[0], methodcaller("within", *side), self._ends
            ):
                for records, digests, _ in in_chunks(sorted(batch, key=attrgetter("start"))):
                    block = Block(
                        [record.series for record in records], digests, np.zeros(len(records), np.int64)
                    )
                    yield WindowRun(np.array([record.start for record in records]), block, {})

    def _closed(self, runs: Iterable[WindowRun]) -> Iterator[ClosedInterval]:
        """As one partition with room for the series of all. Its alerts go nowhere."""
        settings = self._settings
        room = settings.max_series * len(self._log.partitions(settings.topics.partials))
        replay = Replay(settings.model_copy(update={"max_series": room}))
        with TemporaryFile() as spool:
            outputs = replay.outputs(in_time_order(runs, settings, spool))
            yield from (output for output in outputs if isinstance(output, ClosedInterval))

    def _check(self, recount: Recount) -> None:
        before, after = self._before.total, self._after.total
        found = f"{after:,} requests were found {self._stretch}, where {before:,} are counted"
        if self._withdraw:
            return
        if recount.may_lack_some and after != before:
            raise Refused(f"the input no longer holds the whole stretch: {found}; --withdraw takes it out")
        if before and not after and self._settings.topics.rollups:
            raise Refused(f"{found}: give the flags of `run`, or --withdraw to take the stretch out")

    def _commit(self, records: list[OutgoingRecord]) -> None:
        self._transactions.transact(lambda: self._transactions.write(records))

    def _result(self, recount: Recount) -> Document:
        sides = {"before": self._before, "after": self._after}
        p999_ms = {side: figures.p999_ms() for side, figures in sides.items()}
        services = [
            {"service": name}
            | {
                side: {"count": sides[side].counts[name], "p99.9_ms": p999_ms[side].get(name)}
                for side in sides
            }
            for name in sorted(self._before.counts | self._after.counts)
        ]
        times = {"from": format_time(self._stretch.from_ms), "to": format_time(self._stretch.to_ms)}
        return {
            "type": "repair",
            **times,
            "withdrawn": self._withdraw,
            "services": services,
            "rejected": recount.rejected,
        }
