"""What librdkafka's connection errors mean, and which setting to look at."""

import re
from collections.abc import Iterable

from confluent_kafka import KafkaError

from tailwatch.config.settings import Settings

# Asking again cannot change these answers. librdkafka tells them apart only in its text.
_REFUSALS = {
    "Unsupported SASL mechanism": "does not offer this kafka.sasl_mechanism",
    r"SASL authentication error: (?!.*Local: )": "refused the login; check the name, password or token",
    "certificate verify failed": "is not trusted; check kafka.ca_file and the host name",
    "alert (bad certificate|certificate|unknown ca)": (
        "refused the client certificate; check kafka.cert_file and kafka.key_file"
    ),
}
# Worded as a refusal, though the next connection may succeed: Amazon MSK's limit on new logins, and a
# session that was renewed under another name, as happens when an AWS role is assumed anew.
_PASSING_REFUSALS = {
    "Too many connects": "is limiting new logins; try again, with fewer workers starting at once",
    "Cannot change principals": "saw the login's name change; with AWS roles, set AWS_ROLE_SESSION_NAME",
}
# These also come and go as a broker restarts or a session is renewed.
_SYMPTOMS = {
    "not valid in current SASL state": "expects no SASL login; check kafka.security_protocol",
    "SSL handshake failed": "did not complete a TLS handshake; check kafka.security_protocol and the port",
    "Disconnected|Invalid response size": "hung up; check that kafka.security_protocol matches its listener",
    "Failed to resolve|Connect to .* failed|timed out": "is unreachable; check --bootstrap",
}


def is_refusal(error: KafkaError) -> bool:
    return not may_pass(error.str()) and any(re.search(pattern, error.str()) for pattern in _REFUSALS)


def may_pass(refusal: str) -> bool:
    return any(pattern in refusal for pattern in _PASSING_REFUSALS)


def explain(errors: Iterable[KafkaError], settings: Settings) -> str:
    """One line on the most telling of the errors that a client met while connecting."""
    kafka = f"Kafka at {settings.bootstrap} ({settings.kafka.security_protocol})"
    texts = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    for pattern, meaning in (_PASSING_REFUSALS | _REFUSALS | _SYMPTOMS).items():
        for text in texts:
            if re.search(pattern, text):
                return f"{kafka} {meaning} ({_gist(text)})"
    detail = f" ({_gist(texts[-1])})" if texts else ""
    return f"{kafka} did not answer; check that kafka.security_protocol matches its listener{detail}"


def _gist(text: str) -> str:
    """Without the connection's name in front and its timings behind."""
    return re.sub(r"^\S+: | \(after \d+ms in state .*", "", " ".join(text.split()))
