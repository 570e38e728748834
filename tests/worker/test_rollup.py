from tests.support.job import avro_event, metric
from tests.support.outputs import decode, read_committed
from tests.support.programs import wait_for
from tests.support.worker import Worker


def test_rollups_merge_regions_drop_mirrored_repeats_and_feed_one_another(job):
    day_ms = (job.past_ms // 86_400_000 - 1) * 86_400_000
    hosts = [("a", "1"), ("a", "2"), ("b", "3")]
    job.send(
        [
            avro_event(day_ms + hour * 3_600_000, latency_ms=hour, zone=zone, host=host)
            for hour in range(3)
            for zone, host in hosts
        ]
    )
    with job.worker("--group-by", "zone,host", "--origin", "eu"):
        job.wait_for_total("rollups", 9)
    rollups, mirror, by_zone, daily = (
        f"{job.prefix}.{name}" for name in ("rollups", "us", "by-zone", "daily")
    )
    originals = [message.value() for message in read_committed(job.bootstrap, rollups)]
    other_region = [
        value.replace(decode("digest", value)["id"].encode(), b"%032d" % n)
        for n, value in enumerate(originals)
    ]
    job.create(mirror, partitions=2)
    job.send(other_region + other_region[:4], topic=mirror)

    def rollup(to, *flags):
        common = ("--bootstrap", job.bootstrap, "--to", to, "--idle-timeout", "2s", "--partitions", "1")
        return Worker(job.directory / to, *common, *flags, command="rollup")

    def merged(topic, count):
        records = [decode("digest", message.value()) for message in read_committed(job.bootstrap, topic)]
        return sum(record["count"] for record in records) >= count and records

    with rollup(by_zone, "--from", rollups, "--from", mirror, "--every", "2h", "--by", "zone") as first:
        records = wait_for(lambda: merged(by_zone, 18), "the first roll-up")
        assert metric(first, "tailwatch_repeated_uploads_total") == 4
    spans = [((one["start"] - day_ms) // 3_600_000, one["labels"]["zone"], one["count"]) for one in records]
    assert sorted(spans) == [(0, "a", 8), (0, "b", 4), (2, "a", 4), (2, "b", 2)]
    with rollup(daily, "--from", by_zone, "--every", "1d"):
        (day,) = wait_for(lambda: merged(daily, 18), "the second roll-up")
    assert (day["start"], day["end"], day["labels"]) == (day_ms, day_ms + 86_400_000, {})
    assert (day["count"], day["sum_ms"], day["max_ms"], day["quantiles"]["0.5"]) == (18, 18, 2, 1)
