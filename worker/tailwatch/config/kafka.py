"""How to log in to Kafka, and how to talk to it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from tailwatch.config.section import Section

_TLS = ("ca_file", "cert_file", "key_file", "key_password", "key_password_file")
_PASSWORD = ("username", "password", "password_file")
_TOKEN = ("token_hook", "token_extensions")
# Counting each event once rests on these.
_FIXED_OPTIONS = (
    *("acks", "request.required.acks", "enable.idempotence", "transactional.id", "transaction.timeout.ms"),
    *("isolation.level", "auto.offset.reset", "enable.auto.commit", "enable.auto.offset.store"),
    *("group.id", "group.instance.id", "group.protocol", "partition.assignment.strategy"),
    *("enable.partition.eof", "check.crcs", "allow.auto.create.topics", "delivery.report.only.error"),
)
# A setting reaches both client libraries, where an option reaches only librdkafka.
_SETTING_OF_OPTION = {
    **dict.fromkeys(("bootstrap.servers", "metadata.broker.list"), "bootstrap"),
    **dict.fromkeys(("compression.type", "compression.codec"), "kafka.compression"),
    **dict.fromkeys(("sasl.mechanism", "sasl.mechanisms"), "kafka.sasl_mechanism"),
    "session.timeout.ms": "session_timeout",
    "client.id": "kafka.client_id",
    "client.rack": "kafka.client_rack",
    "security.protocol": "kafka.security_protocol",
    "sasl.username": "kafka.username",
    "sasl.password": "kafka.password",
    "ssl.ca.location": "kafka.ca_file",
    "ssl.certificate.location": "kafka.cert_file",
    "ssl.key.location": "kafka.key_file",
    "ssl.key.password": "kafka.key_password",
}


class KafkaSettings(Section):
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """What the brokers' listener speaks."""

    ca_file: Path | None = None
    """PEM certificates to trust in place of the system's."""
    cert_file: Path | None = None
    """A PEM client certificate, for mutual TLS."""
    key_file: Path | None = None
    """The client certificate's PEM private key."""
    key_password: SecretStr | None = None
    """Unlocks an encrypted private key."""
    key_password_file: Path | None = None
    """A file that holds the private key's password."""

    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    """How to log in on a SASL listener."""
    username: str | None = None
    """The login name for PLAIN and SCRAM."""
    password: SecretStr | None = None
    """The password for PLAIN and SCRAM."""
    password_file: Path | None = None
    """A file that holds the password."""
    token_hook: str | None = Field(default=None, pattern=r"^[\w.]+:\w+$")
    """For OAUTHBEARER: a `module:function` that returns a token and its expiry in epoch seconds."""
    token_extensions: dict[str, str] = Field(default_factory=dict)
    """SASL extensions to send with each token."""

    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "lz4"
    """The codec of everything that Tailwatch writes."""
    client_id: str = "tailwatch"
    """The name that brokers know these clients by, as in quotas."""
    client_rack: str | None = None
    """This worker's rack or zone. Brokers with a rack-aware selector then serve it from a replica there."""
    options: dict[str, SecretStr] = Field(default_factory=dict)
    """Further librdkafka properties, such as `linger.ms`. They override Tailwatch's own tuning."""

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @field_validator("security_protocol", "sasl_mechanism", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.upper() if isinstance(name, str) else name

    @field_validator("options", mode="before")
    @classmethod
    def _check_options(cls, options: object) -> object:
        if not isinstance(options, dict):
            return options
        for name in options:
            if name in _FIXED_OPTIONS:
                raise ValueError(f"{name} cannot be changed, as exact counts depend on it")
            if name in _SETTING_OF_OPTION:
                raise ValueError(f"set {_SETTING_OF_OPTION[name]} in place of {name}")
        # YAML reads `true` and `5` as a boolean and a number.
        return {
            name: str(value).lower() if isinstance(value, int) else value for name, value in options.items()
        }

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if not self.uses_tls:
            self._refuse(_TLS, "security_protocol SSL or SASL_SSL")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together")
        if self.key_password and self.key_password_file:
            raise ValueError("set key_password or key_password_file, not both")
        return self

    @model_validator(mode="after")
    def _check_sasl(self) -> Self:
        if not self.security_protocol.startswith("SASL"):
            self._refuse(
                ("sasl_mechanism", *_PASSWORD, *_TOKEN), "security_protocol SASL_SSL or SASL_PLAINTEXT"
            )
        elif not self.sasl_mechanism:
            raise ValueError(f"security_protocol {self.security_protocol} needs a sasl_mechanism")
        elif self.sasl_mechanism == "OAUTHBEARER":
            self._refuse(_PASSWORD, "sasl_mechanism PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
            if not self.token_hook:
                raise ValueError("OAUTHBEARER needs a token_hook")
        else:
            self._refuse(_TOKEN, "sasl_mechanism OAUTHBEARER")
            if not self.username or bool(self.password) == bool(self.password_file):
                raise ValueError(
                    f"{self.sasl_mechanism} needs a username, and either password or password_file"
                )
        return self

    def _refuse(self, names: tuple[str, ...], needed: str) -> None:
        """A setting that would be ignored must not leave its author believing that it protects them."""
        for name in names:
            if getattr(self, name):
                raise ValueError(f"{name} needs {needed}")
