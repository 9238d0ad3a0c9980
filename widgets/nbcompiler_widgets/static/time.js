// The profile: the time of each line beside plain Python's, with reasons and remedies for the costliest.
import { prose } from "./docstring.js";
import { changeDetector, fill, h, spans, trimmed } from "./dom.js";

export class TimeView {
  #differs = changeDetector();

  constructor(store) {
    this.store = store;
    this.element = h(".nbx-times.nbx-scroll", { tabindex: -1 });
  }

  update() {
    const { store } = this;
    const { profile } = store.reports;
    this.element.hidden = store.view !== "time";
    if (this.element.hidden || !this.#differs(store.compilation, profile, store.row, store.busy)) return;
    if (!profile) return void fill(this.element, this.#empty());
    const advice = ({ title, reason, remedy, line }) =>
      h(
        `.nbx-advice.is-${profile.lines[line].placement}`,
        { onclick: () => store.selectProfiled(profile.lines[line]) },
        h("b", null, title),
        h(
          "div",
          null,
          h("code.nbx-quote", null, spans(trimmed(profile.lines[line].runs))),
          prose(reason),
          " ",
          h("em", null, prose(remedy)),
        ),
      );
    const headings = ["line", ...Object.keys(profile.columns), ""].map((text) => h("span", null, text));
    fill(
      this.element,
      h("p.nbx-lead", null, profile.headline),
      profile.advice.map(advice),
      h(
        ".nbx-time-table",
        { style: `--figures:${headings.length - 1}` },
        h(".nbx-time-row.is-head", null, headings),
        profile.lines.map((line, at) => this.#row(profile, line, at)),
      ),
      Object.entries(profile.loops).map(([name, text]) => h("p.nbx-group", null, h("b", null, name), ` ${text}`)),
    );
  }

  #empty() {
    const { store } = this;
    if (!store.isLive || !store.compilation.canRun) return h("p.nbx-empty", null, "No profile was taken.");
    const ask = { "aria-busy": String(store.busy === "profile"), onclick: () => store.request("profile") };
    return h("p.nbx-empty", null, "This runs the call many times, on copies. ", h("button.nbx-button", ask, "Time it"));
  }

  #row(profile, line, at) {
    const { store } = this;
    const previous = profile.lines[at - 1];
    const states = [
      line.placement,
      line.reason && "costly",
      previous && previous.function !== line.function && "apart",
      store.row !== null && store.compilation.rowOf(line) === store.row && "selected",
    ];
    return h(
      [".nbx-time-row", ...states.filter(Boolean)].join(".is-"),
      { "data-line": line.number, title: line.remarks.join("\n"), onclick: () => store.selectProfiled(line) },
      h("span.nbx-quiet", null, String(line.number)),
      Object.values(profile.columns).map((cells) => h("span", null, cells[at])),
      h(
        "code",
        { style: `--share:${(100 * line.seconds) / profile.seconds}%;--indent:${line.text.search(/\S|$/)}ch` },
        spans(line.runs),
        h("span.nbx-comment", null, profile.helpers[at]),
      ),
    );
  }
}
