// The top bar and its banners, above either the fleet or one service.

import { dropUnwatched, watch } from "./api.js";
import { element, redraw, show } from "./dom.js";
import { fleetView } from "./fleet.js";
import { counted, duration, moment } from "./format.js";
import { empty, iconButton, pill } from "./parts.js";
import { place, serviceLink } from "./place.js";
import { pointer } from "./plot.js";
import { searchBox } from "./search.js";
import { serviceView } from "./service.js";

const TICK_MS = 500;
const PATIENCE_MS = 6000;
const OLD_AFTER_MS = 120_000;

/** A frozen worker keeps its connections open, so a request that hangs counts as well as one that fails. */
function silence({ error, waitingSince, answeredAt }) {
  if (!error && !(waitingSince && Date.now() - waitingSince > PATIENCE_MS)) return null;
  const since = answeredAt ? ` since ${moment(answeredAt)} UTC (${duration(Date.now() - answeredAt)} ago)` : "";
  return `Not up to date${since}: ${error ?? "the worker does not answer"}.`;
}

function oldData({ now, newest, window_ms }) {
  const ageMs = Date.parse(now) - Date.parse(newest);
  return ageMs > OLD_AFTER_MS + 2 * window_ms && `The newest data is ${duration(ageMs)} old, from ${moment(newest)} UTC.`;
}

function banners(problem, fleet, health) {
  const banner = (id, tone, text) => text && element(`p.banner.${tone}`, { id, role: "status" }, text);
  if (problem) return banner("problem", "firing", problem);
  const [first, ...others] = health?.problems ?? [];
  const unwell = first && `The pipeline is not well: ${first}${others.length ? `, and ${others.length} more` : ""}.`;
  return [banner("unwell", "firing", unwell), banner("stale", "pending", fleet && oldData(fleet))];
}

function summary(problem, fleet) {
  if (problem || !fleet) return problem && pill("none", "Unknown");
  return fleet.firing_count ? pill("firing", `${fleet.firing_count} firing`) : pill("ok", "Nothing firing");
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.theme = dataset.theme === system ? "" : dataset.theme;
}

function draw() {
  const { service } = place();
  const overview = watch("fleet", []);
  const health = watch("health", [], { everyMs: 5000 });
  const [fleet, problem] = [overview.data, silence(overview)];
  const logo = element("img", { src: "static/icon.svg", alt: "", width: 26, height: 26 });
  const bar = element(
    "div.bar",
    element("a.brand", { href: serviceLink(""), title: "The fleet" }, logo, element("strong", "Tailwatch")),
    searchBox(),
    element("a", { id: "summary", href: serviceLink("") }, summary(problem, fleet)),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
  const content = () => (service ? serviceView(service, fleet) : fleetView(fleet, health));
  show(
    document.body,
    element("header.top", bar, banners(problem, fleet, health.data)),
    element(problem ? "main.view.outdated" : "main.view", { key: service ?? "" }, fleet ? content() : empty("Loading…")),
  );
  const firing = fleet?.firing_count ? `(${counted(fleet.firing_count, "alert")}) ` : "";
  document.title = `${problem ? "(not up to date) " : firing}${service ? `${service} · ` : ""}Tailwatch`;
  dropUnwatched();
}

let frame;
addEventListener("redraw", () => {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
});
addEventListener("hashchange", ({ oldURL }) => {
  pointer.atMs = null;
  draw();
  for (const form of document.forms) form.reset(); // so that every box shows what the URL says
  if (new URLSearchParams(new URL(oldURL).hash.slice(1)).get("service") !== (place().service ?? null)) scrollTo(0, 0);
});
document.documentElement.dataset.theme = localStorage.theme ?? "";
setInterval(redraw, TICK_MS);
draw();
