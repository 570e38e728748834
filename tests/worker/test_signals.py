import signal

import pytest

from tests.support.programs import wait_for


@pytest.mark.parametrize("moment", ["before the agent starts", "while it joins"])
def test_sigterm_during_start_up_ends_the_worker_without_a_complaint(job, moment):
    worker = job.worker("--role", "agent").start()
    try:
        if moment == "while it joins":
            wait_for(lambda: "Serving on" in worker.log, "the roles to start")
        else:
            wait_for(lambda: f"{job.prefix}.partials" in job.admin.list_topics(timeout=20).topics, "topics")
        worker.process.send_signal(signal.SIGHUP)
        assert worker.stop() == 0
    finally:
        worker.kill()
    assert [line for line in worker.log.splitlines() if " INFO " not in line] == []
