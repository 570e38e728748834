"""What the commands that answer from the output topics share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from tailwatch.cli.terminal import err, out, printable
from tailwatch.config.settings import Settings

if TYPE_CHECKING:
    from tailwatch.query.archive import Archive

ServiceFlag = Annotated[
    list[str] | None,
    typer.Option("--service", help="Only this service, or a pattern such as 'pay-*'. Repeatable."),
]
_ANY_WIDTH = 100_000


@contextmanager
def opened_archive(settings: Settings) -> Iterator["Archive"]:
    from tailwatch.query.archive import Archive
    from tailwatch.query.log import OutputLog

    with closing(OutputLog(settings)) as log:
        yield Archive(settings, log, is_command=True)


def reading_status() -> AbstractContextManager[object]:
    """A spinner, on a terminal. Print no results while it shows."""
    return err.status("Reading the output topics") if err.is_terminal else nullcontext()


def print_table(table: Table, console: Console = out) -> None:
    """At its full width, since a figure that is cut to fit the terminal would mislead."""
    table.width = console.measure(table, options=console.options.update_width(_ANY_WIDTH)).maximum
    console.print(table, crop=False)


def write_line(line: bytes) -> None:
    """As it is to a file or a pipe, and with control characters spelled out to a terminal."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(line)
    elif line:
        print(printable(line.decode().rstrip("\r\n")))


def print_notes(notes: Iterable[str], console: Console = out) -> None:
    for note in notes:
        console.print(f"Note: {printable(note)}.", style="yellow", soft_wrap=True)
