"""Token hooks. Kafka's built-in OAUTHBEARER validator takes unsigned JSON web tokens."""

import base64
import json
import time

SECRET = "hook-secret-8c1f"
issued = []


def _token(lifetime_s, name="tailwatch"):
    now = time.time()
    parts = ({"alg": "none"}, {"sub": name, "iat": now - 60, "exp": now + lifetime_s})
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)
    issued.append(".".join(encoded) + ".")
    return issued[-1]


def valid():
    return _token(600), time.time() + 600


def short_lived():
    return _token(3), time.time() + 3


def renamed_each_time():
    return _token(600, f"session-{len(issued)}"), time.time() + 2


def expired():
    return _token(-30), time.time() + 600


def in_milliseconds():
    return _token(600), (time.time() + 600) * 1000


def without_expiry():
    return _token(600)


def failing():
    raise PermissionError(f"the client secret {SECRET} is wrong")
