"""`tailwatch export`"""

import math
import sys
from typing import Annotated, Literal

import typer

from tailwatch.cli.options import with_settings
from tailwatch.cli.tail import ServiceFlag, TopicFlag
from tailwatch.cli.terminal import err, printable
from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError
from tailwatch.model.times import parse_time_ms

Format = Literal["csv", "dunning", "elasticsearch-histogram", "elasticsearch-tdigest", "postgres"]


@with_settings("bootstrap", "prefix", "registry")
def export(
    settings: Settings,
    output: Annotated[
        Literal["digests", "rollups"], typer.Argument(help="The output to export.")
    ] = "digests",
    form: Annotated[Format, typer.Option("--format", help="Quantiles, or another system's digest.")] = "csv",
    since: Annotated[
        str | None, typer.Option("--from", help="Only records that start at or after this ISO 8601 time.")
    ] = None,
    until: Annotated[
        str | None, typer.Option("--to", help="Only records that start before this time.")
    ] = None,
    services: ServiceFlag = None,
    topic: TopicFlag = None,
) -> None:
    """Write digests for Druid, Elasticsearch or PostgreSQL, or quantiles as CSV, to standard output."""
    from rich.progress import Progress

    from tailwatch.kafka.follow import Follower
    from tailwatch.outputs.encodings import OutputReader
    from tailwatch.outputs.exports import EXPORTS

    from_ms, to_ms = _time_ms("--from", since, 0), _time_ms("--to", until, math.inf)
    if from_ms >= to_ms:
        raise TailwatchError("--from must be before --to")
    topic = topic or getattr(settings.topics, output)
    reader, (header, line_of) = OutputReader(settings), EXPORTS[form]
    written, skipped, first_fault = 0, 0, ""
    progress = Progress(
        console=err, transient=True, redirect_stdout=False, disable=sys.stdout.isatty() or not err.is_terminal
    )
    with Follower(settings, topic) as follower, progress:
        total = follower.remaining
        task = progress.add_task("Exporting", total=total)
        _write(header)
        for fetched in follower.until_end():
            try:
                record = reader.decode("digest", fetched.value)
                if from_ms <= record["start"] < to_ms and (not services or record["service"] in services):
                    _write(line_of(record))
                    written += 1
            except ValueError as error:
                skipped += 1
                first_fault = first_fault or f"[{fetched.partition}]@{fetched.offset}: {error}"
            progress.update(task, completed=total - follower.remaining)
    sys.stdout.flush()
    err.print(f"Exported {written:,} records from {topic}.", soft_wrap=True)
    if skipped:
        raise TailwatchError(
            f"{skipped:,} of the records could not be read; the first is {topic}{first_fault}"
        )


def _time_ms(flag: str, text: str | None, default: float) -> float:
    try:
        return default if text is None else parse_time_ms(text)
    except ValueError:
        raise TailwatchError(
            f"{flag} needs an ISO 8601 time such as 2026-01-05T10:00Z, not {text!r}"
        ) from None


def _write(line: bytes) -> None:
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(line)
    elif line:
        print(printable(line.decode().rstrip("\r\n")))
