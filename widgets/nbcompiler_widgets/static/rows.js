// A scrolling list of lines of equal height. Only those in view have elements, so its length costs nothing.
import { fill, h } from "./dom.js";

const ROW_HEIGHT = 19;
const SPARE = 12;

export class Rows {
  rows = [];

  constructor(selector, drawRow) {
    this.drawRow = drawRow;
    this.sheet = h(".nbx-sheet");
    this.element = h(`${selector}.nbx-rows`, { tabindex: -1, onscroll: () => this.paint() }, this.sheet);
  }

  show(rows) {
    this.rows = rows;
    this.sheet.style.height = `${rows.length * ROW_HEIGHT + 12}px`;
  }

  paint() {
    const { scrollTop, scrollLeft, clientWidth, clientHeight } = this.element;
    this.sheet.style.setProperty("--pane", `${clientWidth}px`);
    this.sheet.style.setProperty("--slid", `${scrollLeft}px`);
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE);
    const shown = this.rows.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE);
    this.sheet.style.paddingTop = `${first * ROW_HEIGHT + 6}px`;
    fill(
      this.sheet,
      shown.map((row, at) => this.drawRow(row, first + at)),
    );
  }

  /** How far below the top of the pane the first row that passes a test is, or null. */
  offsetOf(isWanted) {
    const at = this.rows.findIndex(isWanted);
    return at < 0 ? null : at * ROW_HEIGHT - this.element.scrollTop;
  }

  /** Scrolls to the first row that passes a test, unless one is in view already. Gives whether there is any. */
  reveal(isWanted) {
    const { scrollTop, clientHeight } = this.element;
    const inView = this.rows.slice(Math.ceil(scrollTop / ROW_HEIGHT), (scrollTop + clientHeight) / ROW_HEIGHT - 1);
    const offset = this.offsetOf(isWanted);
    if (offset !== null && !inView.some(isWanted)) this.element.scrollTop += offset - clientHeight / 4;
    return offset !== null;
  }
}

/** The classes of a line that shows the parts with these keys. */
export function lineStates(store, keys) {
  const parts = store.query ? keys.map((key) => store.compilation.part(key, store.stage)) : [];
  const selected = keys.includes(store.selection)
    ? ".is-selected"
    : keys.some((key) => store.related.has(key))
      ? ".is-related"
      : "";
  return selected + (parts.some((part) => part && store.matches(part)) ? ".is-found" : "");
}
