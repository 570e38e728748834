"""One POST for each alert record: in order within a partition, and at least once."""

from tailwatch.core.slo.wording import subject, summary
from tailwatch.model.alerts import alert_json
from tailwatch.notify.target import Target
from tailwatch.runtime.wall_clock import now_ms


class Webhook(Target):
    def _deliver(self) -> bool:
        with self.lock:
            heads = [
                (outbox, entry)
                for outbox in self.outboxes.values()
                if (entry := next(outbox.due(now_ms()), None))
            ]
        if not heads:
            return False
        outbox, entry = min(heads, key=lambda head: head[1].written_ms)
        record = entry.record
        body = alert_json(record) | {"summary": f"{subject(record)}: {summary(record)}"}
        self._post(body, {"Idempotency-Key": record["id"]})
        with self.lock:
            outbox.done(entry)
        return True
