"""A commit's records for the digests and rollups topics."""

from collections.abc import Iterable, Iterator

from tailwatch.core.windows.digest_records import digest_records
from tailwatch.core.windows.tier import Closed
from tailwatch.kafka.job import Job
from tailwatch.kafka.transactions import Outgoing


def digest_output(job: Job, spans: Iterable[Closed]) -> Iterator[Outgoing]:
    topics = job.settings.topics
    for closed in spans:
        topic = topics.rollups if closed.kind == "rollup" and topics.rollups else topics.digests
        for record in digest_records(closed, job.origin):
            yield job.keyed(topic, record["service"], job.writer.encode("digest", topic, record))
