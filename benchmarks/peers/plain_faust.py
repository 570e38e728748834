"""The least that a plain Faust agent could do: count each event in a table, at least once."""

import io
import json
import sys
from pathlib import Path

import fastavro
import faust

SCHEMA = fastavro.parse_schema(json.loads(Path("schemas/event.avsc").read_text()))


def main(bootstrap, prefix, topic, state_directory):
    app = faust.App(
        prefix,
        broker=f"kafka://{bootstrap}",
        store="memory://",
        datadir=state_directory,
        topic_partitions=4,
        web_enabled=False,
    )
    counts = app.Table("counts", default=int)

    @app.agent(app.topic(topic, key_serializer="raw", value_serializer="raw"))
    async def count(values):
        async for value in values:
            event = fastavro.schemaless_reader(io.BytesIO(value[10:]), SCHEMA)
            counts[f"{event['service']}|{event['timestamp'] // 10_000}"] += 1

    faust.Worker(app, loglevel="warning").execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
