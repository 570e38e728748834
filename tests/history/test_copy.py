"""Answers from the copy, set beside the records of the topics, whatever happens to either."""

import csv
import io
import os
import resource
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tailwatch.config.settings import Settings
from tailwatch.digest import rank
from tailwatch.history import archive as archive_module
from tailwatch.history import parquet_rows, topic_copy
from tailwatch.history.archive import Archive, StillReading, output_ends
from tailwatch.history.folder import CopyFolder, TooLarge
from tailwatch.history.stored_counts import counts_between
from tailwatch.kafka import log as log_module
from tailwatch.kafka.log import TopicLog
from tailwatch.kafka.topics import ensure_topics
from tailwatch.model.errors import TailwatchError
from tailwatch.query.answer import answer
from tailwatch.query.charting import chart
from tailwatch.query.question import Question
from tests.query.commands import invoke
from tests.query.published import HOUR, MINUTE, T0, Published, digest_record, minutes
from tests.support.programs import wait_for

DAYS = 3
SERIES = [(service, route) for service in ("shop", "cart", "mail") for route in ("/a", "/b")]


class Month(Published):
    """Roll-ups only. `latest` has each id's last record and values, as a consumer of the topic would."""

    def __init__(self, bootstrap, prefix):
        super().__init__(bootstrap, prefix, threshold="500ms", group_by=["route"])
        self.latest, self.rng = {}, np.random.default_rng(24)
        self.put(*(self.made(*series, hour) for hour in range(24 * DAYS) for series in SERIES))

    def made(self, service, route, hour, **more):
        values, start = self.rng.lognormal(5, 1, 40), T0 + hour * HOUR
        return digest_record(service, start, start + HOUR, values, {"route": route}) | more, values

    def put(self, *pairs):
        self.write(self.topics.rollups, *(record for record, _ in pairs))
        self.latest |= {record["id"]: (record, values) for record, values in pairs}

    def any_record(self):
        return self.latest[self.rng.choice(list(self.latest))][0]

    def check(self, archive, services="*", first=0, last=24 * DAYS, route=None):
        labels = [f"route={route}"] if route else []
        document = answer(archive, minutes(services, 60 * first, 60 * last, labels=labels, by=["service"]))
        chosen = [
            values
            for record, values in self.latest.values()
            if services in ("*", record["service"]) and route in (None, record["labels"]["route"])
            if first <= (record["start"] - T0) // HOUR < last
        ]
        values = np.sort(np.concatenate([[], *chosen]))
        assert document["count"] == sum(row["count"] for row in document["rows"]) == len(values)
        for counted in (document, *document["objectives"]):
            assert counted["bad_count_bounds"] == [(values > 500).sum()] * 2
        for q, (low, high) in document["quantile_bounds"].items():
            assert low <= values[rank(float(q), len(values)) - 1] <= high
        return document


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    """A few hundred records then take every path that millions do."""
    monkeypatch.setattr(archive_module, "_FEW_OFFSETS", 30)
    monkeypatch.setattr(topic_copy, "_PIECE_BYTES", 150_000)
    monkeypatch.setattr(topic_copy, "_SMALL_PIECE_OFFSETS", 20)
    monkeypatch.setattr(parquet_rows, "_FEWEST_RECORDS_TO_MERGE", 10)
    monkeypatch.setattr(log_module, "_BATCH", 50)


@pytest.fixture(scope="module")
def month(bootstrap):
    """Tests leave it as it is."""
    return Month(bootstrap, f"test-{uuid.uuid4().hex[:10]}")


@pytest.fixture(scope="module")
def log(month):
    with TopicLog(month.settings) as log:
        yield log


def opened(job, log, folder, max_size="1GiB", threshold="500ms", **more):
    history = {"path": folder, "max_size": max_size}
    own = {"prefix": job.settings.prefix, "threshold": threshold, "group_by": ["route"], "history": history}
    return Archive(Settings(bootstrap=job.settings.bootstrap, **own), log, **more)


def test_answers_follow_the_topic_through_everything_that_can_be_written_to_it(
    bootstrap, prefix, log, tmp_path
):
    job = Month(bootstrap, prefix)
    archive, rng = opened(job, log, tmp_path), job.rng

    def supplement():
        job.put(job.made(*SERIES[rng.integers(6)], int(rng.integers(24 * DAYS)), late=True))

    def replace_one():
        old = job.any_record()
        job.put(job.made(old["service"], old["labels"]["route"], (old["start"] - T0) // HOUR, id=old["id"]))

    def repeat():
        job.put(*(job.latest[job.any_record()["id"]] for _ in range(3)))

    def withdraw():
        job.put((job.any_record() | {"count": 0, "digest": b""}, []))

    def abort():
        producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": prefix})
        producer.init_transactions(30)
        producer.begin_transaction()
        job.write(
            job.topics.rollups,
            job.any_record() | {"count": 0},
            job.made("shop", "/a", 1)[0],
            producer=producer,
        )
        producer.abort_transaction(30)
        wait_for(
            lambda: all(
                log.extent(place).stop == end for place, end in output_ends(log, job.settings).items()
            ),
            "the markers",
        )

    def add_partitions():
        job.admin.create_partitions([NewPartitions(job.topics.rollups, 5)])[job.topics.rollups].result()
        wait_for(lambda: len(log.partitions(job.topics.rollups)) == 5, "the new partitions")
        job.partitions, job.producer = 5, Producer({"bootstrap.servers": bootstrap})

    job.check(archive, "cart")
    for step in (
        supplement,
        replace_one,
        abort,
        withdraw,
        add_partitions,
        repeat,
        replace_one,
        withdraw,
        supplement,
    ):
        step()
        first = int(rng.integers(30))
        job.check(archive, rng.choice(["*", "shop", "cart"]), first, first + 45, rng.choice([None, "/a"]))
        job.check(archive)
    job.check(opened(job, log, tmp_path / "fresh"))


def test_whole_days_come_from_merged_digests_and_a_new_threshold_from_the_records(month, log, tmp_path):
    archive = opened(month, log, tmp_path)
    month.check(archive)
    for path in tmp_path.glob("*.digests.*"):
        path.unlink()
    assert month.check(archive)["records"]["rollups"] == len(month.latest)
    assert not list(tmp_path.glob("*.digests.*"))

    values = np.concatenate([values for _, values in month.latest.values()])
    for threshold_ms in (333, 40, 900):  # some tails reach it, none does, and all do
        document = answer(opened(month, log, tmp_path, threshold=f"{threshold_ms}ms"), minutes("*", 0, 9000))
        assert document["objectives"][0]["bad_count_bounds"] == [(values > threshold_ms).sum()] * 2
    points = chart(archive, minutes("*", 0, 60 * 24 * 200))["points"]
    assert [point["count"] for point in points] == [24 * len(SERIES) * 40] * DAYS


def test_a_topic_that_is_made_again_or_shortened_is_not_answered_from_the_old_copy(
    bootstrap, prefix, log, tmp_path
):
    job, topic = Month(bootstrap, prefix), f"{prefix}.rollups"
    archive, old_id = opened(job, log, tmp_path), log.topic_id(topic)
    job.check(archive)
    job.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in job.admin.list_topics(timeout=10).topics, "the deletion")
    ensure_topics(job.admin, job.settings)
    job = Month(bootstrap, prefix)
    job.put(job.made("shop", "/a", 3, late=True))
    with TopicLog(job.settings) as log:
        archive = opened(job, log, tmp_path)
        assert log.topic_id(topic) != old_id
        # The same offsets hold the same counts, so only the ids can tell the two topics apart.
        job.put((next(iter(job.latest.values()))[0] | {"count": 0}, []))
        job.check(archive)
        for place in log.partitions(topic):
            for fetched, _ in log.read(place, range(min(7, log.extent(place).stop))):
                for found in fetched:
                    del job.latest[archive.reader.decode("digest", found.value)["id"]]
                (deletion,) = job.admin.delete_records([TopicPartition(*place, found.offset + 1)]).values()
                deletion.result()
        job.check(archive)


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwritten_unnoticed(path):
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), cut_short, overwritten_unnoticed])
def test_a_damaged_copy_is_made_again(month, log, tmp_path, damage):
    archive = opened(month, log, tmp_path)
    month.check(archive)
    for path in sorted(tmp_path.glob("*.parquet"))[1::3]:
        damage(path)
    month.check(archive, first=5, last=60)


def test_a_full_disk_is_a_clear_error_and_leaves_nothing_wrong_behind(month, log, tmp_path):
    archive, limits = opened(month, log, tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        with pytest.raises(TailwatchError) as refusal:
            month.check(archive)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert refusal.match("cannot keep the copy of history.*File too large.*history.path")
    month.check(archive)


def test_the_copy_stays_within_its_size_or_says_that_it_cannot(month, log, tmp_path):
    month.check(opened(month, log, tmp_path / "whole"))
    counts_bytes = sum(path.stat().st_size for path in tmp_path.glob("whole/*.counts.*"))
    month.check(opened(month, log, tmp_path, max_size=counts_bytes + 150_000), first=5, last=60)
    assert sum(path.stat().st_size for path in tmp_path.glob("*.parquet")) <= counts_bytes + 150_000
    with pytest.raises(TooLarge, match=r"history\.max_size"):
        month.check(opened(month, log, tmp_path / "tiny", max_size=counts_bytes // 2))


def test_two_askers_can_fill_one_copy_at_once(month, tmp_path):
    def ask(services):
        with TopicLog(month.settings) as log:
            return month.check(opened(month, log, tmp_path), services)["count"]

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(ask, ["*", "*", "shop"]))


def test_a_copy_that_runs_out_of_time_says_how_far_it_is_and_carries_on(month, log, tmp_path):
    shown, refused = [], []
    archive = opened(month, log, tmp_path, show_progress=shown.append)
    while len(refused) < 50:
        try:
            answer(archive, minutes("*", 0, 60), deadline=0)
            break
        except StillReading as refusal:
            refused.append(refusal.share)
    assert 0 < refused[0] < refused[-1] < 1
    assert (shown[0], shown[-1]) == (0, None)
    month.check(archive)


def test_progress_does_not_fall_while_another_process_has_the_copy(month, log, tmp_path):
    archive, shares = opened(month, log, tmp_path), []

    def ask():
        with pytest.raises(StillReading) as refusal:
            answer(archive, minutes("*", 0, 60), deadline=0)
        shares.append(refusal.value.share)

    ask()
    other = CopyFolder(archive.settings)
    assert other.lock()
    ask()
    other.unlock()
    assert shares[1] == shares[0] > 0


def test_a_new_ledger_gets_what_was_written_before_the_ends_and_can_be_stopped(
    bootstrap, prefix, log, tmp_path
):
    job = Published(bootstrap, prefix)
    job.hours("shop", T0, T0 + 150 * MINUTE)
    ends, values = output_ends(log, job.settings), job.truth("shop", T0, T0 + 3 * HOUR)
    job.windows("shop", T0 + 150 * MINUTE, T0 + 3 * HOUR)
    job.write(job.topics.rollups, digest_record("shop", T0 + 2 * HOUR, T0 + 3 * HOUR, [1]))
    stopping, columns = threading.Event(), []
    archive = opened(job, log, tmp_path, paced=True, stopping=stopping)

    def fill():
        def add(_, series, starts, ends, table):
            columns.extend(zip(ends - starts, *table[:2], strict=True))

        counts_between(archive, archive.objectives.rules, T0, T0 + HOUR, [], lambda _: True, ends, add)

    fill()
    lengths, totals, bad = np.transpose(columns)
    assert sorted(lengths) == [MINUTE] * 90 + [HOUR]
    assert (totals.sum(), bad.sum()) == (len(values), (values > 500).sum())
    stopping.set()
    with pytest.raises(TailwatchError, match="stopped"):
        fill()


def test_beside_a_job_a_long_copy_rests_as_long_as_it_works(month, log, tmp_path, monkeypatch):
    monkeypatch.setattr(archive_module, "_UNPACED_S", 0)
    monkeypatch.setattr(archive_module, "_STEP_S", 0)  # or a fast machine would finish in one step
    stopping, rests_s = threading.Event(), []
    stopping.wait = rests_s.append
    archive, began_s = opened(month, log, tmp_path, paced=True, stopping=stopping), time.thread_time()
    archive.read(lambda: archive.records(archive.topics.rollups, ("*",), 0))
    assert len(rests_s) > 1
    assert sum(rests_s) > (time.thread_time() - began_s) / 2


def test_only_what_was_written_around_the_range_or_later_is_copied(bootstrap, prefix, log, tmp_path):
    job, now = Published(bootstrap, prefix), time.time_ns() // 1_000_000 // MINUTE * MINUTE
    for start, written in ((now - 9 * HOUR,) * 2, (now - HOUR, now - 63 * MINUTE), (now - HOUR, now)):
        records = (digest_record("a", start, start + MINUTE, [1]) for _ in range(20))
        job.write(job.topics.digests, *records, timestamp=written)
    archive = opened(job, log, tmp_path / "it's [mine]", threshold=None)
    assert answer(archive, Question(("a",), now - HOUR, now))["count"] == 40
    assert [path.name.split("_")[2:4] for path in tmp_path.glob("*/*.counts.*")] == [["20", "60"]]
    assert answer(archive, Question(("a",), now - 10 * HOUR, now))["count"] == 60


def test_an_export_has_the_last_record_of_each_id(bootstrap, prefix):
    job = Month(bootstrap, prefix)
    (first, _), (second, _), *_ = job.latest.values()
    job.put(job.made("shop", "/a", 0, id=first["id"]), (second | {"count": 0}, []))
    rows = list(csv.DictReader(io.StringIO(invoke(job.settings, "export", "rollups").stdout)))
    assert len(rows) == len(job.latest) - 1
    assert {row["id"]: float(row["max_ms"]) for row in rows} == {
        name: max(values) for name, (_, values) in job.latest.items() if len(values)
    }
    documents = invoke(job.settings, "export", "rollups", "--format", "elasticsearch-histogram").stdout
    assert documents.count('"latency_ms":null') == 1
