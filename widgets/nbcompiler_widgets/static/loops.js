// The loops as pseudo-code, compared with those of the stage before.
import { alignLines } from "./diff.js";
import { changeDetector, fill, h, reveal, spans, textOf } from "./dom.js";
import { SIGNS, lineNumbers, percent, tags } from "./format.js";
import { picture } from "./picture.js";
import { lineStates } from "./rows.js";

const wordsOf = (line) => textOf(line.runs).trim();

/** A pass may rebuild a statement as it was. It then takes the identity of its successor. */
function withHeirsIds(old, now) {
  const [oldIds, ids] = [old, now].map((lines) => new Set(lines.map((line) => line.id)));
  const fresh = now.filter((line) => !oldIds.has(line.id));
  return old.map((line) => {
    const at = ids.has(line.id) ? -1 : fresh.findIndex((other) => wordsOf(other) === wordsOf(line));
    return at < 0 ? line : { ...line, id: fresh.splice(at, 1)[0].id };
  });
}

function markOfPair(before, after) {
  return wordsOf(before) !== wordsOf(after) || String(before.notes) !== String(after.notes) ? "changed" : null;
}

export class LoopsView {
  #differs = changeDetector();
  #stageDiffers = changeDetector();
  #profileDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.element = h(".nbx-loops.nbx-scroll", { tabindex: -1 });
  }

  update() {
    const { store, element } = this;
    element.hidden = store.view !== "loops";
    if (element.hidden || !this.#differs(store.comparison, store.related, store.query, store.reports.profile)) return;
    const [old, now] = [store.base, store.stage].map((stage) => this.#lines(stage));
    if (!now.length) return void fill(element, this.#empty());
    const groups = [];
    for (const row of alignLines(withHeirsIds(old.length ? old : now, now), now, markOfPair)) {
      const nest = row.after ? row.after.nest : row.before.nest === null ? null : (groups.at(-1)?.nest ?? null);
      if (groups.at(-1)?.nest !== nest) groups.push({ nest, rows: [] });
      groups.at(-1).rows.push(row);
    }
    fill(
      element,
      groups.map((group) => this.#group(group)),
    );
    const changes = this.#stageDiffers(store.comparison) && element.querySelector("[data-mark]");
    const chosen = [".is-selected", ".nbx-nest .is-related", ".is-related"].map((each) => element.querySelector(each));
    const first = chosen.find(Boolean) ?? changes;
    if (first) reveal(element, first, 60);
    else if (this.#profileDiffers(store.reports.profile)) this.#revealCostliest();
  }

  #revealCostliest() {
    const { element } = this;
    const places = [...element.querySelectorAll("[data-costliest]")].map((line) => line.closest(".nbx-nest") ?? line);
    const [place] = places.sort((a, b) => (b.dataset.share ?? 0) - (a.dataset.share ?? 0));
    if (place) element.scrollTop += place.getBoundingClientRect().top - element.getBoundingClientRect().top - 42;
  }

  #lines(stage) {
    const { stages, rows } = this.store.compilation.loops;
    return stages[stage].flatMap(([nest, indices]) => indices.map((index) => ({ ...rows[index], nest })));
  }

  #empty() {
    const { store } = this;
    const first = store.compilation.loops.stages.findIndex((runs) => runs.length);
    if (first < 0) return h("p.nbx-empty", null, store.compilation.whyNoCode);
    const go = h("button.nbx-button", { onclick: () => store.goTo(first) }, store.compilation.stages[first].name);
    return h("p.nbx-empty", null, "Arrays become loops at ", go);
  }

  #group({ nest, rows }) {
    const { compilation, reports } = this.store;
    const lines = rows.flatMap(({ before, after, mark }) => [
      before && (!after || wordsOf(before) !== wordsOf(after)) && this.#line(before, mark, true),
      after && this.#line(after, mark),
    ]);
    if (nest === null) return lines;
    const { key, isKernel, rows: own, picture: drawn } = compilation.loops.nests[nest];
    const share = this.store.secondsOf([key]) / reports.profile?.seconds;
    const title = `${isKernel ? "kernel" : "loop"}, ${lineNumbers(own.map((row) => compilation.source[row].number))}`;
    const head = h(".nbx-nest-title", null, title, share >= 0.005 && h("b", null, ` ${percent(share)} of the time`));
    const contents = [h("div", null, head, lines), drawn && picture(drawn)];
    return h(`.nbx-nest${isKernel ? ".is-kernel" : ""}`, { "data-share": share || null }, contents);
  }

  #line({ runs, keys, notes, row }, mark, isOld = false) {
    const { store } = this;
    const states = (mark ? `.is-${mark}${isOld ? ".is-old" : ""}` : "") + lineStates(store, keys);
    return h(
      `.nbx-line${states}`,
      { "data-mark": mark, "data-costliest": store.costliestKeys.has(keys[0]), onclick: () => store.select(keys[0]) },
      h("span.nbx-gutter.is-number", null, String(store.compilation.source[row]?.number ?? "")),
      h(
        "span.nbx-source-code",
        { style: `--indent:${textOf(runs).search(/\S|$/)}ch` },
        spans(runs),
        !isOld && tags(notes),
      ),
      h("span.nbx-gutter", null, SIGNS[mark]),
    );
  }
}
