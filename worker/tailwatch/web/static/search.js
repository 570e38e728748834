// Finding a service by a part of its name. The worker searches, as the page holds only the worst services.

import { ask, watch } from "./api.js";
import { element, redraw } from "./dom.js";
import { empty, pill } from "./parts.js";
import { serviceLink } from "./place.js";

const MOST_SHOWN = 8;
let typed = "";

const question = () => Object.entries({ search: typed, limit: MOST_SHOWN });

function type(text) {
  typed = text.trim();
  redraw();
}

async function openBest(event) {
  event.preventDefault();
  const form = event.currentTarget;
  const found = typed && (await ask("fleet", question()).catch(() => null));
  if (!found?.services?.length) return;
  location.hash = serviceLink(found.services[0].service);
  form.reset();
}

function moveOrClose(event) {
  const form = event.currentTarget;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") form.reset();
  if (!step) return;
  event.preventDefault();
  const stops = [...form.querySelectorAll("input, a")];
  stops[stops.indexOf(document.activeElement) + step]?.focus();
}

function matches() {
  const { data, error } = watch("fleet", question(), { everyMs: 10_000 });
  const match = ({ service, state }) =>
    element(
      "a",
      { key: service, href: serviceLink(service), onclick: ({ target }) => target.closest("form").reset() },
      element("span", service),
      pill(state),
    );
  const none = empty(error ?? (data ? `No service matches “${typed}”.` : "Searching…"));
  return element("div.popup", { id: "matches" }, data?.services.length ? data.services.map(match) : none);
}

export function searchBox() {
  const name = "Find a service";
  const input = { id: "filter", type: "search", placeholder: name, "aria-label": name, autocomplete: "off" };
  return element(
    "form.search",
    { role: "search", onsubmit: openBest, onreset: () => type(""), onkeydown: moveOrClose },
    element("input", { ...input, oninput: ({ target }) => type(target.value) }),
    typed !== "" && matches(),
  );
}
