// Numbers and times as people read them. Times are UTC, as in every other output.

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

export const whole = (number) => number.toLocaleString("en");
export const short = (number) => compact.format(number);
export const percent = (share) => `${threeDigits.format(share * 100)}%`;
export const percentile = (quantile) => `p${+(quantile * 100).toPrecision(10)}`;
export const iso = (ms) => new Date(ms).toISOString().replace(".000", "");
export const moment = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
export const labelTexts = (labels) => Object.entries(labels).map(([name, value]) => `${name}=${value}`);

export function latency(ms) {
  if (ms == null) return "–";
  return ms >= 999.5 ? `${threeDigits.format(ms / 1000)} s` : `${threeDigits.format(ms)} ms`;
}

export function duration(ms) {
  const [unit, size] = Object.entries(UNIT_MS).find(([, size]) => ms >= 2 * size) ?? ["s", 1000];
  return `${Math.round(ms / size)}${unit}`;
}
