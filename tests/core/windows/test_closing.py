from tests.support.pipeline import T0_MS, Pipeline, event, upload


def test_one_event_then_silence_gives_one_digest_after_the_idle_timeout():
    job = Pipeline(sources=4)
    job.flush([event(3)])
    job.wait(9)
    assert job.seen() == []
    job.wait(1)
    assert job.seen() == [(0, 1, False)]
    assert job.seen("rollup") == [(0, 1, False)]


def test_late_data_comes_out_as_a_supplement_and_counts_in_the_hour():
    job = Pipeline(window="60s", grace="10s")
    for second in (5, 65, 50, 200):
        job.flush([event(second)])
    assert job.seen() == [(0, 2, False), (60, 1, False)]
    job.flush([event(55)])
    job.wait(31, lagging={0})
    assert job.seen()[2:] == [(0, 1, True)]
    assert job.records["window"][0]["id"] != job.records["window"][2]["id"]
    job.wait(1)
    assert job.seen("rollup") == [(0, 5, False)]


def test_data_for_a_closed_hour_supplements_the_hour_once():
    job = Pipeline()
    job.flush([event(5)])
    job.wait(10)
    job.flush([event(6), event(900), event(1800)])
    job.wait(15)
    assert job.seen("rollup") == [(0, 1, False), (0, 3, True)]
    assert sorted(job.seen()) == [(0, 1, False), (0, 1, True), (900, 1, False), (1800, 1, False)]


def test_an_event_on_a_boundary_belongs_to_the_window_that_starts_there():
    job = Pipeline()
    job.flush([event(9.999), event(10), event(3600)])
    job.wait(10)
    assert job.seen() == [(0, 1, False), (10, 1, False), (3600, 1, False)]
    assert job.seen("rollup") == [(0, 2, False), (3600, 1, False)]


def test_a_window_closes_when_every_partition_has_passed_its_end_plus_the_grace():
    job = Pipeline(sources=2)
    job.flush([event(1)], [event(2)])
    job.flush([event(100)], [event(14.999)])
    assert job.seen() == []
    job.flush([], [event(15)])
    assert job.seen() == [(0, 2, False)]


def test_an_uneven_backlog_of_hours_has_no_late_supplements():
    job = Pipeline(sources=2, window="60s")
    fast = [event(second) for second in range(0, 3 * 3600, 20)]
    slow = [event(second) for second in range(10, 3 * 3600, 20)]
    job.flush(fast, lagging={1})
    job.wait(30, lagging={1})
    for at in range(0, len(slow), 50):
        job.flush([], slow[at : at + 50], lagging={1})
    job.wait(10)
    assert job.seen() == [(start, 6, False) for start in range(0, 3 * 3600, 60)]
    assert job.seen("rollup") == [(start, 360, False) for start in (0, 3600, 7200)]


def test_a_fast_host_makes_nobody_late_and_a_late_host_can_still_fire():
    job = Pipeline(wall_s=19, threshold="500ms")
    for now in range(20, 80):
        on_time = [event(now - 0.5, host=str(host)) for host in range(18)]
        job.flush([*on_time, event(now + 20, host="fast"), event(now - 20, 2000, host="late")])
    late = [record for record in job.records["window"] if record["late"]]
    assert late
    assert {record["min_ms"] for record in late} == {2000}
    assert [alert["state"] for alert in job.alerts] == ["firing"]


def test_progress_never_passes_the_wall_clock():
    job = Pipeline(wall_s=0)
    job.flush([event(1800)])
    job.flush([event(2)])
    job.wait(20)
    assert job.seen() == [(0, 1, False)]


def test_silence_leaves_the_present_window_and_hour_open():
    job = Pipeline(wall_s=0, window="60s")
    job.flush([event(1)])
    job.wait(63)
    assert job.seen() == []
    job.wait(1)
    assert (job.seen(), job.seen("rollup")) == ([(0, 1, False)], [])


def test_history_sent_after_silence_is_on_time_even_if_its_partitions_wake_apart():
    job = Pipeline(sources=2)
    job.flush([event(1)])
    job.wait(60)
    job.flush([event(7300)])
    job.flush([], [event(7200)])
    job.wait(10)
    assert job.seen() == [(0, 1, False), (7200, 1, False), (7300, 1, False)]


def test_an_unheard_partition_holds_windows_until_the_stall_timeout_but_an_outage_does_not_count():
    job = Pipeline(sources=2, stall_timeout="30s")
    job.flush([event(1)], unheard={1})
    job.wall_ms += 600_000
    for second in range(100, 125):
        job.flush([event(second)], unheard={1})
    assert job.seen() == []
    for second in range(125, 130):
        job.flush([event(second)], unheard={1})
    assert job.seen()[0] == (0, 1, False)


def test_an_idle_flag_lapses_when_its_worker_stops_reporting():
    job = Pipeline(sources=2)
    for second in range(20):
        job.flush([event(second)])
    for second in range(20, 60):
        job.flush([event(second)], unheard={1})
    assert job.seen() == [(0, 10, False)]


def test_a_backlog_is_not_news_until_its_partitions_keep_up():
    job = Pipeline()
    job.flush([event(1), event(100), event(200)])
    assert not job.engine.clock.caught_up(job.wall_ms)
    for second in range(201, 216):
        job.flush([event(second)])
    assert job.engine.clock.caught_up(job.wall_ms)
    assert not job.engine.clock.caught_up(job.wall_ms + 600_000)


def test_an_upload_sent_twice_is_counted_once_even_across_a_restart():
    job = Pipeline(wall_s=0)
    first, second = upload(1, [1, 2, 3], "host/1"), upload(1, [1, 2, 3], "host/2")
    job.flush([event(1)], uploads=[first, first])
    job.restart()
    job.flush(uploads=[first, second])
    job.wait(130)
    job.restart()
    job.flush(uploads=[second])
    assert job.output.repeated_uploads == 1
    job.wait(10)
    assert job.seen() == [(0, 7, False)]
    assert job.records["window"][0]["start"] == T0_MS
