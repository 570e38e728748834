// Asks the API every few seconds and fills the page. What is being looked at lives in the URL's fragment.

import { QUANTILES, distributionChart, latencyChart } from "./charts.js";
import { byId, element, say, show } from "./dom.js";
import { UNIT_MS, duration, iso, moment, whole } from "./format.js";
import * as panels from "./panels.js";

const REFRESH_MS = 2000;
const RANGES = ["5m", "15m", "1h", "6h", "1d", "7d", "30d"];
const WINDOWS_AT_FIRST = 90;
const STALE_AFTER_MS = 120_000;
const MAX_THRESHOLD_LINES = 3;
const MAX_OPEN_INCIDENTS = 3;

const lengthMs = (range) => parseInt(range) * UNIT_MS[range.at(-1)];
const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const linkTo = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...place(), ...changes }).filter(([, value]) => value))}`;

const drawLatency = latencyChart((from, to) => (location.hash = linkTo({ from: iso(from), to: iso(to) })));
const drawDistribution = distributionChart();
let overview = { services: [], omitted: 0 };
let timer;
let asking;

async function ask(route, parameters, signal) {
  // Not relative to the page's own URL, which fetch refuses if it holds a password.
  const url = new URL(`api/v1/${route}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal });
  if (response.ok) return response.json();
  throw new Error((await response.json().catch(() => ({}))).error ?? `HTTP status ${response.status}`);
}

function showServices() {
  const { services, omitted } = overview;
  const wanted = byId("filter").value.trim().toLowerCase();
  const link = (entry) =>
    panels.serviceLink(entry, linkTo({ service: entry.service, labels: "" }), entry.service === place().service);
  show(
    "services",
    services.filter(({ service }) => service.toLowerCase().includes(wanted)).map(link),
    omitted > 0 && element("p.quiet", `And ${whole(omitted)} more. Type a full name and press Enter.`),
  );
  const firing = services.filter(({ verdicts }) => verdicts.some((verdict) => verdict.firing.length)).length;
  show("summary", firing > 0 && element("span.pill.firing", `${firing} firing`));
  document.title = firing ? `(${firing} firing) Tailwatch` : "Tailwatch";
}

/** Ranges end at the newest data rather than at the clock, so that a backlog can be watched too. */
function newestData() {
  const windows = overview.services.map(({ window }) => window).filter(Boolean);
  if (!windows.length) return { end: Date.now(), windowMs: 10_000 };
  const end = Math.max(...windows.map((window) => Date.parse(window.end)));
  return { end, windowMs: Date.parse(windows[0].end) - Date.parse(windows[0].start) };
}

function showHeader(entry, range) {
  const { from, labels = "" } = place();
  show("name", entry.service);
  show("state", panels.pill(entry.state));
  show("objectives", panels.objectives(entry));
  const button = (name) =>
    element("a", { href: linkTo({ range: name, from: "", to: "" }), "aria-current": !from && name === range }, name);
  show("ranges", RANGES.map(button));
  if (document.activeElement !== byId("slice")) byId("slice").value = labels;
}

function showIncidents(incidents, { end, windowMs }) {
  const card = (incident) => {
    const to = Math.min(incident.to, end);
    const margin = Math.max(to - incident.from, 10 * windowMs);
    return panels.incident(incident, linkTo({ from: iso(incident.from - margin), to: iso(to + margin) }));
  };
  const firing = incidents.filter(({ to }) => to === Infinity).map(card);
  for (const later of firing.slice(MAX_OPEN_INCIDENTS)) later.open = false;
  const past = incidents.filter(({ to }) => to < Infinity).map(card);
  show("firing", firing);
  show("history", past.length ? past : element("p.empty", "None."));
}

function showChart(answer, { verdicts }, incidents) {
  const lines = new Map(verdicts.map((verdict) => [verdict.threshold_ms, panels.target(verdict)]));
  const thresholds = [...lines].slice(0, MAX_THRESHOLD_LINES).map(([ms, label]) => ({ ms, label }));
  const [from, to] = [Date.parse(answer.points[1] ? answer.points[0].end : answer.start), Math.max(Date.parse(answer.to), Date.parse(answer.end))];
  show("tiles", panels.tiles(answer, verdicts));
  show("span", `${moment(answer.start)} to ${moment(to)} UTC, a point every ${duration(answer.step_ms)}; drag to zoom`);
  say("notes", [...(answer.count ? [] : ["No requests in this range"]), ...answer.notes].join("; "));
  drawLatency(answer.points, { from, to, stepMs: answer.step_ms, thresholds, incidents });
  drawDistribution(answer.histogram, thresholds[0]);
}

async function showService(service, signal) {
  const entry = overview.services.find((other) => other.service === service) ?? { service, verdicts: [] };
  const newest = newestData();
  const fitting = RANGES.find((name) => lengthMs(name) >= WINDOWS_AT_FIRST * newest.windowMs) ?? RANGES.at(-1);
  const range = RANGES.includes(place().range) ? place().range : fitting;
  // A service that has been silent for the whole range is shown as it last was.
  const ownEnd = Date.parse(entry.window?.end);
  const end = ownEnd <= newest.end - lengthMs(range) ? ownEnd : newest.end;
  const { from = iso(Math.max(end - lengthMs(range), 0)), to = iso(end), labels = "" } = place();
  showHeader(entry, range);
  const incidents = panels.incidentsOf((await ask("alerts", { service }, signal)).alerts);
  showIncidents(incidents, newest);
  const slice = labels.split(",").filter((label) => label.trim()).map((label) => ["label", label.trim()]);
  const question = [...Object.entries({ service, from, to, quantile: QUANTILES }), ...slice];
  showChart(await ask("chart", question, signal), entry, incidents);
}

async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const began = performance.now();
  try {
    overview = await ask("services", {}, signal);
    // Written down, so that the page does not jump to another service when the order changes.
    if (!place().service && overview.services.length) {
      history.replaceState(null, "", linkTo({ service: overview.services[0].service }));
    }
    showServices();
    const { end, windowMs } = newestData();
    const age = Date.now() - end;
    say("stale", age > STALE_AFTER_MS + 2 * windowMs && `The newest data is ${duration(age)} old, from ${moment(end)} UTC.`);
    const { service } = place();
    [byId("waiting").hidden, byId("detail").hidden] = [Boolean(service), !service];
    if (service) await showService(service, signal);
    say("problem", "");
    document.body.classList.remove("loading");
  } catch (error) {
    if (signal.aborted) return;
    say("problem", `Not up to date: ${error instanceof TypeError ? "the worker does not answer" : error.message}`);
  }
  // A costly view is asked for less often, and a hidden page lets the worker stop reading.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(REFRESH_MS, 3 * (performance.now() - began)));
}

addEventListener("hashchange", () => {
  document.body.classList.add("loading");
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
byId("slice").addEventListener("change", ({ target }) => (location.hash = linkTo({ labels: target.value })));
byId("filter").addEventListener("input", showServices);
byId("filter").addEventListener("keydown", ({ key, target }) => {
  if (key !== "Enter" || !target.value.trim()) return;
  const typed = target.value.trim();
  const matches = overview.services.map(({ service }) => service).filter((name) => name.includes(typed));
  location.hash = linkTo({ service: matches.includes(typed) ? typed : (matches[0] ?? typed), labels: "" });
});
refresh();
