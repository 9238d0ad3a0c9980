// Builds elements. Strings always become text nodes, so nothing that a user wrote is ever read as markup.

/** `h("button.nbx-tab", { onclick }, "Graph")`. Children that are null or false are left out. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.className = classes.filter(Boolean).join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function svg(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const ICONS = {
  previous: "M10 3 5 8l5 5",
  next: "m6 3 5 5-5 5",
  play: "M5 3v10l8-5z",
  pause: "M5.5 3v10m5-10v10",
  pin: "M4 14V2.5h8L10 5.5l2 3H4",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  close: "m4 4 8 8m0-8-8 8",
};

export function icon(name) {
  const picture = svg("svg", { viewBox: "0 0 16 16", class: "nbx-icon", "aria-hidden": "true" });
  picture.append(svg("path", { d: ICONS[name] }));
  return picture;
}

export function iconButton(name, label, onclick) {
  return h("button.nbx-tool", { title: label, "aria-label": label, onclick }, icon(name));
}

/** Runs are a style, then the text in that style, and so on. */
export function spans(runs) {
  const made = [];
  for (let at = 0; at < runs.length; at += 2) {
    made.push(runs[at] ? h(`span.nbx-${runs[at]}`, null, runs[at + 1]) : runs[at + 1]);
  }
  return made;
}

export function textOf(runs) {
  return runs.filter((_, at) => at % 2).join("");
}

/** The runs from one column up to another. */
export function cut(runs, start, stop = Infinity) {
  const kept = [];
  for (let at = 0, column = 0; at < runs.length; column += runs[at + 1].length, at += 2) {
    const text = runs[at + 1].slice(Math.max(start - column, 0), Math.max(stop - column, 0));
    if (text) kept.push(runs[at], text);
  }
  return kept;
}

export function trimmed(runs) {
  return cut(runs, textOf(runs).search(/\S|$/));
}

/** Scrolls one pane. `scrollIntoView` would scroll the notebook too. */
export function reveal(pane, element, margin = 28) {
  const [outer, inner] = [pane.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.top < outer.top + margin) pane.scrollTop -= outer.top + margin - inner.top;
  else if (inner.bottom > outer.bottom - margin) pane.scrollTop += inner.bottom - outer.bottom + margin;
}

/** Gives a function that says whether its arguments differ from those of its last call. */
export function changeDetector() {
  let last = null;
  return (...now) => {
    const differs = !last || now.some((value, at) => value !== last[at]);
    last = now;
    return differs;
  };
}
