// One service, or a slice of it, over a range of time.

import { watch } from "./api.js";
import { QUANTILES, burnDownChart, distributionChart, failureChart, heatMap, latencyChart } from "./charts.js";
import { element } from "./dom.js";
import { NOTHING, attainment, budget, duration, goal, latency, moment, percent, percentile, short, whole } from "./format.js";
import { incidentCard, suspectShares } from "./incidents.js";
import { budgetBounds, budgetTone, card, choices, empty, iconButton, maintenancePill, pill, tile } from "./parts.js";
import { filterName, filtersOf, go, linkChanged, literal, parseFilters, place, restOf, serviceLink } from "./place.js";
import { emptyFrame, timeScale } from "./plot.js";
import { currentRange, rangeControls } from "./range.js";
import { besideTable, breakdownTable, change, ownVerdicts, tightest, verdictTable } from "./tables.js";

const MOST_OPEN_INCIDENTS = 2;
const BREAKDOWN_ROWS = 50;
const CHARTS_EVERY_MS = 10_000; // and whenever a window closes, if the range follows the data
const PX_A_MARK = 190;

const named = (name, values) => values.map((value) => [name, value]);
const suspectFilter = ({ label, value }) => filtersOf({ [label]: value })[0];

/** Everything that the view needs from the worker. Each part is undefined until it has come. */
function gather(service, fleet) {
  const { label, compare, by } = place();
  const whose = [["service", literal(service)]];
  const ofService = watch("service", [["service", service]]);
  if (!ofService.data) return { error: ofService.error };
  const range = currentRange(fleet, ofService.data.window);
  const following = { moving: range.moving, everyMs: CHARTS_EVERY_MS, about: range.name };
  const overRange = (route, ...parameters) => watch(route, [...whose, ...range.fixed, ...parameters], following);

  // A range may reach back to when `group_by` had other labels.
  const stored = watch("labels", [...whose, ...range.fixed], { ...following, patient: true }).data?.labels ?? [];
  const grouped = [...new Set([...fleet.group_by, ...stored.map(({ name }) => name)])];
  const filters = label.filter((filter) => grouped.includes(filterName(filter)));
  const slice = named("label", filters);
  const figures = [["quantile", QUANTILES], ...named("compare", compare ? [compare] : [])];
  const charted = overRange("chart", ...slice, ...figures);
  const unsliced = grouped.filter((name) => !filters.map(filterName).includes(name));
  const breakdownLabel = grouped.includes(by) ? by : unsliced[0];
  const until = range.fixed.filter(([name]) => name === "to");
  const movingUntil = range.fixed.length ? [] : [["to", fleet.newest ?? fleet.now]];
  return {
    ...{ range, stored, grouped, filters, breakdownLabel, ofService: ofService.data, chart: charted.data, error: charted.error },
    ungrouped: label.filter((filter) => !filters.includes(filter)),
    standing: watch("service", [["service", service], ...slice]).data,
    rest: filters.length ? overRange("chart", ...named("label", restOf(filters)), ...figures).data : null,
    breakdown: breakdownLabel && overRange("query", ...slice, ...figures, ["by", breakdownLabel], ["top", BREAKDOWN_ROWS]),
    burnDown: watch("budget", [...whose, ...slice, ...until], { moving: movingUntil, everyMs: CHARTS_EVERY_MS }),
  };
}

/** An alert on more than the slice is the slice's too if it was a suspect, or itself broke the objective then. */
function concerns(incident, { chart, filters }) {
  if (!incident.wider || incident.kind === "no_data") return true;
  if (incident.evidence?.suspects.some((suspect) => filters.includes(suspectFilter(suspect)))) return true;
  const [fromMs, toMs] = spanMs(incident);
  const during = (chart?.points ?? []).filter(({ start, end }) => Date.parse(start) < toMs && fromMs < Date.parse(end));
  const total = (name) => during.reduce((sum, point) => sum + point[name], 0);
  return total(incident.threshold_ms == null ? "failed_count" : "bad_count") > (1 - incident.quantile) * total("count");
}

const spanMs = ({ since, until }) => [Date.parse(since), Date.parse(until) || Infinity];

function heading(service, state) {
  const crumb = element("a.crumb", { href: serviceLink("") }, "Fleet");
  return element("header.heading", crumb, element("h1", { id: "name" }, service), element("span", { id: "state" }, state));
}

function statePill({ standing, filters, chart }, firing) {
  if (!standing) return null;
  if (!filters.length || (!firing.length && standing.verdicts.some((verdict) => !verdict.wider))) return pill(standing.state);
  if (firing.length) return pill("firing");
  if (!chart?.count || !chart.objectives.length) return null;
  return chart.objectives.every((one) => one.attainment >= one.target) ? pill("ok", "Meets its objectives") : pill("at_risk", "Misses an objective");
}

function toolbar({ range, stored }) {
  const { label, compare } = place();
  const submit = (event) => {
    event.preventDefault();
    const { slice } = event.target.elements;
    const filters = parseFilters(slice.value);
    slice.value = filters.join(", ");
    go({ label: filters, by: "" });
  };
  const input = { id: "slice", value: label.join(", "), placeholder: "Slice by label=value", autocomplete: "off" };
  const suggestions = stored.flatMap(({ name, values }) => values.flatMap(({ value }) => filtersOf({ [name]: value }))).sort();
  return element(
    "div.toolbar",
    element(
      "form.slice",
      { onsubmit: submit },
      element("input", { ...input, "aria-label": "Only series with these labels", autocapitalize: "off", list: "filters" }),
      element("datalist", { id: "filters" }, suggestions.map((value) => element("option", { key: value, value }))),
      label.length > 0 && iconButton("close", "Show the whole service", () => go({ label: [] })),
    ),
    element("a.button", { id: "compare", href: linkChanged({ compare: compare ? "" : "7d" }), "aria-current": Boolean(compare) }, "Last week"),
    rangeControls(range),
  );
}

function ungroupedNotice(filter, { grouped, ofService }) {
  const name = filterName(filter);
  const suspectsOf = (incident) => (incident.evidence?.suspects ?? []).filter(({ label }) => label === name);
  const sampled = ofService.incidents.filter((incident) => suspectsOf(incident).length);
  const incident = sampled.find((one) => suspectsOf(one).map(suspectFilter).includes(filter)) ?? sampled[0];
  const share = (suspect) => element("p", element("code.chip", `${name}=${suspect.value}`), " ", suspectShares(suspect));
  return element(
    "div.notice.pending.ungrouped",
    { key: filter },
    element("p", element("b", `The label ${name} is not grouped,`), ` so the figures below are for every ${name}.`),
    incident ? [element("p.quiet", `Sampled in the incident of ${moment(incident.since)} UTC:`), suspectsOf(incident).map(share)] : element("p.quiet", "No incident has it among its suspects."),
    element("p", "To keep it from now on, set ", element("code", `group_by: [${[...grouped, name].join(", ")}]`), ". Each of its values makes a series."),
  );
}

function tiles(chart) {
  const names = ["Requests", ...QUANTILES.map(percentile), "Bad requests", "Budget"];
  if (!chart) return names.map((name) => tile(name, NOTHING));
  const quantileTile = (quantile) => {
    const [ms, [low, high] = []] = [chart.quantiles[quantile], chart.quantile_bounds[quantile]];
    const breached = chart.objectives.some((one) => one.target === +quantile && one.threshold_ms != null && ms > one.threshold_ms);
    const bounds = ms != null && (latency(low) === latency(high) ? "exact" : `${latency(low)} to ${latency(high)}`);
    return tile(percentile(quantile), [latency(ms), change(ms, chart.earlier?.quantiles[quantile])], bounds, breached ? "firing" : "none");
  };
  const missed = chart.count > 0 && chart.objectives.some((one) => one.attainment < one.target);
  const objective = tightest(chart);
  const left = objective?.budget_remaining;
  const period = objective && (budgetBounds(objective.budget_remaining_bounds) || `${goal(objective)}, ${objective.period.name}`);
  return [
    tile("Requests", short(chart.count), chart.count > 0 && `slowest ${latency(chart.max_ms)}`),
    QUANTILES.map(quantileTile),
    tile("Bad requests", percent(chart.bad_count / chart.count), `${short(chart.slow_count)} slow, ${short(chart.failed_count)} failed`, missed ? "firing" : "none"),
    tile("Budget", budget(left), period, budgetTone(left)),
  ];
}

function notes({ chart, error, ofService }) {
  const near = ofService?.near.map((name) => element("a.chip", { href: serviceLink(name) }, name));
  const lines = [...(chart && !chart.count ? ["no requests in this range"] : []), ...(chart?.notes ?? [])];
  return [
    error && element("div.notice.firing", { id: "failure" }, `${chart ? "The charts are not up to date" : "No figures"}: ${error}.`),
    near?.length > 0 && element("div.notice.pending", { id: "near" }, "No service has this name. Near ones: ", near),
    lines.length > 0 && element("p.quiet", { id: "notes" }, lines.map((line) => `${line[0].toUpperCase()}${line.slice(1)}. `)),
  ];
}

function breakdownCard({ grouped, breakdownLabel, breakdown }) {
  const tabs = grouped.map((name) => [name, linkChanged({ by: name }), name === breakdownLabel]);
  if (!breakdown) return !grouped.length && card("breakdown", "Breakdown", null, empty("Name labels in ", element("code", "group_by"), " to see which route, host or version is slow."));
  const failure = breakdown.error && element("p.problem", breakdown.error);
  const body = breakdown.data ? element("div.scrolling", breakdownTable(breakdown.data, breakdownLabel)) : !failure && empty("Loading…");
  return card("breakdown", "Breakdown", choices("labels", "Label to break down by", tabs), failure, body);
}

function budgetCard({ data, error }, marks) {
  const objectives = data?.objectives.filter(({ points }) => points.length) ?? [];
  const [worst] = objectives.toSorted((a, b) => a.budget_remaining - b.budget_remaining);
  const attained = worst && `${attainment(worst.period.attainment)} good of ${whole(worst.period.count)} requests in ${worst.period.name}`;
  const body = worst ? burnDownChart(objectives, marks) : element("div.chart", !error && empty(data ? "No objective has a budget here." : "Loading…"));
  return card("burn-down", "Budget left", element("small", attained), error && element("p.problem", error), body);
}

function chartCards(known, incidents) {
  const { chart, rest, range } = known;
  const marks = Math.min(Math.max(Math.round(innerWidth / PX_A_MARK), 3), 8);
  const halfMarks = innerWidth > 1000 ? Math.ceil(marks * 0.6) : marks;
  // A job that is younger than the preset fills the chart with what it has.
  const starts = [chart, rest].filter((one) => range.preset && one?.count).map(({ start }) => Date.parse(start));
  if (chart?.earlier?.count) starts.push(Date.parse(chart.from));
  const [fromMs, toMs] = [starts.length ? Math.min(...starts) : Date.parse(chart?.from), Date.parse(chart?.to)];
  if (chart && range.preset) range.fromMs = fromMs;
  const spans = incidents.filter(({ since }) => since).map(spanMs).map(([from, to]) => ({ fromMs: from, toMs: to }));
  const drawn = (draw, most) =>
    chart ? draw({ chart, rest, range, incidents: spans, x: timeScale(fromMs, toMs, most) }) : emptyFrame(range, most);
  const span = chart && `${moment(fromMs)} to ${moment(toMs)} UTC, a point every ${duration(chart.step_ms)}; drag to zoom`;
  return {
    latency: card("latency", "Latency", element("small", { id: "span" }, span), drawn(latencyChart, marks)),
    heatMap: card("heat-map", "Heat map", element("small", "requests by latency over time"), drawn(heatMap, halfMarks)),
    failures: card("failures", "Slow and failed", element("small", "share of requests"), drawn(failureChart, halfMarks)),
    distribution: card("distribution", "Distribution", element("small", "requests by latency, on log scales"), chart ? distributionChart(chart, halfMarks) : element("div.chart")),
    burnDown: budgetCard(known.burnDown, halfMarks),
  };
}

export function serviceView(service, fleet) {
  const known = gather(service, fleet);
  if (!known.range) return [heading(service), notes(known), element("div.tiles", { id: "tiles" }, tiles())];
  const { chart, rest, standing, ofService } = known;
  const incidents = (standing?.incidents ?? []).filter((incident) => concerns(incident, known));
  const [firing, past] = [incidents.filter(({ until }) => !until), incidents.filter(({ until }) => until)];
  const elsewhere = standing && !firing.length && ofService.incidents.some(({ until }) => !until);
  const cards = chartCards(known, incidents);
  const own = ownVerdicts(standing?.verdicts ?? [], chart);
  const verdicts = own.length ? verdictTable(own, standing.omitted) : standing && empty("No objective covers this, or it has long been silent.");
  return [
    heading(service, [statePill(known, firing), maintenancePill(ofService), elsewhere && element("a.elsewhere", { href: linkChanged({ label: [] }) }, "Firing outside this slice")]),
    toolbar(known),
    known.ungrouped.map((filter) => ungroupedNotice(filter, known)),
    notes(known),
    element("div.tiles", { id: "tiles" }, tiles(chart)),
    firing.length > 0 && element("div.stack", { id: "firing" }, firing.map((one, index) => incidentCard(one, fleet, index < MOST_OPEN_INCIDENTS))),
    chart && rest && card("beside", "Beside the rest", null, besideTable(chart, rest)),
    cards.latency,
    element("div.pair", cards.heatMap, cards.failures),
    breakdownCard(known),
    element("div.pair", cards.distribution, cards.burnDown),
    card("objectives", "Objectives", element("small", "as they stand now"), verdicts),
    card("history", "Past incidents", null, past.length ? past.map((one) => incidentCard(one, fleet, false)) : empty("None.")),
  ];
}
