// The opening view: what is firing, what is burning budget, whether the pipeline is well, and the worst services.

import { sparkline } from "./charts.js";
import { element } from "./dom.js";
import { NOTHING, counted, duration, goal, latency, lengthMs, moment, percent, short, whole } from "./format.js";
import { badCounts, headline, suspectLink, worstSoFar } from "./incidents.js";
import { budgetMeter, card, chips, empty, icon, maintenancePill, pill, stateClass, table, tile } from "./parts.js";
import { filtersOf, link, serviceLink } from "./place.js";

const MOST_SUSPECTS = 3;

const more = (shown, total) => total > shown.length && element("p.quiet", `And ${whole(total - shown.length)} more.`);
const keyOf = ({ service, objective, kind, labels }) => JSON.stringify([service, objective, kind, labels]);
const spending = (rate) => (rate ? `spending at ${short(rate)}× the rate allowed` : "not spending now");
const allWell = (text) => element("p.calm.ok", icon("check"), text);

function firing({ firing: incidents, firing_count }) {
  const row = (incident) =>
    element(
      "li",
      { key: keyOf(incident) },
      element(
        "p.title",
        element("a.name", { href: link({ service: incident.service }) }, incident.service),
        chips(incident.labels),
        element("small.when", incident.since && `since ${moment(incident.since)} UTC`),
      ),
      element("p.headline", headline(incident)),
      element("p.facts", badCounts(incident), worstSoFar(incident)),
      element("p.facts.chips", incident.evidence?.suspects.slice(0, MOST_SUSPECTS).map((one) => suspectLink(incident, one))),
    );
  const body = incidents.length ? element("ul.rows", incidents.map(row)) : allWell("No alert is firing.");
  const count = firing_count > 0 && pill("firing", whole(firing_count));
  return card("firing", "Firing", count, body, more(incidents, firing_count));
}

function burning({ burning: verdicts, burning_count }) {
  const row = (verdict) =>
    element(
      "li",
      { key: keyOf(verdict) },
      element(
        "p.title",
        element("a.name", { href: link({ service: verdict.service, label: filtersOf(verdict.labels) }) }, verdict.service),
        chips(verdict.labels),
        budgetMeter(verdict.budget_remaining, verdict.budget_remaining_bounds),
      ),
      element("p.facts", `${goal(verdict)}, ${spending(verdict.burn_rate)}`),
    );
  const body = verdicts.length ? element("ul.rows", verdicts.map(row)) : allWell("No budget is burning or nearly spent.");
  const count = burning_count > 0 && pill("pending", whole(burning_count));
  return card("burning", "Burning budget", count, body, more(verdicts, burning_count));
}

function unwatched({ unmatched_objectives, never_seen }) {
  const items = [
    ...unmatched_objectives.map((name) => ["The objective ", element("b", name), " matches no series."]),
    ...never_seen.map((name) => ["The service ", element("b", name), " is named by an objective, and has never sent data."]),
  ];
  const advice = element("p.quiet", element("code", "tailwatch check --connect"), " shows what each objective matches.");
  return items.length > 0 && element("div.notice.pending", { id: "unwatched" }, items.map((item) => element("p", item)), advice);
}

function windowsTile({ windows }, { now, newest }, tone) {
  const name = ({ topic, partition }) => `${topic}/${partition}`;
  const age = `${duration(Date.parse(now) - Date.parse(newest))} ago`;
  if (windows.skewed.length) {
    return tile("Windows", "Skewed", `closing without ${windows.skewed.map(name).join(", ")}`, "pending");
  }
  if (windows.held_by) return tile("Windows", `${duration(windows.behind_ms)} behind`, `held by ${name(windows.held_by)}`, tone);
  if (windows.idle && newest) return tile("Windows", "Input idle", `newest closed ${age}`, tone);
  return tile("Windows", newest ? age : NOTHING, newest ? "the newest closed" : "none has closed", tone);
}

function pipeline({ data: health, error }, fleet) {
  if (!health) return card("pipeline", "Pipeline", error && pill("none", "Unknown"), empty(error ?? "Asking Kafka…"));
  const { workers, lag, rejects, deliveries } = health;
  const tone = (part) => (health.unwell.includes(part) ? "firing" : "none");
  const reasons = Object.entries(rejects.reasons).map(([reason, count]) => `${reason} ${short(count)}`);
  const waiting = deliveries.reduce((sum, { alerts }) => sum + alerts, 0);
  // The demo's embedded broker lists neither a group's members nor its offsets.
  const tiles = [
    workers && tile("Workers", whole(Math.max(workers.ingest, workers.agent)), `${workers.ingest} ingest, ${workers.agent} agent`, tone("workers")),
    lag && tile("Lag", short(lag.input), "input records unread", tone("lag")),
    windowsTile(health, fleet, tone("windows")),
    tile("Rejects", short(rejects.count) + (rejects.complete ? "" : "+"), reasons.join(", ") || `in ${duration(rejects.span_ms)}`, tone("rejects")),
    tile("Deliveries waiting", whole(waiting), deliveries.map(({ target }) => target).join(", ") || "to any target", tone("deliveries")),
  ];
  return card(
    "pipeline",
    "Pipeline",
    error ? pill("none", "Unknown") : health.well ? pill("ok", "Well") : pill("firing", "Not well"),
    element("div.tiles.flat", tiles),
    [error, ...health.problems].filter(Boolean).map((text) => element("p.problem", `${text[0].toUpperCase()}${text.slice(1)}.`)),
  );
}

const SERVICE_COLUMNS = [
  { name: "Service", cell: ({ service }) => element("a.name", { href: serviceLink(service) }, service) },
  { name: "State", cell: (row) => [pill(row.state), maintenancePill(row)] },
  { name: "p99.9 lately", cell: ({ trend, state }) => element(`span.trend.${stateClass(state)}`, sparkline(trend)) },
  { name: "p99.9", figure: true, cell: ({ window }) => element("b", latency(window?.quantiles["0.999"])) },
  { name: "p50", figure: true, cell: ({ window }) => latency(window?.quantiles["0.5"]) },
  { name: "Requests", figure: true, cell: ({ window }) => (window ? `${short((1000 * window.count) / lengthMs(window))}/s` : NOTHING) },
  { name: "Failed", figure: true, cell: ({ window }) => percent(window?.failed_count / window?.count) },
  { name: "Budget", cell: (row) => budgetMeter(row.budget_remaining, row.budget_remaining_bounds) },
];

function services({ services: listed, omitted }) {
  return card(
    "services",
    "Services",
    element("small", "worst first, with each one's newest window"),
    listed.length ? table(SERVICE_COLUMNS, listed, ({ service }) => service) : empty("Waiting for the first window to close."),
    omitted > 0 && element("p.quiet", `And ${whole(omitted)} more, none worse. Find one by its name above.`),
  );
}

export function fleetView(fleet, health) {
  const size = counted(fleet.services.length + fleet.omitted, "service");
  return [
    element("header.heading", element("h1", "Fleet"), element("small", size)),
    element("div.pair", firing(fleet), burning(fleet)),
    unwatched(fleet),
    pipeline(health, fleet),
    services(fleet),
  ];
}
