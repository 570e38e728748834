"""`tailwatch replay`."""

from typing import Annotated

import typer

from tailwatch.cli.file_input import FILE_FLAGS, FilesArgument, read_events
from tailwatch.cli.options import ALERT_FLAGS, WINDOW_FLAGS, JsonFlag, with_settings
from tailwatch.cli.printing import print_record
from tailwatch.cli.terminal import err, out
from tailwatch.config.settings import Settings
from tailwatch.core.replay import ORIGIN, replay_events
from tailwatch.core.windows.digest_records import digest_records


@with_settings(*WINDOW_FLAGS, *ALERT_FLAGS, *FILE_FLAGS)
def replay(
    settings: Settings,
    files: FilesArgument,
    as_json: JsonFlag = False,
    windows: Annotated[
        bool, typer.Option("--windows", help="Print every window too, as --json does.")
    ] = False,
) -> None:
    """Run files through the engine, with no broker: what would have fired, when and why."""
    fired = window_count = 0
    for output in replay_events(settings, read_events(settings, files)):
        for closed in output.closed:
            window_count += len(closed.block) * (closed.kind == "window")
            if as_json or windows or closed.kind == "rollup":
                for record in digest_records(closed, ORIGIN):
                    print_record(closed.kind, record, as_json)
        for alert in output.alerts:
            fired += alert["state"] == "firing"
            print_record("alert", alert, as_json)
        for service, count in output.overflow_events.items():
            err.print(f"Over max_series: {count:,} events of {service!r} went to its overflow series.")
    if not as_json:
        judged = settings.objectives or settings.threshold is not None
        verdict = f"alerts fired: {fired:,}" if judged else "no objectives are set; try --threshold 500ms"
        out.print(f"Window digests: {window_count:,}; {verdict}.")
