"""Measure the accuracy targets and the other sketches, and rewrite the figures in docs/accuracy.md."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.accuracy import report, workloads
from benchmarks.accuracy.contest import compete, contenders, score
from benchmarks.accuracy.java_sketches import java_sketches
from benchmarks.accuracy.sketches import tailwatch_hour
from benchmarks.accuracy.targets import measure_targets
from tailwatch.accuracy.exact import QUANTILES

DOCS = Path(__file__).resolve().parents[2] / "docs"


def data_sets(traces):
    for name in workloads.SYNTHETIC:
        yield name, workloads.synthetic(name)
    if traces:
        yield "traces", workloads.traces(traces)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--traces", type=Path, help="real events: a .csv.gz of timestamp, host and latency_ms"
    )
    traces = parser.parse_args().traces

    hours, scores = {}, defaultdict(dict)
    with java_sketches() as java:
        for name, workload in data_sets(traces):
            hour = tailwatch_hour(workload)
            hours[name], size_bytes = (workload.exact, hour), len(hour.to_bytes())
            scores["Tailwatch"][name] = score(workload, size_bytes, [hour.quantile(q) for q in QUANTILES])
            for contender in contenders(java):
                print(f"{name}: {contender.name}", file=sys.stderr)
                scores[contender.name][name] = compete(contender, workload, size_bytes)

    targets = measure_targets(hours, scores["Tailwatch"])
    tables = {"targets": report.targets_table(targets), "comparison": report.comparison_table(scores)}
    for section, table in tables.items():
        print(table, end="\n\n")
        report.replace_section(DOCS / "accuracy.md", section, table)
    report.plot(scores, DOCS / "images" / "accuracy.png")
    return 0 if all(target.met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
