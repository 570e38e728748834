"""Run Tailwatch and its peers in turn on the same topics. Exits 1 on a wrong count or a missed target."""

import json
from dataclasses import asdict
from itertools import product
from pathlib import Path

from benchmarks.harness.cluster import new_parser, open_cluster
from benchmarks.harness.process import HOME
from benchmarks.harness.targets import conclude, target_table
from benchmarks.throughput.contenders import CONTENDERS
from benchmarks.throughput.loads import LOADS
from benchmarks.throughput.measure import Run, measure
from benchmarks.throughput.report import Report
from tests.support.programs import REPOSITORY


def parse_options():
    parser = new_parser("throughput", __doc__)
    add = parser.add_argument
    add("--events", type=int, default=20_000_000, help="events in the base load; the others scale with it")
    add("--repeats", type=int, default=3)
    add("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    add("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    add("--load-only", action="store_true", help="fill the topics and stop")
    add("--resume", action="store_true", help="keep the saved runs, and make only those still missing")
    add("--redo", action="store_true", help="keep the saved runs, but for these loads and contenders")
    add("--plot", type=Path, default=REPOSITORY / "docs" / "images" / "throughput.png")
    return parser.parse_args()


def main():
    options = parse_options()
    saved = HOME / f"throughput-{options.events}.json"
    pairs = [
        pair for pair in product(options.loads, options.contenders) if pair[0] in CONTENDERS[pair[1]].loads
    ]
    runs = []
    if (options.resume or options.redo) and saved.exists():
        runs = [Run(**fields) for fields in json.loads(saved.read_text())]
        runs = [run for run in runs if not (options.redo and (run.load, run.contender) in pairs)]

    with open_cluster(options.bootstrap) as cluster:
        for load in options.loads:
            LOADS[load].prepare(cluster, options.events)
        if options.load_only:
            return
        # In rounds, so that a drift in the machine's speed reaches every contender alike.
        for repeat, (load, contender) in product(range(options.repeats), pairs):
            if sum((run.load, run.contender) == (load, contender) for run in runs) > repeat:
                continue
            run = measure(cluster, CONTENDERS[contender], LOADS[load], options.events)
            runs.append(run)
            saved.write_text(json.dumps([asdict(each) for each in runs], indent=1))
            print(
                f"{load}, {contender}: {run.per_cpu_s:,.0f} events a CPU second over {run.cpu_s:.1f} s,"
                f" {run.per_wall_s:,.0f} a wall second, {run.peak_mb:,.0f} MB",
                flush=True,
            )

    report = Report(runs)
    report.plot(options.plot)
    saved.with_suffix(".md").write_text(f"{report.table()}\n\n{target_table(report.targets())}\n")
    print(f"\nWrote {saved}, {saved.with_suffix('.md')} and {options.plot}\n\n{report.table()}\n")
    conclude(report.targets())


if __name__ == "__main__":
    main()
