"""Delivery from real Kafka to webhooks."""

import logging

import pytest
from prometheus_client import generate_latest
from pydantic import ValidationError

from tailwatch.config.settings import Settings
from tailwatch.model.alerts import alert_from_json
from tests.support.programs import free_port, wait_for

HOURS_S = 3 * 3600


def hook(url, **fields):
    return {"notify": {"webhooks": {"chat": {"url": url, **fields}}}}


def told(receiver, count):
    wait_for(lambda: len(receiver.bodies) >= count, f"{count} posts")
    return [(body["service"], body["state"]) for body in receiver.bodies]


def test_only_committed_alerts_are_posted_and_in_order(agent, receiver):
    agent.start(**hook(receiver.url, headers={"Authorization": "Bearer open-sesame"}))
    agent.write(agent.alert("aborted"), commit=False)
    alerts = [agent.alert("checkout"), agent.alert("checkout", "resolved")]
    agent.commit(b"not an alert", *alerts)
    told(receiver, 2)
    assert list(map(alert_from_json, receiver.bodies)) == alerts
    assert receiver.bodies[0]["summary"] == "checkout: p99.9 is 2,000 ms, above 500 ms"
    assert receiver.headers[0]["Authorization"] == "Bearer open-sesame"
    assert receiver.headers[0]["Idempotency-Key"] == alerts[0]["id"]
    assert agent.metric("errors_total") == 1


def test_a_restart_neither_repeats_what_was_delivered_nor_loses_what_was_not(agent, receiver):
    agent.start(**hook(receiver.url))
    agent.commit(agent.alert("first"))
    told(receiver, 1)
    receiver.respond = lambda body: 503
    agent.commit(agent.alert("second"), agent.alert("second", "resolved"))
    wait_for(lambda: agent.metric("requests_total", target="webhook.chat", result="failed") >= 2, "a retry")
    assert agent.metric("waiting_alerts", target="webhook.chat") == 2
    agent.stop()
    receiver.respond = lambda body: 200
    agent.start(**hook(receiver.url)).report(0, True)
    assert told(receiver, 3) == [("first", "firing"), ("second", "firing"), ("second", "resolved")]


def test_an_incident_that_is_long_over_is_skipped_but_the_end_of_a_known_one_is_not(agent, receiver):
    agent.start(**hook(receiver.url))
    agent.commit(agent.alert("known", age_s=HOURS_S))
    told(receiver, 1)
    agent.start(**hook(receiver.url))
    agent.commit(agent.alert("over", age_s=HOURS_S), caught_up=False)
    wait_for(lambda: agent.metric("waiting_alerts", target="webhook.chat") == 1, "the backlog to be read")
    agent.commit(*(agent.alert(name, "resolved", age_s=HOURS_S - 600) for name in ("over", "known")))
    assert told(receiver, 2) == [("known", "firing"), ("known", "resolved")]


def test_data_that_ends_days_ago_in_mid_incident_is_not_news_until_newer_data_bears_it_out(agent, receiver):
    notifier, old = agent.start(**hook(receiver.url)), agent.alert("old", age_s=3 * 86_400)
    agent.write(old)
    notifier.report(0, True, latest_verdict_ms=old["at"])
    agent.commit(live := agent.alert("live"), partition=1)
    assert told(receiver, 1) == [("live", "firing")]
    notifier.report(0, True, latest_verdict_ms=live["at"])
    assert told(receiver, 2)[1:] == [("old", "firing")]


def test_a_rejected_alert_does_not_hold_up_the_next(agent, receiver):
    receiver.respond = lambda body: 400 if body["service"] == "odd" else 200
    agent.start(**hook(receiver.url))
    agent.commit(agent.alert("odd"), agent.alert("checkout"))
    assert told(receiver, 1) == [("checkout", "firing")]
    refusals = wait_for(
        lambda: agent.metric("requests_total", target="webhook.chat", result="rejected"), "the refusal"
    )
    assert refusals == 1


def test_a_partition_is_delivered_only_while_it_is_assigned(agent, receiver):
    notifier = agent.start(**hook(receiver.url))
    agent.commit(agent.alert("first"))
    told(receiver, 1)
    notifier.assign({1})
    agent.commit(agent.alert("elsewhere"))
    agent.commit(agent.alert("here"), partition=1)
    assert told(receiver, 2)[1:] == [("here", "firing")]
    notifier.assign({0, 1})
    notifier.report(0, True)
    assert told(receiver, 3)[2:] == [("elsewhere", "firing")]


def test_secrets_in_urls_stay_out_of_logs_and_metrics(agent, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.respond = lambda body: 404
    closed = f"http://user:open-sesame@127.0.0.1:{free_port()}/open-sesame"
    agent.start(alertmanager=closed, **hook(f"{receiver.url}/open-sesame"))
    agent.commit(agent.alert("checkout"))
    failures = ("alertmanager.0 (ConnectionError)", "webhook.chat (HTTP 404)")
    wait_for(lambda: all(failure in caplog.text for failure in failures), "both to fail")
    assert "sesame" not in caplog.text + generate_latest(agent.registry).decode()


@pytest.mark.parametrize(
    "settings",
    [hook("hooks.example/open-sesame"), hook("http://hooks.example", headers={"X-Key": "open\nsesame"})],
)
def test_a_bad_webhook_is_refused_without_being_quoted(settings):
    with pytest.raises(ValidationError, match=r"webhooks\.chat") as refusal:
        Settings(**settings)
    assert "sesame" not in str(refusal.value)
