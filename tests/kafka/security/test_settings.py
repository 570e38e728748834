import pytest

from tailwatch.config.load import load_settings
from tailwatch.config.settings import Settings
from tailwatch.kafka.connection import aiokafka_config, confluent_config
from tailwatch.model.errors import TailwatchError

SECRET = "settings-secret-19ab"
SCRAM = {"security_protocol": "SASL_SSL", "sasl_mechanism": "SCRAM-SHA-512", "username": "tailwatch"}


@pytest.mark.parametrize(
    ("kafka", "cause"),
    [
        ({"password": SECRET}, "password needs security_protocol SASL_SSL"),
        ({"ca_file": "ca.pem"}, "ca_file needs security_protocol SSL"),
        ({"security_protocol": "SSL", "cert_file": "a.pem"}, "go together"),
        ({"security_protocol": "SASL_SSL", "password": SECRET}, "needs a sasl_mechanism"),
        (SCRAM, "either password or password_file"),
        (SCRAM | {"password": SECRET, "password_file": "a"}, "either password or password_file"),
        (SCRAM | {"password": SECRET, "token_hook": "a:b"}, "token_hook needs sasl_mechanism OAUTHBEARER"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}, "needs a token_hook"),
    ],
)
def test_incomplete_or_ignored_settings_are_refused_without_quoting_secrets(kafka, cause):
    with pytest.raises(TailwatchError, match=cause) as caught:
        load_settings(None, {"kafka": kafka})
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("password", [SECRET, "12345", '{"a": 1}', " null "])
def test_a_password_from_a_variable_reaches_both_clients_unchanged(monkeypatch, password):
    monkeypatch.setenv("TAILWATCH_KAFKA__PASSWORD", password)
    settings = load_settings(None, {"kafka": SCRAM | {"security_protocol": "sasl_ssl"}})
    assert confluent_config(settings)["sasl.password"] == password
    assert aiokafka_config(settings)["sasl_plain_password"] == password


def test_a_password_file_loses_only_its_byte_order_mark_and_line_ending(tmp_path):
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf two words \r\n")
    settings = Settings(kafka=SCRAM | {"password_file": tmp_path / "password"})
    assert confluent_config(settings)["sasl.password"] == " two words "
