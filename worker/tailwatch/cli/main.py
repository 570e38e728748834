"""The `tailwatch` command."""

import atexit
import gc
import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper
from keyword import iskeyword
from typing import Annotated

import typer

from tailwatch.cli.display.terminal import out, print_aside
from tailwatch.model.errors import TailwatchError
from tailwatch.runtime.memory import tune_memory
from tailwatch.runtime.processor import avoid_slow_sorting

# Each is the function of that name, in the module of that name in its group's folder.
_GROUPS = {
    "starting": ("demo", "init", "import", "check"),
    "running": ("run", "status", "send", "rollup", "redrive", "repair"),
    "asking": ("query", "canary", "report", "replay", "tail", "export", "accuracy"),
}
COMMANDS = {name: group for group, names in _GROUPS.items() for name in names}


def _print_version(asked: bool) -> None:
    if asked:
        out.print(f"tailwatch {version('tailwatch')}")
        raise typer.Exit


def _about(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Latency events in; t-digests, roll-ups and p99.9 alerts out."""


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    # A traceback's locals could hold secrets.
    app = typer.Typer(
        callback=_about, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for name in commands:
        own_name = f"{name}_" if iskeyword(name) else name
        module = import_module(f"tailwatch.cli.commands.{COMMANDS[name]}.{own_name}")
        app.command(name, rich_help_panel=COMMANDS[name].title())(getattr(module, own_name))
    return app


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names need not fit the locale
    tune_memory()
    avoid_slow_sorting()
    atexit.register(gc.freeze)  # the last collection would go through every object, only to exit
    # Loading only the command asked for keeps start-up short.
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build_app(asked or COMMANDS)(prog_name="tailwatch")
    except TailwatchError as error:
        print_aside(f"tailwatch: {error}")
        sys.exit(1)
