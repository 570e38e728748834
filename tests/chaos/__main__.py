"""Strike real workers on real Kafka with seeded faults, and check that nothing is lost or doubled."""

import argparse
import random
import shutil
import statistics
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.chaos.faults import FAULTS, deal
from tests.chaos.launcher import SABOTAGES
from tests.chaos.run import Run
from tests.support.kafka import Cluster


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="in all, shared among the seeds")
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[1, 2, 3, 5], help="odd ones get one broker, even ones three"
    )
    parser.add_argument("--reader", choices=["batch", "confluent"], default="batch")
    parser.add_argument("--kinds", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="KIND")
    parser.add_argument("--sabotage", choices=SABOTAGES, help="break the commit protocol; the run must fail")
    parser.add_argument("--jobs", type=int, default=2, help="seeds to run at once")
    return parser.parse_args()


def play_seed(arguments, seed, count):
    directory = Path(tempfile.mkdtemp(prefix=f"tailwatch-chaos-{seed}-"))
    print(f"seed {seed}: {count} faults, logs in {directory}", flush=True)
    size = 1 if seed % 2 else 3
    kinds = [kind for kind in arguments.kinds if size > 1 or kind != "rolling-restart"] or arguments.kinds
    with Cluster(directory, size) as cluster:
        options = {"brokers": cluster.brokers, "reader": arguments.reader, "sabotage": arguments.sabotage}
        run = Run(directory, cluster.bootstrap, "chaos", seed, **options)
        report = run.play(deal(random.Random(seed), count, kinds))

    records = ", ".join(f"{len(records):,} {name}" for name, records in report.outputs.items())
    lines = [f"seed {seed}: {len(report.faults)} faults, {report.events:,} events; {records}"]
    if report.problems:
        (directory / "problems.log").write_text("\n".join(report.problems) + "\n")
        lines += [*report.problems[:10], f"{len(report.problems)} problems; logs are kept in {directory}"]
    else:
        shutil.rmtree(directory)
    print("\n  ".join(lines), flush=True)
    return report


def print_summary(reports):
    seconds = defaultdict(list)
    for report in reports:
        for kind, took_s in report.faults:
            seconds[kind].append(took_s)
    print(f"\n{'fault':36}{'times':>6}{'median s':>10}")
    for kind in filter(seconds.get, FAULTS):
        print(f"{kind:36}{len(seconds[kind]):6}{statistics.median(seconds[kind]):10.1f}")
    exits = sum((report.exits for report in reports), Counter())
    print(f"\nWorkers ended themselves {exits.total()} times")
    for last_words, times in exits.most_common():
        print(f"{times:4} {last_words}")
    faults, events = sum(map(len, seconds.values())), sum(report.events for report in reports)
    failed = any(report.problems for report in reports)
    print(f"\n{faults} faults, {events:,} events: {'FAILED' if failed else 'nothing lost or doubled'}")
    return failed


def main():
    arguments = parse_arguments()
    seeds = arguments.seeds
    counts = [len(range(index, arguments.faults, len(seeds))) for index in range(len(seeds))]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        reports = list(pool.map(lambda seed, count: play_seed(arguments, seed, count), seeds, counts))
    sys.exit(print_summary(reports))


if __name__ == "__main__":
    main()
