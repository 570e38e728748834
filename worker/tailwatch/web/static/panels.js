// The parts of the page that are text.

import { element } from "./dom.js";
import { duration, labelTexts, latency, moment, percent, percentile, short, whole } from "./format.js";

const STATE_NAMES = {
  firing: "Firing",
  no_data: "No data",
  pending: "Pending",
  at_risk: "At risk",
  too_few_samples: "Too few samples",
  ok: "OK",
};
const REASONS = { data_returned: "data returned", gone: "series gone", removed: "objective removed" };

const stateClass = (state) => (Object.hasOwn(STATE_NAMES, state) ? state : "none");
const stateName = (state) => STATE_NAMES[stateClass(state)] ?? "Not judged";
const chips = (labels) => labelTexts(labels).map((text) => element("code", text));
const meter = (share, kind) => element(`progress.${kind}`, { value: Math.min(Math.max(share, 0), 1) });
const budgetText = (left) => (left < 0 ? "Spent" : `${Math.floor(left * 100)}%`);
const budgetClass = (left) => (left <= 0 ? "firing" : left < 0.25 ? "pending" : "ok");

export const pill = (state) => element(`span.pill.${stateClass(state)}`, stateName(state));
export const target = (objective) => `${percentile(objective.quantile)} ≤ ${latency(objective.threshold_ms)}`;

export function serviceLink({ service, state, window }, href, current) {
  const rate = window && (1000 * window.count) / (Date.parse(window.end) - Date.parse(window.start));
  return element(
    `a.${stateClass(state)}`,
    { href, "aria-current": current, title: service },
    element("b", service),
    element("span.figure", latency(window?.quantiles["0.999"])),
    element("small.state", stateName(state)),
    element("small.figure", window && `${short(rate)}/s`),
  );
}

export function tiles(answer, verdicts) {
  const tile = (name, value, remark, kind = "none") =>
    element(`div.tile.${kind}`, element("small", name), element("b", value), element("small", remark));
  const quantileTile = ([quantile, ms]) => {
    const [low, high] = answer.quantile_bounds[quantile];
    const breached = verdicts.some((verdict) => verdict.quantile === +quantile && ms > verdict.threshold_ms);
    const bounds = latency(low) === latency(high) ? "exact" : `${latency(low)} to ${latency(high)}`;
    return tile(percentile(quantile), latency(ms), bounds, breached ? "firing" : "none");
  };
  const over = answer.over.find(({ threshold_ms }) => threshold_ms === verdicts[0]?.threshold_ms);
  const budgets = verdicts.map((verdict) => verdict.budget_remaining).filter((left) => left != null);
  const left = Math.min(...budgets);
  return [
    tile("Requests", short(answer.count), `slowest ${latency(answer.max_ms)}`),
    ...Object.entries(answer.quantiles).map(quantileTile),
    over && tile(`Over ${latency(over.threshold_ms)}`, percent(over.share), `${percent(1 - verdicts[0].quantile)} allowed`),
    budgets.length > 0 && tile("Budget left", budgetText(left), "of 30 days", budgetClass(left)),
  ];
}

export function objectives({ verdicts, omitted }) {
  if (!verdicts.length) return element("p.empty", "No objective covers this service, or it has long been silent.");
  const row = (verdict) => {
    const left = verdict.budget_remaining;
    const counts =
      verdict.state === "too_few_samples"
        ? `${whole(verdict.count)} of ${whole(verdict.min_samples)} needed`
        : `${whole(verdict.slow_count)} of ${whole(verdict.count)}`;
    const named = verdict.objective !== percentile(verdict.quantile);
    const cells = [
      [element("b", target(verdict)), named && element("small", verdict.objective), ...chips(verdict.labels)],
      pill(verdict.state),
      counts,
      left == null ? "–" : [meter(left, budgetClass(left)), budgetText(left)],
    ];
    return element("tr", cells.map((cell) => element("td", cell)));
  };
  const heads = ["Objective", "State", "Slow, lately", "Budget left"].map((name) => element("th", name));
  return [
    element("table", element("tr", heads), verdicts.map(row)),
    omitted > 0 && element("p.quiet", `And ${whole(omitted)} more, none worse.`),
  ];
}

/** Pair each firing record with the one that resolved it. Both lists are newest first. */
export function incidentsOf(alerts) {
  const incidents = [];
  const open = new Map();
  for (const alert of alerts.toReversed()) {
    const identity = JSON.stringify([alert.objective, alert.kind, labelTexts(alert.labels).sort()]);
    if (alert.state === "firing" || !open.has(identity)) {
      open.set(identity, { alert, from: Date.parse(alert.since), to: Infinity });
      incidents.push(open.get(identity));
    }
    if (alert.state === "resolved") {
      Object.assign(open.get(identity), { to: Date.parse(alert.at), reason: alert.reason });
      open.delete(identity);
    }
  }
  return incidents.reverse();
}

function headline(alert) {
  if (alert.kind === "no_data") return "No requests seen";
  if (alert.state === "resolved") return `${target(alert)} was breached`;
  if (alert.kind === "quantile") {
    return `${percentile(alert.quantile)} reached ${latency(alert.value_ms)}, over ${latency(alert.threshold_ms)}`;
  }
  return `The budget of ${target(alert)} burns ${short(alert.burn_rate)} times too fast`;
}

function evidence(alert) {
  const { suspects = [], slowest = [], sampled = [] } = alert.evidence ?? {};
  const suspect = ({ label, value, slow_share, all_share }) => [
    element("code", `${label}=${value}`),
    meter(slow_share, "firing"),
    element("span", element("b", percent(+slow_share.toPrecision(2))), ` of slow, ${percent(+all_share.toPrecision(2))} of all`),
  ];
  const trace = ({ trace_id, latency_ms }) => [element("code.id", trace_id), element("span", latency(latency_ms))];
  const list = (title, kind, rows) =>
    rows.length > 0 && element("div", element("h3", title), element(`div.${kind}`, rows.flat()));
  return element(
    "div.evidence",
    list("What the slow requests share", "suspects", suspects.map(suspect)),
    element(
      "div",
      list("Slowest traces", "traces", slowest.map(trace)),
      sampled.length > 0 &&
        element("details", element("summary", "Typical slow traces"), element("div.traces", sampled.flatMap(trace))),
    ),
  );
}

function facts(alert, href) {
  const span = duration(Date.parse(alert.at) - Date.parse(alert.span_start));
  const slow = (alert.slow_count < alert.slow_count_max ? "At least " : "") + whole(alert.slow_count);
  const counted = alert.kind !== "no_data" && alert.state === "firing";
  return element(
    "p.facts",
    counted && element("span", `${slow} of ${whole(alert.count)} requests were slow in ${span}`),
    counted &&
      alert.value_low_ms < alert.value_high_ms &&
      element("span", `${percentile(alert.quantile)} is certainly ${latency(alert.value_low_ms)} to ${latency(alert.value_high_ms)}`),
    element("span", `Severity: ${alert.severity}`),
    element("a", { href }, "Show on the chart"),
    /^https?:\/\//.test(alert.runbook) && element("a", { href: alert.runbook }, "Runbook"),
  );
}

export function incident({ alert, from, to, reason }, href) {
  const firing = to === Infinity;
  const when = firing
    ? `since ${moment(from)} UTC`
    : `${moment(from)} UTC, for ${duration(to - from)}${Object.hasOwn(REASONS, reason) ? `; ${REASONS[reason]}` : ""}`;
  const title = element(
    "summary",
    firing ? pill("firing") : element("span.pill.none", "Resolved"),
    element("b", headline(alert)),
    chips(alert.labels),
    element("small", when),
  );
  return element("details.incident", firing ? { open: "" } : {}, title, facts(alert, href), evidence(alert));
}
