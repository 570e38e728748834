"""Who runs on which loads, and how each is built and started."""

import hashlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from benchmarks.harness.process import HOME, ingest_group, worker_command
from benchmarks.throughput.loads import LOADS, Load
from tailwatch.model.avro_schemas import load_schema
from tests.support.maven import classpath
from tests.support.programs import REPOSITORY, require

PEERS = REPOSITORY / "benchmarks" / "peers"
JARS = ("org.apache.kafka:kafka-streams:4.1.1", "com.tdunning:t-digest:3.3", "org.slf4j:slf4j-simple:1.7.36")


@dataclass(frozen=True)
class Job:
    bootstrap: str
    prefix: str
    topic: str
    state_directory: str
    load: Load


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    command: Callable[[Job], list[str]]
    loads: tuple[str, ...] = ("base",)
    group: Callable[[str], str] = str  # the consumer group, from the prefix
    needs_topics: tuple[str, ...] = ()
    # For one too slow to finish the load: CPU seconds of warm-up before a sample. Its output is not checked.
    sample_after_s: float | None = None


def _tailwatch(reader, job):
    # The idle timeout only decides how soon the last windows close once the topic has been read.
    flags = [
        "--reader",
        reader,
        "--idle-timeout",
        "1s",
        *(["--group-by", "route"] if job.load.routes else []),
    ]
    return worker_command(job.bootstrap, job.prefix, job.topic, *flags)


def _kafka_streams(main_class, job):
    properties = {
        "bootstrap": job.bootstrap,
        "prefix": job.prefix,
        "input": job.topic,
        "stateDir": job.state_directory,
        "groupBy": "route" if job.load.routes else "",
        "digestHeader": load_schema("digest").header.hex(),
        "org.slf4j.simpleLogger.defaultLogLevel": "warn",
    }
    # A MergingDigest takes 12 KB or more, a series has up to three open, and the collector needs room.
    heap_mb = 320 + 20 * job.load.routes
    return [
        *(require("java"), f"-Xms{heap_mb}m", f"-Xmx{heap_mb}m", "-XX:+UseSerialGC"),
        *(f"-D{name}={value}" for name, value in properties.items()),
        *("-cp", _java_classpath(), main_class),
    ]


def _python_peer(python, script, job):
    return [python(), str(PEERS / script), job.bootstrap, job.prefix, job.topic, job.state_directory]


@cache
def _java_classpath():
    sources = sorted(PEERS.glob("*.java"))
    jars = classpath(*JARS)
    classes = _built("classes", sources, lambda to: [[require("javac"), "-cp", jars, "-d", to, *sources]])
    return f"{classes}:{jars}"


@cache
def _peers_python():
    requirements = PEERS.parent / "requirements.txt"

    def steps(to):
        yield [sys.executable, "-m", "venv", to]
        yield [to / "bin" / "python", "-m", "pip", "install", "-q", "-r", requirements]

    return str(_built("venv", [requirements], steps) / "bin" / "python")


def _built(name, sources, steps) -> Path:
    """A cached directory, made by `steps(directory)` whenever the sources change."""
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    directory = HOME / f"{name}-{version}"
    if not (directory / "built").exists():
        for command in steps(directory):
            subprocess.run(command, check=True)
        (directory / "built").touch()
    return directory


CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender("tailwatch", "Tailwatch", partial(_tailwatch, "batch"), tuple(LOADS), ingest_group),
        Contender(
            "streams",
            "Kafka Streams, tuned",
            partial(_kafka_streams, "TunedStreams"),
            loads=("base", "traces", "small", "json", "2k", "20k"),
            needs_topics=("digests", "rollups", "alerts"),
        ),
        Contender(
            "confluent",
            "Tailwatch, confluent reader",
            partial(_tailwatch, "confluent"),
            group=ingest_group,
            sample_after_s=5,
        ),
        Contender(
            "dsl",
            "Kafka Streams DSL",
            partial(_kafka_streams, "DslStreams"),
            needs_topics=("digests",),
            sample_after_s=20,
        ),
        Contender(
            "quix",
            "Quix Streams",
            partial(_python_peer, _peers_python, "quix_streams.py"),
            needs_topics=("digests",),
            sample_after_s=2,
        ),
        Contender(
            "faust",
            "Plain Faust",
            partial(_python_peer, lambda: sys.executable, "plain_faust.py"),
            sample_after_s=2,
        ),
    )
}
