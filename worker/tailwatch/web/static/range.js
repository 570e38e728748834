// The stretch of time in view, and the controls that change it.

import { element } from "./dom.js";
import { UNIT_MS, iso } from "./format.js";
import { choices, iconButton } from "./parts.js";
import { fixedRange, go, linkChanged, place } from "./place.js";

const PRESETS = ["5m", "15m", "1h", "6h", "1d", "7d", "30d"];
const WINDOWS_AT_FIRST = 90;
const FEWEST_WINDOWS = 2;

const presetMs = (name) => parseInt(name) * UNIT_MS[name.at(-1)];
/** A time with no zone is UTC. */
const parseMs = (text = "") => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);

/** Presets end at the newest data and not at the clock, so that a backlog can be watched too. */
export function currentRange({ newest, now, window_ms }, ownWindow) {
  const given = place();
  const fitting = PRESETS.find((name) => presetMs(name) >= WINDOWS_AT_FIRST * window_ms) ?? PRESETS.at(-1);
  const preset = PRESETS.includes(given.range) ? given.range : fitting;
  const [newestMs, ownMs] = [Date.parse(newest ?? now), Date.parse(ownWindow?.end)];
  // A service that has been silent for the whole range is shown as it last was.
  const endMs = ownMs <= newestMs - presetMs(preset) ? ownMs : newestMs;
  const toMs = parseMs(given.to) || Math.max(endMs, parseMs(given.from) + window_ms || 0);
  const fromMs = parseMs(given.from) || Math.max(toMs - presetMs(preset), 0);

  const zoomTo = (from, to) => {
    const start = Math.floor(from / window_ms) * window_ms;
    go(fixedRange(start, Math.max(Math.ceil(to / window_ms) * window_ms, start + FEWEST_WINDOWS * window_ms)));
  };
  const range = { fromMs, toMs, zoomTo, name: given.from ?? preset, preset: given.from || given.to ? null : preset };
  const moved = (fromShare, toShare) => () => {
    const length = range.toMs - range.fromMs;
    zoomTo(range.fromMs + fromShare * length, range.toMs + toShare * length);
  };
  range.moves = { earlier: moved(-0.5, -0.5), minus: moved(-0.5, 0.5), plus: moved(0.25, -0.25), later: moved(0.5, 0.5) };
  range.onKey = (event) => {
    const move = { ArrowLeft: "earlier", ArrowRight: "later", "+": "plus", "=": "plus", "-": "minus" }[event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    range.moves[move]();
  };
  const ends = [["from", iso(fromMs)], ["to", iso(toMs)]];
  // What is asked of the worker: see `watch` for a range that moves.
  return Object.assign(range, given.to ? { fixed: ends, moving: [] } : { fixed: [], moving: ends });
}

function datesForm() {
  const field = (name, text) =>
    element("label", text, element("input", { id: name, name, type: "datetime-local", step: 1, required: "" }));
  const submit = (event) => {
    event.preventDefault();
    const { from, to } = event.target.elements;
    go(fixedRange(...[parseMs(from.value), parseMs(to.value)].sort((a, b) => a - b)));
    event.target.closest("details").open = false;
  };
  return element("form.popup", { onsubmit: submit }, field("from", "From (UTC)"), field("to", "To (UTC)"), element("button.primary", "Go"));
}

export function rangeControls(range) {
  const preset = (name) => [name, linkChanged({ range: name, from: "", to: "" }), name === range.preset];
  // Filled on opening only, as a range that follows the data would change under the reader's hands.
  const fill = ({ currentTarget }) => {
    const { from, to } = currentTarget.nextSibling.elements;
    [from.value, to.value] = [range.fromMs, range.toMs].map((ms) => iso(ms).slice(0, 19));
  };
  const titles = { earlier: "Earlier", minus: "Zoom out", plus: "Zoom in", later: "Later" };
  return [
    choices("ranges", "Time range", PRESETS.map(preset)),
    element("details.dates", element("summary.button", { onclick: fill, "aria-current": !range.preset }, "Dates"), datesForm()),
    element("div.moves", Object.entries(range.moves).map(([name, move]) => iconButton(name, titles[name], move))),
  ];
}
