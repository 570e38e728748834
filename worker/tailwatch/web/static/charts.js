// The two charts, drawn by uPlot.

import { byId } from "./dom.js";
import { UNIT_MS, latency, moment, percentile, short, whole } from "./format.js";

export const QUANTILES = ["0.5", "0.99", "0.999"];
const LEAST_MS = 0.01; // A log scale has no zero.
const TIME_STEPS_MS = [
  ...[1, 2, 5, 10, 30].flatMap((count) => [count * UNIT_MS.s, count * UNIT_MS.m]),
  ...[1, 3, 6, 12].map((count) => count * UNIT_MS.h),
  ...[1, 2, 5, 10, 30, 90, 365].map((count) => count * UNIT_MS.d),
].sort((a, b) => a - b);
const FONT = "12px system-ui, sans-serif";

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function axis(options) {
  const grid = { stroke: () => colour("line"), width: 1 };
  return { stroke: () => colour("quiet"), font: FONT, grid, ticks: { show: false }, ...options };
}

/** An axis marked at round values, more sparsely the more powers of ten it spans. */
function logAxis(format, options) {
  const splits = (_, __, low, high) => {
    const marks = [];
    const digits = high / low > 500 ? [1] : [1, 2, 5];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      marks.push(...digits.map((digit) => digit * 10 ** power));
    }
    return marks.filter((mark) => low <= mark && mark <= high);
  };
  return axis({ splits, filter: (_, marks) => marks, values: (_, marks) => marks.map(format), ...options });
}

function mount(id, height, options) {
  const box = byId(id);
  const data = options.series.map(() => []);
  const plot = new uPlot({ width: box.clientWidth, height, padding: [10, 30, 0, 0], ...options }, data, box);
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height })).observe(box);
  return plot;
}

function drawThreshold({ ctx }, [x0, y0], [x1, y1], label, [x, y]) {
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("firing");
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([5 * devicePixelRatio, 4 * devicePixelRatio]);
  ctx.beginPath();
  ctx.moveTo(x0, y0);
  ctx.lineTo(x1, y1);
  ctx.stroke();
  ctx.font = FONT.replace("12px", `${12 * devicePixelRatio}px`);
  [ctx.textAlign, ctx.textBaseline] = ["left", "bottom"];
  ctx.fillText(label, x + 6 * devicePixelRatio, y - 3 * devicePixelRatio);
  ctx.restore();
}

/** Returns a function that draws. `zoom(fromMs, toMs)` is called after a drag. */
export function latencyChart(zoom) {
  let view = { from: 0, to: 1, thresholds: [], incidents: [] };

  function shadeIncidents(plot) {
    const x = (ms) => plot.valToPos(Math.min(Math.max(ms, view.from), view.to), "x", true);
    plot.ctx.fillStyle = colour("firing-wash");
    for (const { from, to } of view.incidents) {
      plot.ctx.fillRect(x(from), plot.bbox.top, x(to) - x(from), plot.bbox.height);
    }
  }

  function drawThresholds(plot) {
    const { left, width } = plot.bbox;
    for (const { ms, label } of view.thresholds) {
      const y = plot.valToPos(Math.max(ms, LEAST_MS), "y", true);
      drawThreshold(plot, [left, y], [left + width, y], label, [left, y]);
    }
  }

  function zoomToSelection(plot) {
    const { left, width } = plot.select;
    if (width > 5) zoom(...[left, left + width].map((x) => Math.round(plot.posToVal(x, "x") / 1000) * 1000));
    plot.setSelect({ width: 0, height: 0 }, false);
  }

  function latencyRange(_, low, high) {
    const values = [low, high, ...view.thresholds.map(({ ms }) => ms)].filter((ms) => ms > 0);
    return values.length ? [Math.min(...values) / 1.5, Math.max(...values) * 1.8] : [1, 1000];
  }

  function timeLabels(_, marks, __, ___, gapMs) {
    const [from, to] = [gapMs >= 6 * UNIT_MS.h ? 5 : 11, gapMs >= UNIT_MS.d ? 10 : gapMs >= UNIT_MS.m ? 16 : 19];
    return marks.map((ms) => moment(ms).slice(from, to));
  }

  const plot = mount("latency", 250, {
    ms: 1,
    tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
    scales: { x: { range: () => [view.from, view.to] }, y: { distr: 3, range: latencyRange } },
    axes: [axis({ values: timeLabels, incrs: TIME_STEPS_MS, space: 90, size: 28 }), logAxis(latency, { size: 62 })],
    cursor: { y: false, drag: { setScale: false } },
    hooks: { drawClear: [shadeIncidents], draw: [drawThresholds], setSelect: [zoomToSelection] },
    series: [
      { label: "UTC", value: (_, ms) => (ms == null ? "–" : moment(ms)) },
      ...QUANTILES.map((quantile, index) => ({
        label: percentile(quantile),
        stroke: () => colour(`series-${index}`),
        width: 2,
        points: { size: 5, fill: () => colour(`series-${index}`), filter: lonePoints },
        value: (_, ms) => latency(ms),
      })),
    ],
  });

  return (points, next) => {
    view = next;
    const rows = points.flatMap((point, index) => {
      const row = [Date.parse(point.end), ...QUANTILES.map((q) => Math.max(point.quantiles[q], LEAST_MS))];
      const silence = index && Date.parse(point.start) - Date.parse(points[index - 1].end) >= view.stepMs;
      return silence ? [[Date.parse(point.start), ...QUANTILES.map(() => null)], row] : [row];
    });
    plot.setData(plot.series.map((_, column) => rows.map((row) => row[column])));
  };
}

/** A point with no neighbour has no line to show it. */
function lonePoints(plot, series) {
  const values = plot.data[series];
  return [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
}

/** Returns a function that draws. */
export function distributionChart() {
  let threshold = null;
  let range = [1, 1000];

  function drawLimit(plot) {
    if (!threshold) return;
    const { top, height } = plot.bbox;
    const x = plot.valToPos(Math.max(threshold.ms, LEAST_MS), "x", true);
    drawThreshold(plot, [x, top], [x, top + height], latency(threshold.ms), [x, top + 18 * devicePixelRatio]);
  }

  const bars = (label, name) => ({
    label,
    fill: () => colour(name),
    width: 0,
    paths: uPlot.paths.bars({ size: [0.9], gap: 1 }),
    points: { show: false },
    value: (_, count) => (count == null ? "–" : whole(count)),
  });
  const plot = mount("distribution", 170, {
    scales: {
      x: { time: false, distr: 3, range: () => range },
      y: { distr: 3, range: (_, __, high) => [0.5, (high ?? 100) * 2] },
    },
    axes: [logAxis(latency, { size: 28 }), logAxis(short, { size: 62 })],
    cursor: { y: false, drag: { x: false } },
    hooks: { draw: [drawLimit] },
    series: [{ label: "About", value: (_, ms) => latency(ms) }, bars("Requests", "series-1"), bars("Slow", "firing")],
  });

  return (histogram, limit) => {
    threshold = limit;
    // The bins are nearly a third of an octave wide. Spacing them exactly so keeps the bars even.
    const middles = histogram.map((bin) => 2 ** ((Math.round(3 * Math.log2(bin.up_to_ms)) - 0.5) / 3));
    const shown = [...middles, limit?.ms].filter((ms) => ms > 0);
    range = shown.length ? [Math.min(...shown) / 1.5, Math.max(...shown) * 2] : [1, 1000];
    const counts = (slow) => histogram.map((bin, at) => (middles[at] > limit?.ms === slow && bin.count) || null);
    plot.setData([middles, counts(false), counts(true)]);
  };
}
