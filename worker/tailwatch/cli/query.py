"""`tailwatch query`."""

from contextlib import closing, nullcontext
from typing import Annotated, Any

import typer
from rich.table import Table

from tailwatch.cli.options import JsonFlag, with_settings
from tailwatch.cli.printing import format_latency
from tailwatch.cli.terminal import err, out, print_json, printable
from tailwatch.config.objectives import percentile_name
from tailwatch.config.settings import Settings
from tailwatch.model.series import series_name
from tailwatch.query.answer import answer
from tailwatch.query.archive import Archive
from tailwatch.query.log import Log
from tailwatch.query.question import Question
from tailwatch.runtime.wall_clock import now_ms


@with_settings("bootstrap", "prefix")
def query(
    settings: Settings,
    service: Annotated[str, typer.Option(help="The service's name.")],
    start: Annotated[str, typer.Option("--from", help="An ISO 8601 time, or how long ago.")] = "1h",
    end: Annotated[str, typer.Option("--to", help="The same; not included.")] = "now",
    quantile: Annotated[list[str] | None, typer.Option(help="Such as 0.999 or p99.9. Repeatable.")] = None,
    over: Annotated[
        list[str] | None, typer.Option(help="Count requests slower than this, such as 500ms. Repeatable.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="Only series with this NAME=VALUE. Repeatable.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Merge a service's digests over a time range into one answer."""
    question = Question.parse(service, start, end, now_ms(), label or (), quantile or (), over or ())
    progress = err.status("Reading the output topics") if err.is_terminal else nullcontext()
    with progress, closing(Log(settings)) as log:
        document = answer(Archive(settings, log), question)
    if as_json:
        print_json(document)
    else:
        _print_answer(document)


def _print_answer(document: dict[str, Any]) -> None:
    series = series_name(document["service"], document["labels"])
    amount = f"{document['count']:,}" if document["count"] else "no"
    out.print(
        f"{printable(series)}: {amount} requests from {document['start']} to {document['end']}",
        style="bold",
        soft_wrap=True,
    )
    if document["count"]:
        out.print(_table(document))
    for note in document["notes"]:
        out.print(f"Note: {printable(note)}.", style="yellow", soft_wrap=True)


def _table(document: dict[str, Any]) -> Table:
    table = Table(box=None, show_header=False)
    table.add_column()
    table.add_column(justify="right")
    table.add_column(style="dim")
    table.add_row("min", format_latency(document["min_ms"]))
    table.add_row("mean", format_latency(document["sum_ms"] / document["count"]))
    for q, value in document["quantiles"].items():
        low, high = document["quantile_bounds"][q]
        bounds = "exact" if low == high else f"between {format_latency(low)} and {format_latency(high)}"
        table.add_row(percentile_name(float(q)), format_latency(value), bounds)
    table.add_row("max", format_latency(document["max_ms"]))
    for over in document["over"]:
        low, high = over["count_bounds"]
        bounds = f"exactly {low:,}" if low == high else f"between {low:,} and {high:,}"
        counted = bounds if document["guaranteed"] else f"about {over['count']:,}"
        table.add_row(
            f"over {format_latency(over['threshold_ms'])}",
            f"{over['share'] * 100:.3g}%",
            f"{counted} requests",
        )
    return table
