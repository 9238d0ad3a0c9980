// The plan: a card for each kernel, library call and stretch of Python, and the temporary arrays that remain.
import { changeDetector, fill, h, spans, trimmed } from "./dom.js";
import { advised } from "./inspector.js";
import { bytes, duration, percent, plural, tags } from "./format.js";

const TONES = { kernel: "native", loop: "native", scalar: "native", library: "library", python: "python" };
const MINOR = 0.02;
const MOST_LINES = 3;
const MOST_TEMPORARIES = 6;

function* cardsIn(items) {
  for (const item of items) yield* item.items ? cardsIn(item.items) : [item];
}

export class PlanView {
  #differs = changeDetector();
  #showsAll = false;

  constructor(store) {
    this.store = store;
    this.element = h(".nbx-plan.nbx-scroll", { tabindex: -1 });
  }

  update() {
    const { view, compilation, reports, selection, row, isLive, busy } = this.store;
    this.element.hidden = view !== "plan";
    if (this.element.hidden || !this.#differs(compilation, reports.profile, selection, row, busy, this.#showsAll))
      return;
    const { plan } = compilation;
    if (!plan)
      return void fill(this.element, h("p.nbx-empty", null, "A plan needs a call, and a compilation that finished."));
    const ask = { "aria-busy": String(busy === "profile"), onclick: () => this.store.request("profile") };
    fill(
      this.element,
      h(
        "p.nbx-lead",
        null,
        reports.profile?.headline ?? "What runs, in order. A kernel is one pass over arrays, which threads can share. ",
        !reports.profile && isLive && h("button.nbx-button", ask, "Time it"),
      ),
      reports.profile?.advice.slice(0, 1).map((each) => h(".nbx-if-narrow", null, advised(each))),
      this.#items(plan.items),
      this.#between(plan),
      this.#temporaries(plan.temporaries),
    );
  }

  /** The plan is of the last stage, so that is where the details are. */
  #select({ keys }) {
    this.store.goTo(this.store.compilation.stages.length - 1);
    this.store.select(keys[0]);
  }

  #share(item) {
    const seconds = this.store.secondsOf(item.keys);
    return seconds === undefined ? undefined : seconds / this.store.reports.profile.seconds;
  }

  #items(items) {
    return h(
      ".nbx-steps",
      null,
      items.map((item) => (item.items ? this.#repeat(item) : this.#card(item))),
    );
  }

  #code({ title, row }) {
    const { runs } = this.store.compilation.source[row] ?? {};
    return h("code", null, title || (runs && spans(trimmed(runs))));
  }

  #repeat(item) {
    const share = this.#share(item);
    const head = [
      h("span.nbx-where", null, item.lines),
      this.#code(item),
      tags(item.facts),
      share >= 0 && h("b", null, percent(share)),
    ];
    return h(
      ".nbx-repeat",
      null,
      h(".nbx-step-head", { onclick: () => this.#select(item) }, "↺", head),
      this.#items(item.items),
    );
  }

  #card(item) {
    const { store } = this;
    const share = this.#share(item);
    const costliest = item.keys.toSorted((a, b) => store.secondsOf([b]) - store.secondsOf([a]))[0];
    const measured = store.reports.profile?.facts[costliest];
    const { threads, vectors, limit } = measured ?? {};
    const foreseen = item.facts;
    const facts = [threads ?? foreseen[0], vectors ?? foreseen[1], limit, ...foreseen.slice(2)].filter(Boolean);
    const isChosen = store.selection ? item.keys.includes(store.selection) : item.rows.includes(store.row);
    const isMinor = share < MINOR && !isChosen;
    const states = [TONES[item.kind], isChosen && "selected", isMinor && "minor"].filter(Boolean);
    return h(
      [".nbx-step", ...states].join(".is-"),
      {
        style: `--share:${100 * (share ?? 0)}%`,
        title: [item.arrays, item.why].filter(Boolean).join("\n"),
        onclick: () => this.#select(item),
      },
      h(
        ".nbx-step-head",
        null,
        h("span.nbx-badge", null, item.name),
        h("span.nbx-where", { title: item.lines }, item.lines),
        isMinor ? this.#code(item) : h("span.nbx-gap"),
        share >= 0 &&
          h("b", null, !isMinor && h("span.nbx-where", null, `${duration(store.secondsOf(item.keys))} `), percent(share)),
      ),
      !isMinor && [
        this.#costliestLines(item) ?? this.#code(item),
        h(".nbx-step-facts", null, tags(facts), h("div", null, item.arrays)),
        item.why && (isChosen || item.kind !== "kernel") && h(".nbx-remark", null, item.why),
      ],
    );
  }

  /** A card of many lines shows its costliest, of those that spend no time on other cards or on temporaries. */
  #costliestLines(item) {
    const { compilation, measured } = this.store;
    const rivals = [...cardsIn(compilation.plan.items)].filter((card) => card !== item && this.#share(card) >= MINOR);
    const isOwn = (row) => item.rows.includes(row) && !rivals.some((card) => card.rows.includes(row));
    const fits = ({ share }) => share >= MINOR && share <= this.#share(item) + MINOR;
    const own = [...measured].filter(([row, line]) => isOwn(row) && fits(line)).slice(0, MOST_LINES);
    if (item.rows.length < 2 || !own.length) return null;
    const line = ([row, { number, share }]) => [
      h("span.nbx-where", null, String(number)),
      this.#code({ row }),
      h("span", null, percent(share)),
    ];
    return own.map((each) => h(".nbx-step-head.is-line", null, line(each)));
  }

  /** The time that neither a card nor a temporary has. */
  #between({ items, temporaries }) {
    const keys = new Set([...cardsIn(items), ...temporaries].flatMap((item) => item.keys));
    const left = 1 - this.#share({ keys: [...keys] });
    const words = "of the time goes between these steps, on entering machine code and on checks.";
    return left > 2 * MINOR && h("p.nbx-lead", null, h("b", null, percent(left)), ` ${words}`);
  }

  #temporaries(listed) {
    const all = listed.toSorted((a, b) => (this.#share(b) >= MINOR) - (this.#share(a) >= MINOR));
    const count = all.reduce((sum, { keys }) => sum + keys.length, 0);
    const total = all.reduce((sum, each) => sum + each.bytes * each.keys.length, 0);
    const shown = this.#showsAll ? all : all.slice(0, MOST_TEMPORARIES);
    const more = () => ((this.#showsAll = true), this.update());
    return [
      h("h4", null, count ? plural(count, "temporary array") : "No temporary arrays", total > 0 && `, ${bytes(total)}`),
      h(
        ".nbx-temporaries",
        null,
        shown.map((each) => this.#temporary(each)),
      ),
      shown.length < all.length && h("button.nbx-option", { onclick: more }, `${all.length - shown.length} more`),
    ];
  }

  /** Where only a run can tell an array's size, the profile has the bytes of all that were made. */
  #temporary(temporary) {
    const { store } = this;
    const { name, keys, row, text, type, bytes: size, why } = temporary;
    const made = keys.reduce((sum, key) => sum + store.reports.profile?.bytes_by_node[key], 0);
    const known = size !== null && `${keys.length > 1 ? `${keys.length} × ` : ""}${bytes(size)}`;
    const share = this.#share(temporary);
    return h(
      `.nbx-temporary${keys.includes(store.selection) ? ".is-selected" : ""}`,
      { onclick: () => this.#select(temporary), title: `${text}: ${type}` },
      h("code", null, spans(["value", name])),
      h("b", null, known || (made ? `${bytes(made)} in all` : type)),
      h("span.nbx-where", null, row !== null && `line ${store.compilation.source[row].number}`),
      h("code", null, text),
      h("span", null, share >= MINOR && h("b", null, `${percent(share)} of the time: `), why),
    );
  }
}
