import base64
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.agent.checkpoint import PART_BYTES, Checkpoint
from tailwatch.core.windows import admission, repeats
from tailwatch.core.windows.partial import Partial
from tailwatch.model.errors import TailwatchError
from tailwatch.model.series import FAILED, OVERFLOW
from tests.support.pipeline import T0_MS, Pipeline, digest_blobs, event, upload
from tests.support.programs import REPOSITORY

EVENTS = st.lists(
    st.builds(event, st.integers(0, 200), st.floats(0, 1000), st.sampled_from("ab")), max_size=6
)
STEPS = st.one_of(st.tuples(EVENTS, EVENTS), st.just("restart"), st.just("silence"))


@given(st.lists(STEPS, max_size=12))
def test_every_event_is_in_exactly_one_digest_and_one_rollup(steps):
    job, sent = Pipeline(sources=2, rollup="60s", idle_timeout="2s", threshold="500ms"), []
    for step in steps:
        if step == "restart":
            job.restart()
        elif step == "silence":
            job.wait(3)
        else:
            job.flush(*step)
            sent += step[0] + step[1]
    job.wait(8)
    for kind, length_ms in (("window", 10_000), ("rollup", 60_000)):
        records, counted, slow = job.records[kind], Counter(), 0
        for record in records:
            counted[record["service"], record["start"]] += record["count"]
            slow += record["over"][0]["count"]
        assert counted == Counter((one.service, one.timestamp // length_ms * length_ms) for one in sent)
        assert slow == sum(one.latency_ms > 500 for one in sent)
        assert len({record["id"] for record in records}) == len(records)
    assert not digest_blobs(job.changelog)


def wide_flush(random, second, series=3000, each=25):
    latencies = random.lognormal(3, 1, series * each).tolist()
    return [event(second, latency, pod=str(n % series)) for n, latency in enumerate(latencies)]


def test_many_series_fit_kafkas_record_limit_and_a_commit_writes_only_what_is_new():
    job, random = Pipeline(group_by="pod", grace="0s"), np.random.default_rng(1)
    for second in (0, 10, 20):
        job.flush(wide_flush(random, second))
    assert sum(map(len, job.changelog.values())) > 3 * PART_BYTES
    assert max(map(len, job.changelog.values())) <= 512 << 10
    assert len(job.partials) >= 6  # each flush needs two
    assert max(map(len, job.partials)) < 900_000
    job.flush([event(1, pod="7")])
    assert sum(len(value or b"") for value in job.changes.values()) < 2000
    job.restart()
    job.wait(10)
    assert sum(record["count"] for record in job.records["rollup"]) == 3 * 3000 * 25 + 1


def test_a_busy_window_stays_small_and_accurate_through_its_many_merges():
    job, random, sent = Pipeline(), np.random.default_rng(2), []
    for _ in range(60):
        latencies = random.lognormal(3, 1, 1500).tolist()
        job.flush([event(1, latency) for latency in latencies])
        sent += latencies
        assert sum(map(len, job.changelog.values())) < 15_000
    job.wait(15)
    (record,) = job.records["rollup"]
    for q in (0.5, 0.99, 0.999):
        exact = np.quantile(sent, q, method="inverted_cdf")
        assert record["quantiles"][str(q)] == pytest.approx(exact, rel=0.005)


def test_what_came_between_two_commits_takes_one_key_for_its_window():
    source, job = Pipeline(), Pipeline()
    for _ in range(5):
        source.flush([event(1), event(2, service="cart")])
    job.apply(source.partials)
    assert len(digest_blobs(job.changes)) == 1
    job.restart()
    job.wait(15)
    assert job.seen() == [(0, 5, False)] * 2


def test_series_past_the_limit_fold_into_an_overflow_series_until_the_hour_closes():
    job = Pipeline(group_by="user", max_series=3)
    job.flush([event(1, user=str(n)) for n in range(10)])
    assert job.output.overflow_events == {"shop": 7}
    job.restart()
    job.flush([event(2, user="0"), event(2, user="new")])
    job.wait(10)
    counts = {tuple(record["labels"].items()): record["count"] for record in job.records["rollup"]}
    assert counts == {(("user", "0"),): 2, (("user", "1"),): 1, (("user", "2"),): 1, ((OVERFLOW, "true"),): 8}
    job.flush([event(3601, user="new")])
    assert not job.output.overflow_events


def test_overflow_series_keep_what_objectives_select_on_and_whether_they_failed():
    objectives = [
        {"name": "users", "threshold": "1s", "match": {"route": "/users/*"}},
        {"name": "rest", "threshold": "2s", "except": {"route": ["/users/*", "/health"]}},
    ]
    job = Pipeline(group_by="route,pod", max_series=1, objectives=objectives)
    routes = ["/first", "/health", *(f"/{path}/{n}" for path in ("users", "other") for n in range(2000))]
    failure = event(1, route="/users/1", **dict([FAILED]))
    job.flush([*(event(1, 1500, route=route, pod="a") for route in routes), failure])
    job.wait(10)
    found = {
        (one["labels"].get("route"), FAILED[0] in one["labels"]): (one["count"], one["over"])
        for one in job.records["window"]
        if one["labels"].keys() & {OVERFLOW, "pod"} == {OVERFLOW}
    }
    assert found == {
        ("/health", False): (1, []),
        ("/users/*", False): (2000, [{"threshold_ms": 1000, "count": 2000}]),
        ("/users/*", True): (1, [{"threshold_ms": 1000, "count": 0}]),
        (None, False): (2000, [{"threshold_ms": 2000, "count": 0}]),
    }


def test_an_explosion_of_service_names_is_bounded_too():
    job, services = Pipeline(max_series=5), admission.MOST_OVERFLOW_SERIES + 500
    job.flush([event(1, service=f"s{n}") for n in range(services)])
    job.wait(10)
    assert len(job.records["window"]) == 5 + admission.MOST_OVERFLOW_SERIES + 1
    assert sum(record["count"] for record in job.records["window"]) == services


def test_routes_past_the_limit_become_one_that_is_still_judged():
    objectives = [{"threshold": "1s", "except": {"route": "/slow/*"}}]
    listed = {"route_field": "path", "routes": ["/listed"]}
    job = Pipeline(group_by="route", objectives=objectives, input=listed)
    job.flush([event(1, route=f"/r{n}") for n in range(200)])
    job.restart()
    later = ["/r0", "/listed", "/slow/a", "/slow/b", *(f"/new{n}" for n in range(300))]
    job.flush([event(2, service="other", route="/own"), *(event(2, 1500, route=route) for route in later)])
    assert not job.output.overflow_events
    job.wait(15)
    counts = {one["labels"]["route"]: one["count"] for one in job.records["window"]}
    expected = {"/r0": 2, "/listed": 1, "/slow/*": 2, "/**": 300, "/own": 1}
    assert counts == {f"/r{n}": 1 for n in range(200)} | expected
    assert [alert["labels"] for alert in job.alerts] == [{"route": "/**"}]


def test_after_a_scanners_host_names_a_service_with_traffic_is_still_admitted_and_judged():
    objectives = [{"threshold": "1s"}, {"name": "own", "service": "rare", "threshold": "1s"}]
    job = Pipeline(max_series=20_000, objectives=objectives)
    job.flush([event(1, service=f"host{n}") for n in range(admission.FREE_SERVICES + 3000)])
    for _ in range(15):
        job.flush([event(2, 1500, service="new")] * 10 + [event(2, service="rare")])
    job.wait(15)
    counts = {one["service"]: one["count"] for one in job.records["window"]}
    assert len(counts) == admission.FREE_SERVICES + 3
    assert (counts[OVERFLOW], counts["new"], counts["rare"]) == (3010, 140, 15)
    assert "new" in {alert["service"] for alert in job.alerts}


def test_repeats_are_remembered_for_an_hour_and_no_longer():
    seen, identity = repeats.RepeatFilter({}), np.array([7])
    assert len(seen.first_seen(identity)) == 1
    seen.advance(repeats.MEMORY_MS)
    assert len(seen.first_seen(identity)) == 0
    seen.advance(repeats.MEMORY_MS + 60_000)
    assert seen.snapshot() == {}


def test_a_new_group_by_works_with_state_present():
    before = Pipeline()
    before.flush([event(1, zone="a")])
    after = Pipeline(changelog=before.changelog, group_by="zone")
    after.flush([event(2, zone="a")])
    after.wait(10)
    assert [(record["labels"], record["count"]) for record in after.records["rollup"]] == [
        ({}, 1),
        ({"zone": "a"}, 1),
    ]


def test_a_new_window_is_refused_with_the_steps_to_take():
    before = Pipeline()
    before.flush([event(1)])
    with pytest.raises(TailwatchError, match=r"holds state for window 10s.* has window 20s.*new --prefix"):
        Pipeline(changelog=before.changelog, window="20s")
    with pytest.raises(TailwatchError, match="holds state for window 10s"):
        Pipeline(window="20s").apply(before.partials)


def test_a_hole_in_recovery_is_noticed_whichever_entry_it_is():
    job = Pipeline(threshold="1s")
    job.flush([event(1), event(30), event(31)])
    assert len(job.changelog) > 4
    for lost in job.changelog:
        with pytest.raises(TailwatchError, match="has a hole"):
            Checkpoint(0, job.layout, {key: value for key, value in job.changelog.items() if key != lost})


def test_keys_are_used_again_and_those_that_a_stale_replica_brings_back_are_ignored():
    job, ever_written = Pipeline(threshold="1s", lookback="10s"), {}
    for second in range(0, 1000, 5):
        job.flush([event(second)] * 60)
        ever_written |= job.changelog
    job.wait(10)
    assert len(job.changelog) < len(ever_written) < 80
    with_tombstones_lost = Checkpoint(0, job.layout, ever_written | job.changelog)
    assert with_tombstones_lost.blobs == job.engine.snapshot()


def test_names_with_line_breaks_survive_partials_and_state():
    job, names = Pipeline(group_by="path"), ["a\nb", "a\u2028b", "a\x85\r", '"}]']
    job.flush([event(1, service=name, path=name) for name in names])
    job.restart()
    job.wait(10)
    assert [(one["service"], one["labels"]["path"]) for one in job.records["rollup"]] == [
        (n, n) for n in names
    ]


def test_an_unknown_internal_version_stops_the_worker():
    data = bytearray(Partial().to_bytes("layout"))
    data[5] ^= 1
    with pytest.raises(TailwatchError, match="newer Tailwatch"):
        Partial.from_bytes(bytes(data), "layout")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_state_and_partials_of_every_version_open_whole(version):
    """It holds a firing alert, an open hour of 201 events, an open window, late data and an upload."""
    fixture = json.loads((REPOSITORY / f"tests/fixtures/{version}/agent.json").read_text())
    changelog = {key.encode(): base64.b64decode(value) for key, value in fixture["changelog"].items()}
    job = Pipeline(changelog=changelog, wall_s=86_410, threshold="500ms", lookback="10s", group_by="zone")
    job.apply([base64.b64decode(partial) for partial in fixture["partials"]])
    job.read_history()
    job.flush(uploads=[upload(21, [1, 2, 3], "host/1")])
    job.wait(10)
    assert sorted(job.seen()) == [(0, 1, True), (20, 5, False), (20, 302, False)]
    totals = {tuple(one["labels"].values()): (one["count"], one["max_ms"]) for one in job.records["rollup"]}
    assert totals == {("a",): (503, 2000), (): (5, 5)}
    assert [(alert["state"], alert["since"]) for alert in job.alerts] == [("resolved", T0_MS)]
