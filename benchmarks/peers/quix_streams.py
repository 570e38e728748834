"""Window digests in Quix Streams, exactly-once. It makes no roll-ups or alerts."""

import io
import json
import sys
from pathlib import Path

import fastavro
from fastdigest import TDigest
from quixstreams import Application
from quixstreams.models import Deserializer

SCHEMA = fastavro.parse_schema(json.loads(Path("schemas/event.avsc").read_text()))


class Events(Deserializer):
    def __call__(self, value, ctx):
        return fastavro.schemaless_reader(io.BytesIO(value[10:]), SCHEMA)


def summarize(window):
    digest = TDigest.from_values(window["value"])
    return {"start": window["start"], "p99.9": digest.quantile(0.999), "digest": digest.to_dict()}


def main(bootstrap, prefix, topic, state_directory):
    app = Application(
        broker_address=bootstrap,
        consumer_group=prefix,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=2,
        state_dir=state_directory,
    )
    events = app.topic(
        topic, value_deserializer=Events(), timestamp_extractor=lambda event, *_: event["timestamp"]
    )
    latencies = app.dataframe(events).apply(lambda event: event["latency_ms"])
    # Collecting a window's values avoids serializing its digest for each event.
    windows = latencies.tumbling_window(10_000, grace_ms=5_000).collect().final(closing_strategy="partition")
    windows.apply(summarize).to_topic(app.topic(f"{prefix}.digests"))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
