"""Medians of the runs, as a table, a plot and targets."""

from statistics import median

from matplotlib.figure import Figure

from benchmarks.harness.targets import Target, table
from benchmarks.throughput.contenders import CONTENDERS
from benchmarks.throughput.loads import LOADS

_COLOURS = {"tailwatch": "#0b6bcb", "confluent": "#86b6e8", "streams": "#d9730d"}


class Report:
    def __init__(self, runs):
        groups = {
            (load, contender): [run for run in runs if (run.load, run.contender) == (load, contender)]
            for load in LOADS
            for contender in CONTENDERS
        }
        self._groups = {pair: group for pair, group in groups.items() if group}

    def table(self):
        header = [
            "Load and contender",
            "Events a CPU second",
            "Range",
            "Events a wall second",
            "Peak MB",
            "Runs",
        ]
        rows = [
            [
                f"{LOADS[pair[0]].title}: {CONTENDERS[pair[1]].title}",
                _rounded(self._median(pair, "per_cpu_s")),
                " to ".join(_rounded(extreme(run.per_cpu_s for run in group)) for extreme in (min, max)),
                _rounded(self._median(pair, "per_wall_s")),
                f"{self._median(pair, 'peak_mb'):,.0f}",
                str(len(group)),
            ]
            for pair, group in self._groups.items()
        ]
        return table(header, rows)

    def targets(self):
        """Those whose runs are all present."""
        ours, theirs, tenfold = ("base", "tailwatch"), ("base", "streams"), ("tenfold", "tailwatch")

        def speed(load, relation, limit, peer=None):
            peer = peer or (load, "streams")
            name = f"{LOADS[load].title}: speed against {CONTENDERS[peer[1]].title}"
            return name, "per_cpu_s", (load, "tailwatch"), peer, relation, limit

        ratios = [
            *(speed(name, "at least", load.target) for name, load in LOADS.items() if load.target),
            speed("uploads", "at least", 20, theirs),
            speed("base", "at least", 40, ("base", "faust")),
            ("Ten times the events: CPU an event", "per_cpu_s", ours, tenfold, "at most", 1.1),
            ("Ten times the events: peak memory", "peak_mb", tenfold, ours, "at most", 1.1),
            ("Peak memory against Kafka Streams, tuned", "peak_mb", ours, theirs, "under", 1),
        ]
        targets = [
            Target(name, self._median(above, figure) / self._median(below, figure), relation, limit)
            for name, figure, above, below, relation, limit in ratios
            if above in self._groups and below in self._groups
        ]
        if ours in self._groups:
            targets.append(
                Target("Idle: share of a core", 100 * self._median(ours, "idle_cores"), "under", 5, "%")
            )
        return targets

    def plot(self, path):
        """Host digests are left out: on their scale, no other bar would show."""
        pairs = [pair for pair in self._groups if pair[0] not in ("uploads", "tenfold")]
        speeds = [self._median(pair, "per_cpu_s") for pair in pairs]
        loads = list(dict.fromkeys(load for load, _ in pairs))
        places = [row + 0.6 * loads.index(load) for row, (load, _) in enumerate(pairs)]
        figure = Figure(figsize=(9, 1 + 0.32 * len(pairs)), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(
            places,
            [speed / 1e6 for speed in speeds],
            tick_label=[f"{LOADS[load].title}: {CONTENDERS[name].title}" for load, name in pairs],
            color=[_COLOURS.get(name, "#8a8f98") for _, name in pairs],
        )
        axes.bar_label(bars, [_rounded(speed) for speed in speeds], padding=4)
        axes.invert_yaxis()
        axes.margins(x=0.16, y=0.02)
        axes.set_xlabel("Million events a CPU second")
        axes.spines[["top", "right"]].set_visible(False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=110)

    def _median(self, pair, figure):
        return median(getattr(run, figure) for run in self._groups[pair])


def _rounded(number):
    return f"{float(f'{number:.3g}'):,.0f}"
