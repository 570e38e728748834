import asyncio
import logging
import time
from contextlib import suppress

import pytest
from aiokafka import AIOKafkaClient, AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaConnectionError
from confluent_kafka import KafkaException, Producer

from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import aiokafka_config, confluent_config, connect, raise_if_refused
from tailwatch.model.errors import TailwatchError
from tests.kafka.security import tokens
from tests.kafka.security.broker import KEY_PASSWORD, PASSWORD
from tests.kafka.security.certificates import Authority
from tests.support.programs import free_port, wait_for

WRONG = "wrong-secret-77e0"


@pytest.fixture
def topic(broker, prefix):
    broker.create_topic(prefix)
    kinds = ("TOPIC", "TRANSACTIONAL_ID")
    broker.allow("tailwatch", [(kind, prefix, "LITERAL", "ALL") for kind in kinds])
    return prefix


def write(producer, topic):
    producer.begin_transaction()
    producer.produce(topic, b"hello", partition=0)
    producer.commit_transaction(60)


def transactional_producer(settings, topic):
    producer = Producer(confluent_config(settings) | {"transactional.id": topic})
    producer.init_transactions(60)
    return producer


async def read_first(settings, topic):
    async with AIOKafkaConsumer(**aiokafka_config(settings), auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        return (await asyncio.wait_for(consumer.getone(), 60)).value


def failure(settings, **options):
    with pytest.raises(TailwatchError) as caught:
        connect(settings, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert not any(secret in message for secret in (PASSWORD, KEY_PASSWORD, WRONG, tokens.SECRET))
    assert not any(token in message for token in tokens.issued)
    return message


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "certificate"])
def test_one_login_serves_both_clients_and_stays_out_of_debug_logs(login, topic, way, caplog):
    caplog.set_level(logging.DEBUG)
    settings = login(way)
    assert topic in connect(settings).list_topics(timeout=60).topics
    write(transactional_producer(settings, topic), topic)
    assert asyncio.run(read_first(settings, topic)) == b"hello"
    for secret in (PASSWORD, KEY_PASSWORD, *tokens.issued):
        assert secret not in caplog.text + repr(settings)


def test_a_producer_that_is_never_polled_outlives_its_first_token(login, topic):
    settings = login("OAUTHBEARER", token_hook="tests.kafka.security.tokens:short_lived")
    producer = transactional_producer(settings, topic)
    before = len(tokens.issued)
    wait_for(lambda: len(tokens.issued) >= before + 2, "two renewals")
    write(producer, topic)
    raise_if_refused()


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("PLAIN", {"password": WRONG}, "refused the login"),
        ("SCRAM-SHA-512", {"password": WRONG}, "refused the login"),
        ("SCRAM-SHA-512", {"username": "nobody"}, "refused the login"),
        ("OAUTHBEARER", {"token_hook": "tests.kafka.security.tokens:expired"}, "refused the login"),
        ("OAUTHBEARER", {"token_hook": "tests.kafka.security.tokens:failing"}, "raised PermissionError"),
        ("OAUTHBEARER", {"token_hook": "tests.kafka.security.tokens:in_milliseconds"}, "in epoch seconds"),
        ("OAUTHBEARER", {"token_hook": "tests.kafka.security.tokens:without_expiry"}, "in epoch seconds"),
        ("OAUTHBEARER", {"token_hook": "tests.kafka.security.tokens:absent"}, "cannot load kafka.token_hook"),
        ("PLAIN", {"ca_file": None}, "not trusted"),
        ("PLAIN", {"ca_file": "absent.pem"}, "cannot load kafka.ca_file absent.pem"),
        ("PLAIN", {"listener": "misnamed"}, "not trusted"),
        ("SCRAM-SHA-256", {"password_file": "absent"}, "cannot read kafka.password_file absent"),
        ("certificate", {"cert_file": None, "key_file": None}, "refused the client certificate"),
        ("certificate", {"key_password": WRONG}, "needs the right kafka.key_password"),
        ("certificate", {"key_password": None}, "needs the right kafka.key_password"),
    ],
)
def test_bad_credentials_are_named_without_waiting_for_the_timeout(login, way, changes, cause, capfd):
    started = time.monotonic()
    assert cause in failure(login(way, **changes), timeout_s=60)
    assert time.monotonic() - started < 60
    assert capfd.readouterr().err == ""


def test_a_client_certificate_from_another_authority_is_named(login, tmp_path):
    cert_file, key_file = Authority(tmp_path, "stranger").issue("tailwatch")
    assert "client certificate" in failure(login("certificate", cert_file=cert_file, key_file=key_file))


def test_the_wrong_protocol_is_named(broker, login):
    clear_sasl = login("PLAIN", "plain", security_protocol="SASL_PLAINTEXT", ca_file=None)
    tls_to_clear = login("PLAIN", "plain")
    clear_to_tls = Settings(bootstrap=broker.addresses["sasl"])
    no_login = login("certificate", "sasl")
    for settings in (clear_sasl, tls_to_clear, clear_to_tls, no_login):
        assert "kafka.security_protocol" in failure(settings, timeout_s=1)


def test_an_unreachable_broker_is_named():
    assert "is unreachable" in failure(Settings(bootstrap=f"127.0.0.1:{free_port()}"), timeout_s=0.5)


async def bootstrap_aiokafka(settings):
    client = AIOKafkaClient(**aiokafka_config(settings))
    try:
        await client.bootstrap()
    finally:
        await client.close()


def test_aiokafka_checks_the_host_name_too(login, caplog):
    with pytest.raises(KafkaConnectionError):
        asyncio.run(bootstrap_aiokafka(login("certificate", "misnamed")))
    assert "IP address mismatch" in caplog.text


def test_a_login_refused_to_aiokafka_is_raised(login):
    with pytest.raises(KafkaConnectionError):
        asyncio.run(bootstrap_aiokafka(login("PLAIN", password=WRONG)))
    with pytest.raises(TailwatchError, match="no longer accepts"):
        raise_if_refused()


def test_a_password_changed_under_a_running_client_is_raised(broker, login):
    broker.set_password("rotated", PASSWORD)
    settings = login("SCRAM-SHA-512", username="rotated")
    producer = Producer(confluent_config(settings))
    producer.list_topics(timeout=60)
    broker.set_password("rotated", WRONG)

    def keep_working():
        with suppress(KafkaException):
            producer.list_topics(timeout=0.5)
        producer.poll(0)
        raise_if_refused()

    with pytest.raises(TailwatchError, match="no longer accepts"):
        wait_for(keep_working, "the refusal")
