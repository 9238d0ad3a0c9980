// Puts the views together around one store.
import { StageBar, Tabs, TitleBar } from "./bars.js";
import { CodeView } from "./code.js";
import { h } from "./dom.js";
import { GraphView } from "./graph.js";
import { Inspector } from "./inspector.js";
import { handleKey } from "./keys.js";
import { LoopsView } from "./loops.js";
import { PassList } from "./passes.js";
import { PlanView } from "./plan.js";
import { Reports } from "./reports.js";
import { SourceView } from "./source.js";
import { Store } from "./store.js";
import { TextView } from "./text.js";
import { TimeView } from "./time.js";
import { Tooltip } from "./tooltip.js";

export class App {
  constructor(model) {
    const store = (this.store = new Store(model));
    const make = (...kinds) => kinds.map((View) => new View(store));
    const [title, reports, passes, stage, tabs] = make(TitleBar, Reports, PassList, StageBar, Tabs);
    const [graph, ...others] = make(GraphView, TextView, LoopsView, PlanView, TimeView, CodeView);
    const [source, inspector, tooltip] = make(SourceView, Inspector, Tooltip);
    store.views = [this, title, reports, passes, stage, tabs, graph, ...others, source, inspector, tooltip];
    Object.assign(this, { tabs, graph, passes });
    const elements = (...views) => views.map((view) => view.element);
    this.panes = h(".nbx-panes", null, elements(graph, ...others));
    const centre = h(".nbx-centre", null, elements(stage, tabs), this.panes);
    const body = h(".nbx-body", null, passes.element, centre, h(".nbx-side", null, elements(source, inspector)));
    // JupyterLab runs its own shortcuts unless it finds this attribute.
    const attributes = {
      tabindex: 0,
      role: "application",
      "aria-label": "Compiler explorer",
      "data-lm-suppress-shortcuts": "true",
    };
    this.element = h(".nbx", attributes, elements(title, reports), body, tooltip.element);
    this.element.onkeydown = (event) => this.#keepingFocus(() => handleKey(this, event));
    this.element.onpointermove = this.element.onpointerleave = (event) => tooltip.follow(event);
    // After a click the keys should step and fold, not press that button again.
    this.element.addEventListener("click", (event) => this.#afterClick(event));
  }

  async mount(parent) {
    await this.store.pull();
    parent.append(this.element);
    this.observer = new ResizeObserver(() => {
      this.graph.resize();
      if (!this.store.compilation) return;
      this.store.set({});
      this.passes.revealCurrent(); // the first drawing had no height to scroll in
    });
    this.observer.observe(this.panes);
  }

  /** Some views leave out the panes that they have no use for. */
  update() {
    const { view, isSplit, selection, row, showsHelp } = this.store;
    this.element.dataset.view = view;
    this.element.classList.toggle("is-split", view === "ir" && isSplit);
    this.element.classList.toggle("has-selection", Boolean(selection) || row !== null || showsHelp);
  }

  /** Follows a change that Python made. */
  refresh() {
    if (!this.store.isSending) this.#keepingFocus(() => this.store.pull());
  }

  receive(reply) {
    this.#keepingFocus(() => this.store.receive(reply));
  }

  close() {
    clearInterval(this.store.player);
    clearTimeout(this.store.silence);
    this.observer?.disconnect();
  }

  #afterClick({ detail, target }) {
    const wasPointer = detail > 0 && !target.closest("input, select");
    if (wasPointer || !target.isConnected) this.element.focus({ preventScroll: true });
  }

  /** Redrawing may remove the focused button, and the next key would then go to the notebook. */
  async #keepingFocus(redraw) {
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    await redraw();
    if (focused && (!focused.isConnected || focused.hidden)) this.element.focus({ preventScroll: true });
  }
}
