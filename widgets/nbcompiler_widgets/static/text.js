// The same comparison as IR text, unified or side by side.
import { alignLines, markOf } from "./diff.js";
import { changeDetector, cut, h, spans, textOf } from "./dom.js";
import { SIGNS } from "./format.js";
import { Rows, lineStates } from "./rows.js";

export class TextView {
  #rowsDiffer = changeDetector();
  #selectionDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.list = new Rows(".nbx-text", (row) => this.#drawRow(row));
    this.element = this.list.element;
  }

  update() {
    const { store, list, element } = this;
    element.hidden = store.view !== "ir";
    if (element.hidden) return;
    element.classList.toggle("is-split", store.isSplit);
    const isSelected = (row) => (row.after ?? row.before).keys.includes(store.selection);
    const isRelated = (row) => (row.after ?? row.before).keys.some((key) => store.related.has(key));
    if (this.#rowsDiffer(store.comparison, store.isSplit)) {
      const held = list.offsetOf(isSelected);
      list.show(this.#rows());
      const lengthOf = (row) => textOf((row.after ?? row.before).runs).length;
      if (store.isSplit)
        element.style.setProperty(
          "--longest",
          `${list.rows.reduce((most, row) => Math.max(most, lengthOf(row)), 0) + 24}ch`,
        );
      const offset = list.offsetOf(isSelected);
      if (held !== null && offset !== null) element.scrollTop += offset - held;
      else if (!list.reveal(isRelated)) list.reveal((row) => row.mark);
    }
    if (this.#selectionDiffers(store.selection, store.row) && !list.reveal(isSelected)) list.reveal(isRelated);
    list.paint();
  }

  /** Unified, a line that was rewritten has its old form above it. */
  #rows() {
    const { compilation, base, stage, comparison, isSplit } = this.store;
    const [old, now] = [base, stage].map((at) => compilation.stages[at].lines.map((index) => compilation.lines[index]));
    const { before, after, marks } = comparison;
    const markOfPair = (twin, line) => {
      const own = line.keys.map((key) => marks.get(key) ?? markOf(before.get(key), after.get(key))).find(Boolean);
      return own === "added" || twin.keys.length !== line.keys.length ? "changed" : own;
    };
    return alignLines(old, now, markOfPair).flatMap((row) => {
      const isRewritten = row.before && row.after && (row.mark === "changed" || row.mark === "retyped");
      return isRewritten && !isSplit
        ? [
            { before: row.before, mark: row.mark },
            { after: row.after, mark: row.mark },
          ]
        : [row];
    });
  }

  #drawRow({ before, after, mark }) {
    const sides = this.store.isSplit ? [this.#drawLine(before, mark, true), this.#drawLine(after, mark)] : [];
    return h(".nbx-row", null, sides.length ? sides : this.#drawLine(after ?? before, mark, !after));
  }

  #drawLine(line, mark, isOld = false) {
    if (!line) return h(".nbx-line.is-blank");
    const { store } = this;
    const states = (mark ? `.is-${mark}${isOld ? ".is-old" : ""}` : "") + lineStates(store, line.keys);
    const attributes = {
      title: store.isSplit && textOf(line.runs).trim(),
      onclick: () => store.select(line.keys[0] ?? ""),
    };
    return h(`.nbx-line${states}`, attributes, h("span.nbx-gutter", null, SIGNS[mark]), this.#withShapes(line, isOld));
  }

  /** Array types get this call's sizes, and their facts on hover. */
  #withShapes(line, isOld) {
    const { comparison, compilation } = this.store;
    const outputs = line.keys.flatMap((key) => (isOld ? comparison.before : comparison.after).get(key)?.outputs ?? []);
    const arrays = outputs.filter(
      ({ type }) => compilation.types[type].isArray && compilation.types[type].text.includes("="),
    );
    const chips = arrays.map(({ type }) => h("span.nbx-chip", { "data-type": type }, compilation.types[type].text));
    const depth = textOf(line.runs).search(/\S|$/);
    return [h("span", null, h("span.nbx-indent", null, " ".repeat(depth)), spans(cut(line.runs, depth))), chips];
  }
}
