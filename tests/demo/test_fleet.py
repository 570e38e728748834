import math

import numpy as np
import pytest

from tailwatch.demo.fleet import BAD_HOSTS, BAD_VERSION, SERVICES, Fleet, host_name
from tailwatch.demo.show import plan_story
from tailwatch.demo.traffic import DeploySchedule
from tailwatch.model.series import ERROR


def checkout_of(events):
    return [event for event in events if event.service == "checkout"]


def test_the_bad_deploy_moves_one_services_tail_and_not_its_median():
    fleet = Fleet(seed=1)
    calm, deployed = (list(fleet.requests(0, 10_000, deployed)) for deployed in (False, True))
    before, after = (
        np.quantile([event.latency_ms for event in checkout_of(events)], [0.5, 0.999])
        for events in (calm, deployed)
    )
    assert (before[1], after[1]) == pytest.approx((300, 4000), rel=0.12)
    assert after[0] == pytest.approx(before[0], rel=0.03)
    assert len({event.labels["host"] for event in calm}) == 500
    assert {event.service for event in calm} == {service.name for service in SERVICES}
    on_bad_version = [event for event in deployed if event.labels["version"] == BAD_VERSION]
    assert {event.labels["host"] for event in on_bad_version} == set(map(host_name, BAD_HOSTS))
    assert checkout_of(on_bad_version) == on_bad_version
    failed = [event for event in checkout_of(deployed) if ERROR in event.labels]
    assert {event.labels["version"] for event in failed} == {BAD_VERSION}
    assert len({event.trace_id for event in calm}) == len(calm)


def test_an_endless_story_repeats():
    story = DeploySchedule(start_ms=100, calm_ms=10, deployed_ms=20, cycle_ms=50, end_ms=math.inf)
    assert [time for time in range(0, 200, 10) if story.is_deployed(time)] == [110, 120, 160, 170]


@pytest.mark.parametrize("seconds", [28, 55, 100, 150])
def test_a_story_leaves_time_for_its_last_alert_to_resolve(seconds):
    story = plan_story(1_001_500, seconds * 1000)
    deployed = [time for time in range(story.start_ms, story.end_ms, 1000) if story.is_deployed(time)]
    assert len(deployed) >= 8
    assert story.end_ms - deployed[-1] >= 12_000
