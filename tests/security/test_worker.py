"""The whole worker on a secured broker, with only the documented ACLs."""

import os

import pytest

from tests.security.acls import documented_acls
from tests.security.broker import KEY_PASSWORD, PASSWORD
from tests.security.inputs import event, produce, variables
from tests.support.job import tailwatch
from tests.support.outputs import read_output
from tests.support.programs import wait_for
from tests.support.worker import QUICK_FLAGS, Worker


@pytest.fixture
def topic(broker, prefix):
    broker.create_topic(f"{prefix}-events")
    return f"{prefix}-events"


@pytest.fixture
def flags(prefix, topic):
    return "--prefix", prefix, "--input-topic", topic, "--threshold", "10ms", *QUICK_FLAGS


def counted(broker, prefix):
    return sum(record["count"] for record in read_output(broker.bootstrap, prefix, "digests"))


@pytest.mark.parametrize(("way", "reader"), [("OAUTHBEARER", "batch"), ("certificate", "confluent")])
def test_the_documented_acls_are_enough(broker, login, prefix, topic, flags, tmp_path, way, reader):
    broker.allow("tailwatch", documented_acls(prefix, topic))
    produce(broker.bootstrap, topic, [*(event() for _ in range(200)), b"junk"])
    env = variables(login(way))
    with Worker(tmp_path, *flags, "--reader", reader, "--log-level", "debug", env=env) as worker:
        wait_for(lambda: counted(broker, prefix) == 200, "the digests")
        wait_for(lambda: read_output(broker.bootstrap, prefix, "alerts"), "the alert")
        assert len(read_output(broker.bootstrap, prefix, "dead-letters")) == 1
        assert worker.stop() == 0
    assert KEY_PASSWORD not in worker.log
    assert "eyJ" not in worker.log  # how every token begins
    assert "authorization failed" not in worker.log.lower()


def test_a_worker_exits_with_the_reason_when_its_password_is_changed(
    broker, login, prefix, topic, flags, tmp_path
):
    broker.set_password(prefix, PASSWORD)
    broker.allow(prefix, documented_acls(prefix, topic))
    produce(broker.bootstrap, topic, [event()])
    env = variables(login("SCRAM-SHA-512", username=prefix))
    with Worker(tmp_path, *flags, "--log-level", "debug", env=env) as worker:
        wait_for(lambda: counted(broker, prefix) == 1, "the digest")
        assert tailwatch("check", "--connect", *flags, env=os.environ | env).returncode == 0
        assert (
            "error   state: "
            in tailwatch("check", "--connect", *flags, "--window", "5s", env=os.environ | env).stdout
        )
        broker.set_password(prefix, "another")
        assert worker.wait_exit() == 1
    assert "credentials" in worker.log.splitlines()[-1]
    assert PASSWORD not in worker.log
