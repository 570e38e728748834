import pytest

from tailwatch.config.settings import Settings
from tests.kafka.security.broker import KEY_PASSWORD, PASSWORD, SecureBroker


@pytest.fixture(scope="package")
def broker(tmp_path_factory):
    with SecureBroker(tmp_path_factory.mktemp("secure-kafka")) as broker:
        for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
            broker.set_password("tailwatch", PASSWORD, mechanism)
        yield broker


@pytest.fixture
def topic(broker, prefix):
    broker.create_topic(f"{prefix}-events")
    return f"{prefix}-events"


@pytest.fixture(scope="package")
def login(broker):
    """Builds the settings of one way to log in, with changes to its `kafka` section."""
    cert_file, key_file = broker.authority.issue("tailwatch", password=KEY_PASSWORD)
    password_file = broker.directory / "password"
    password_file.write_text(PASSWORD + "\n")
    ways = {
        "PLAIN": {"username": "tailwatch", "password": PASSWORD},
        "SCRAM-SHA-256": {"username": "tailwatch", "password_file": password_file},
        "SCRAM-SHA-512": {"username": "tailwatch", "password": PASSWORD},
        "OAUTHBEARER": {
            "token_hook": "tests.kafka.security.tokens:valid",
            "token_extensions": {"pool": "a1"},
        },
        "certificate": {"cert_file": cert_file, "key_file": key_file, "key_password": KEY_PASSWORD},
    }

    def settings(way, listener=None, **changes):
        sasl = way != "certificate"
        kafka = {"security_protocol": "SSL", "ca_file": broker.authority.file, **ways[way]}
        if sasl:
            kafka |= {"security_protocol": "SASL_SSL", "sasl_mechanism": way}
        listeners = {"plain": broker.bootstrap, **broker.addresses}
        return Settings(
            bootstrap=listeners[listener or ("sasl" if sasl else "mutual")], kafka=kafka | changes
        )

    return settings
