import pytest
from confluent_kafka import Producer

from tailwatch.config.load import validated
from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import connect, producer_config
from tailwatch.model.errors import TailwatchError


def test_options_override_tuning_and_are_kept_secret():
    options = {"linger.ms": 70, "socket.keepalive.enable": True, "ssl.keystore.password": "hush"}
    settings = Settings(kafka={"compression": "zstd", "client_rack": "zone-b", "options": options})
    config = producer_config(settings, {"linger.ms": 5})
    wanted = {"linger.ms": "70", "socket.keepalive.enable": "true", "client.rack": "zone-b"}
    assert (wanted | {"compression.type": "zstd"}).items() <= config.items()
    assert "hush" not in repr(settings)


@pytest.mark.parametrize(
    ("option", "message"),
    [("isolation.level", "exact counts depend on it"), ("client.rack", "set kafka.client_rack in place")],
)
def test_an_option_that_would_mislead_is_refused(option, message):
    with pytest.raises(TailwatchError, match=message):
        validated(Settings, {"kafka": {"options": {option: "x"}}})


def test_a_misspelled_option_is_named(bootstrap):
    with pytest.raises(TailwatchError, match=r"lingr\.ms"):
        connect(Settings(bootstrap=bootstrap, kafka={"options": {"lingr.ms": 5}}))


def test_a_topic_that_takes_only_small_batches_shows_that_the_codec_applies(job):
    job.create(topic := f"{job.prefix}-small", 1, max_message_bytes=2000)
    errors = {}
    for codec in ("none", "zstd"):
        producer = Producer(producer_config(Settings(bootstrap=job.bootstrap, kafka={"compression": codec})))
        producer.produce(
            topic, bytes(50_000), on_delivery=lambda error, _, at=codec: errors.update({at: error})
        )
        producer.flush(60)
    assert (errors["none"].name(), errors["zstd"]) == ("MSG_SIZE_TOO_LARGE", None)
