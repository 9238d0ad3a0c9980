// The list of passes, grouped by phase.
import { changeDetector, fill, h, icon, reveal } from "./dom.js";
import { counts, duration } from "./format.js";

const VERDICTS = {
  same: ["✓", "Agrees with Python"],
  differs: ["✗", "Differs from Python"],
  slow: ["…", "Too slow to check"],
};

export class PassList {
  #listDiffers = changeDetector();
  #placeDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.element = h("nav.nbx-passes.nbx-scroll", { "aria-label": "Passes", tabindex: -1 });
  }

  update() {
    const { compilation, reports, stage, baseline, disabled } = this.store;
    const isNew = this.#listDiffers(compilation, reports.check, disabled);
    if (isNew) {
      this.rows = compilation.stages.map((pass, at) => this.#drawRow(pass, at));
      const heading = ({ phase }, at) => phase !== compilation.stages[at - 1]?.phase && h(".nbx-phase", null, phase);
      fill(
        this.element,
        compilation.stages.map((pass, at) => [heading(pass, at), this.rows[at]]),
      );
    }
    if (!this.#placeDiffers(stage, baseline) && !isNew) return;
    this.rows.forEach((row, at) => {
      row.classList.toggle("is-current", at === stage);
      row.classList.toggle("is-baseline", at === baseline);
      row.ariaCurrent = at === stage ? "step" : null;
    });
    this.revealCurrent();
  }

  revealCurrent() {
    reveal(this.element, this.rows[this.store.stage]);
  }

  #drawRow(pass, at) {
    const { store } = this;
    const [isActive, isOff] = [store.compilation.isActive(at), store.disabled.includes(pass.name)];
    const verdict = store.reports.check?.stages[at];
    const apart = (action) => (event) => {
      event.stopPropagation();
      action();
    };
    const time = pass.phase !== "graphs" && h("span.nbx-time", null, duration(pass.seconds));
    const toggle = {
      role: "switch",
      "aria-checked": String(!isOff),
      "aria-label": pass.name,
      title: "Switch this pass on or off (o)",
    };
    return h(
      `.nbx-pass${isActive ? "" : ".is-idle"}${isOff ? ".is-off" : ""}`,
      {
        "data-stage": at,
        title: `${pass.name}: ${pass.summary.replaceAll("`", "")}${isActive ? "" : ` It changed nothing, in ${duration(pass.seconds)}.`}`,
        onclick: ({ shiftKey }) => (shiftKey ? store.pin(at) : store.goTo(at)),
      },
      h(`span.nbx-dot.is-${verdict ?? "unchecked"}`, { title: VERDICTS[verdict]?.[1] }, VERDICTS[verdict]?.[0]),
      h("span.nbx-pass-name", null, pass.name),
      h(
        "button.nbx-pin",
        { tabindex: -1, title: "Compare with this stage (b)", onclick: apart(() => store.pin(at)) },
        icon("pin"),
      ),
      pass.isOptional &&
        store.isLive &&
        h("button.nbx-switch", { ...toggle, tabindex: -1, onclick: apart(() => store.toggleOptional(pass.name)) }),
      isActive && h(".nbx-pass-counts", null, at ? counts(pass.counts) : h("span.nbx-count", null, "start"), time),
    );
  }
}
