from tailwatch.agent.commit_pace import ALERT_COMMIT_S, BUSY_COMMIT_S, QUIET_COMMIT_S, commit_pause_s
from tests.support.pipeline import Pipeline, event


def pause_s_after_a_close(wall_s, latency_ms=10.0, **how):
    job = Pipeline(wall_s=wall_s, threshold="500ms")
    job.flush([event(1, latency_ms)] * 2000, **how)
    job.flush([event(16)], **how)
    assert job.seen() == [(0, 2000, False)]
    assert commit_pause_s(job.engine, job.wall_ms, False) == QUIET_COMMIT_S
    job.engine.output = job.output
    return commit_pause_s(job.engine, job.wall_ms, False)


def test_only_a_backlogs_windows_wait_for_the_routine_commit():
    assert pause_s_after_a_close(wall_s=16) == BUSY_COMMIT_S
    assert pause_s_after_a_close(wall_s=60, lagging={0}) == BUSY_COMMIT_S
    assert pause_s_after_a_close(wall_s=86_400, lagging={0}) == QUIET_COMMIT_S


def test_a_backlogs_last_windows_do_not_wait():
    job = Pipeline()
    job.flush([event(1)])
    job.wait(10)
    job.engine.output = job.output
    assert job.output.closed
    assert commit_pause_s(job.engine, job.wall_ms, False) == BUSY_COMMIT_S


def test_an_alert_never_waits_for_it():
    assert pause_s_after_a_close(wall_s=16, latency_ms=900.0) == ALERT_COMMIT_S
    assert pause_s_after_a_close(wall_s=86_400, latency_ms=900.0, lagging={0}) == BUSY_COMMIT_S


def test_a_backlogs_windows_do_not_pile_up():
    job = Pipeline()
    job.flush([event(1), event(11), event(21)], lagging={0})
    job.flush([event(36)], lagging={0})
    job.engine.output = job.output
    assert len(job.output.closed) == 3
    assert commit_pause_s(job.engine, job.wall_ms, False) == BUSY_COMMIT_S
