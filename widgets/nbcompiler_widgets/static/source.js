// The user's source, shaded by where each line runs, with the passes' remarks and the profile beside it.
import { changeDetector, cut, fill, h, reveal, spans } from "./dom.js";
import { duration, percent } from "./format.js";

export const PLACEMENTS = {
  native: "Runs as generated machine code.",
  library: "Runs as a call into NumPy or BLAS.",
  python: "Runs in the Python interpreter.",
};
const LEAST_SHARE = 0.01;
const SHORT_PROGRAM = 10;

export class SourceView {
  #sourceDiffers = changeDetector();
  #selectionDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.pane = h(".nbx-scroll", { tabindex: -1 });
    this.legend = h(".nbx-legend");
    this.element = h(
      "section.nbx-source",
      { "aria-label": "Source" },
      h(".nbx-heading", null, "Source", this.legend),
      this.pane,
    );
  }

  update() {
    const { compilation, reports, selection, row, stage, view, measured } = this.store;
    this.element.hidden = !compilation.source.length;
    const isNew = this.#sourceDiffers(compilation, reports.profile, view, this.pane.isConnected);
    if (!this.#selectionDiffers(selection, row) && !isNew) return;
    const lines = compilation.source.map((_, at) => this.store.sourceLine(at));
    const used = Object.keys(PLACEMENTS).filter((name) => lines.some((line) => line.placement === name));
    fill(
      this.legend,
      used.map((name) => h(`span.nbx-key.is-${name}`, { title: PLACEMENTS[name] }, name)),
    );
    const place = compilation.part(selection, stage)?.place;
    fill(
      this.pane,
      h(
        ".nbx-listing",
        null,
        lines.map((line, at) => this.#drawLine(line, at, place, measured.get(at))),
      ),
    );
    const [costliest] = isNew ? measured.keys() : [];
    const wanted = this.pane.firstChild.children[row ?? costliest];
    if (wanted) reveal(this.pane, wanted, row === null ? 24 : 4);
  }

  #drawLine({ number, runs, placement, remarks, followsGap }, at, place, cost) {
    const { store } = this;
    const states = [
      placement,
      followsGap && "apart",
      at === store.row && "selected",
      place?.callers.includes(at) && "related",
    ];
    const { start, stop } = place?.row === at ? place : {};
    const code = stop
      ? [spans(cut(runs, 0, start)), h("mark", null, spans(cut(runs, start, stop))), spans(cut(runs, stop))]
      : spans(runs);
    // In a long program, remarks on every line would leave no room for the lines.
    const isTerse = store.compilation.source.length > SHORT_PROGRAM && placement === "native" && at !== store.row;
    const indent = runs[1]?.match(/^\s*/)[0].length ?? 0;
    return h(
      [".nbx-source-line", ...states.filter(Boolean)].join(".is-"),
      {
        "data-line": number,
        title: PLACEMENTS[placement],
        onclick: () => store.selectRow(at === store.row && !store.selection ? null : at),
      },
      h("span.nbx-gutter.is-number", null, String(number)),
      h(
        ".nbx-source-text",
        { style: `--indent:${indent}ch` },
        h(".nbx-source-code", null, code),
        (isTerse ? [] : remarks).map((remark) => h(".nbx-remark", { title: remark }, remark)),
      ),
      cost?.share >= LEAST_SHARE && h("b.nbx-cost", { title: duration(cost.seconds) }, percent(cost.share)),
    );
  }
}
