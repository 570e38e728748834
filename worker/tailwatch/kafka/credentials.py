"""Passwords, certificates and tokens, fetched from where the settings say. No error here quotes one."""

import asyncio
import pkgutil
import ssl
import time

from aiokafka.abc import AbstractTokenProvider

from tailwatch.config.kafka import KafkaSettings
from tailwatch.config.secret_files import read_secret
from tailwatch.model.errors import TailwatchError

_YEAR_S = 365 * 86_400


def password(kafka: KafkaSettings) -> str | None:
    return read_secret(kafka.password, kafka.password_file, "kafka.password_file")


def key_password(kafka: KafkaSettings) -> str | None:
    return read_secret(kafka.key_password, kafka.key_password_file, "kafka.key_password_file")


def tls_context(kafka: KafkaSettings) -> ssl.SSLContext:
    """Verifies the brokers' certificates and host names, and presents the client's if there is one."""
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
    except OSError as error:
        raise TailwatchError(f"cannot load kafka.ca_file {kafka.ca_file} as PEM: {error.strerror}") from None
    # Python 3.13 would refuse some private authorities that librdkafka accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if kafka.cert_file:
        files = f"kafka.cert_file {kafka.cert_file} with kafka.key_file {kafka.key_file}"
        try:
            # Given no password at all, OpenSSL would prompt for one.
            context.load_cert_chain(kafka.cert_file, kafka.key_file, key_password(kafka) or "")
        except ssl.SSLError:
            raise TailwatchError(
                f"cannot load {files}: they must be a matching PEM pair, "
                "and an encrypted key needs the right kafka.key_password"
            ) from None
        except OSError as error:
            raise TailwatchError(f"cannot read {files}: {error.strerror}") from None
    return context


class TokenHook(AbstractTokenProvider):  # type: ignore[misc]
    """The user's OAUTHBEARER function, in the form that each client calls."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self._name = f"kafka.token_hook {kafka.token_hook}"
        self._extensions = kafka.token_extensions
        try:
            self._hook = pkgutil.resolve_name(str(kafka.token_hook))
        except (ImportError, AttributeError, ValueError) as error:
            raise TailwatchError(f"cannot load {self._name}: {error}; is it on PYTHONPATH?") from None

    def fetch(self) -> tuple[str, float]:
        """A token and its expiry in epoch seconds. Blocks for as long as the hook does."""
        try:
            result = self._hook()
        except Exception as error:
            # The exception's text may quote a client secret.
            raise TailwatchError(f"{self._name} raised {type(error).__name__}; call it to see why") from None
        match result:
            case (str(token), int(expiry_s) | float(expiry_s)) if 0 < expiry_s - time.time() < 100 * _YEAR_S:
                return token, float(expiry_s)
        raise TailwatchError(f"{self._name} must return a token and a future expiry in epoch seconds")

    def for_librdkafka(self, _config: str | None) -> tuple[str, float, str, dict[str, str]]:
        return *self.fetch(), "tailwatch", self._extensions

    async def token(self) -> str:
        return (await asyncio.to_thread(self.fetch))[0]

    def extensions(self) -> dict[str, str]:
        return self._extensions
