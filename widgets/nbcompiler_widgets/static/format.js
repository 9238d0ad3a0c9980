// How marks, times and sizes are written.
import { h } from "./dom.js";

/** Each mark has a sign as well as a colour. */
export const SIGNS = { added: "+", removed: "−", changed: "~", moved: "↕", retyped: "τ" };

export function counts(tally) {
  return Object.entries(SIGNS)
    .filter(([mark]) => tally[mark])
    .map(([mark, sign]) =>
      h(`span.nbx-count.is-${mark}`, { title: `${tally[mark]} ${mark}`, "data-mark": mark }, sign + tally[mark]),
    );
}

function scaled(amount, units) {
  const [size, unit] = units.find(([size]) => amount >= size) ?? units.at(-1);
  return `${(amount / size).toFixed(amount / size < 10 && size !== units.at(-1)[0] ? 1 : 0)} ${unit}`;
}

export function duration(seconds) {
  return scaled(seconds, [
    [1, "s"],
    [1e-3, "ms"],
    [1e-6, "µs"],
    [1e-9, "ns"],
  ]);
}

export function bytes(count) {
  return scaled(count, [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
    [1, "B"],
  ]);
}

export function percent(share) {
  return `${Math.round(100 * share)}%`;
}

/** Such as "line 3" or "lines 3–5, 9". */
export function lineNumbers(numbers) {
  const all = new Set(numbers.toSorted((a, b) => a - b));
  const [starts, ends] = [-1, 1].map((step) => [...all].filter((number) => !all.has(number + step)));
  const spans = starts.map((start, at) => (start === ends[at] ? start : `${start}–${ends[at]}`));
  return `line${all.size > 1 ? "s" : ""} ${spans.join(", ")}`;
}

/** Short facts, each with its tone. */
export function tags(pairs) {
  return pairs.map(([tone, text]) => h(`span.nbx-tag.is-${tone}`, null, text));
}

export function plural(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function facts(table) {
  return h(
    "dl.nbx-facts",
    null,
    Object.entries(table).map((pair) => [h("dt", null, pair[0]), h("dd", null, pair[1])]),
  );
}
