"""Where alerts are delivered, beyond `alertmanager`."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from tailwatch.config.section import Section


def check_url(url: str) -> str:
    """Raises ValueError, which does not quote the URL: it may hold a secret."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("must be a URL such as http://HOST:PORT or https://HOST/PATH")
    return url


def _check_secret_url(url: SecretStr) -> SecretStr:
    return SecretStr(check_url(url.get_secret_value().strip()))


def _check_header(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("must be one line of ASCII")
    return SecretStr(text)


_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$", max_length=64)]
Headers = dict[_Name, Annotated[SecretStr, AfterValidator(_check_header)]]


class WebhookSettings(Section):
    url: Annotated[SecretStr, AfterValidator(_check_secret_url)]
    """Gets one POST of JSON for each alert that fires or resolves."""
    headers: Headers = Field(default_factory=dict)
    """Sent with each POST, such as `Authorization`."""


class NotifySettings(Section):
    webhooks: dict[_Name, WebhookSettings] = Field(default_factory=dict)
    """Webhooks by name. A webhook's position in the alerts topic is kept under its name."""
    alertmanager_headers: Headers = Field(default_factory=dict)
    """Sent with each POST to Alertmanager, such as `Authorization`."""
    heartbeat: bool = False
    """Send Alertmanager a TailwatchHeartbeat alert for each partition, only while the pipeline moves."""
    external_url: Annotated[str, AfterValidator(check_url)] | None = None
    """Where people reach Tailwatch's page. Alertmanager links each alert to it."""
