"""Slack's incoming webhooks and PagerDuty's Events API v2, as strict as their docs."""

import json
import re
import threading
import time
from datetime import datetime

from tests.support.alertmanager import Receiver

ROUTING_KEY = "0123456789abcdef" * 2


class _StrictReceiver(Receiver):
    """`faults` lists each POST that broke a rule or came too soon."""

    def __init__(self, posts_a_second, accepted, too_soon):
        super().__init__(self._answer)
        self.faults, self._lock = [], threading.Lock()
        self._posts_a_second, self._accepted, self._too_soon = posts_a_second, accepted, too_soon
        self._allowance, self._asked_at_s = 2, time.monotonic()  # both allow short bursts

    def _answer(self, body):
        with self._lock:
            waited_s, self._asked_at_s = time.monotonic() - self._asked_at_s, time.monotonic()
            self._allowance = min(self._allowance + waited_s * self._posts_a_second, 2)
            if self._allowance < 1:
                self.faults.append("too soon")
                return self._too_soon
            self._allowance -= 1
            try:
                self._take(body)
            except (AssertionError, KeyError, TypeError, ValueError) as fault:
                self.faults.append(repr(fault))
                return 400
            return self._accepted


class MockSlack(_StrictReceiver):
    def __init__(self):
        super().__init__(1, 200, (429, {"Retry-After": "1"}))

    @property
    def settings(self):
        return {"format": "slack", "url": self.url}

    @property
    def texts(self):
        return [body["text"] for body in self.bodies]

    def _take(self, body):
        assert 0 < len(body["text"]) <= 4000, "no text, or more than one message holds"
        without_links = re.sub(r"<https?://[^\s<>|]+\|[^<>]+>", "", body["text"])
        assert not re.search("[<>]", without_links), "a mention, or markup that is not escaped"
        assert not re.search("&(?!amp;|lt;|gt;)", body["text"]), "an ampersand that is not escaped"


class MockPagerDuty(_StrictReceiver):
    """`open` holds the first event of each open incident, and `opened` that of every incident."""

    def __init__(self):
        super().__init__(120 / 60, 202, 429)
        self.open, self.opened = {}, []

    @property
    def settings(self):
        return {"format": "pagerduty", "url": self.url, "routing_key": ROUTING_KEY}

    def _take(self, body):
        assert len(json.dumps(body)) <= 512_000
        assert body["routing_key"] == ROUTING_KEY
        key = body["dedup_key"]
        assert 0 < len(key) <= 255
        if body["event_action"] == "resolve":
            self.open.pop(key, None)
            return
        payload = body["payload"]
        assert body["event_action"] == "trigger"
        assert 0 < len(payload["summary"]) <= 1024
        assert payload["source"]
        assert payload["severity"] in ("critical", "error", "warning", "info")
        assert datetime.fromisoformat(payload["timestamp"])
        assert isinstance(payload["custom_details"], dict)
        assert all(link["href"] for link in body.get("links", ()))
        if self.open.setdefault(key, body) is body:
            self.opened.append(body)
