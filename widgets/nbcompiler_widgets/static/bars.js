// The title bar, the bar that steps through the stages, and the tabs.
import { CODE_VIEWS } from "./code.js";
import { prose } from "./docstring.js";
import { changeDetector, fill, h, icon, iconButton } from "./dom.js";
import { counts } from "./format.js";

export class TitleBar {
  #titleDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.title = h(".nbx-title");
    this.subjects = h("select.nbx-button", { "aria-label": "What to explore" });
    this.subjects.onchange = () => store.set({ subject: this.subjects.selectedIndex });
    const action = (name, label, title) =>
      h("button.nbx-button", { "data-action": name, title, onclick: () => store.request(name) }, label);
    this.actions = [
      action("check", "Check", "Run every stage on copies of the arguments, and compare with plain Python"),
      action("profile", "Profile", "Time each line on copies of the arguments, beside plain Python"),
    ];
    const help = h(
      "button.nbx-button",
      { "aria-label": "Keys and marks", onclick: () => store.set({ showsHelp: !store.showsHelp }) },
      "?",
    );
    this.element = h("header.nbx-titlebar", null, this.title, this.subjects, this.actions, help);
  }

  update() {
    const { compilation, subjects, subject, isLive, busy } = this.store;
    for (const button of this.actions) {
      button.hidden = !isLive || !compilation.canRun;
      button.ariaBusy = String(busy === button.dataset.action);
    }
    if (!this.#titleDiffers(compilation)) return;
    const parameter = ([name, type], at) => [at ? ", " : "", name, type && [": ", h("span.nbx-type", null, type)]];
    fill(
      this.title,
      h("b", null, compilation.title),
      compilation.parameters && ["(", compilation.parameters.map(parameter), ")"],
    );
    this.title.title = this.title.textContent;
    fill(
      this.subjects,
      subjects.map((name, at) => h("option", { selected: at === subject }, name)),
    );
    this.subjects.hidden = !isLive || subjects.length < 2;
  }
}

export class StageBar {
  #stageDiffers = changeDetector();
  #playDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.name = h(".nbx-stage-name", { "aria-live": "polite" });
    this.summary = h(".nbx-stage-summary");
    this.play = iconButton("play", "Play (space)", () => store.togglePlay());
    this.slider = h("input.nbx-slider", { type: "range", min: 0, "aria-label": "Stage" });
    this.slider.oninput = () => store.goTo(this.stops[this.slider.valueAsNumber]);
    const previous = iconButton("previous", "Previous pass (←)", () => store.step(-1));
    const next = iconButton("next", "Next pass (→)", () => store.step(1));
    this.element = h(
      ".nbx-stagebar",
      null,
      this.name,
      h(".nbx-transport", null, previous, this.play, next, this.slider),
      this.summary,
    );
  }

  update() {
    const { store, slider } = this;
    const { compilation, comparison, stage, baseline, player } = store;
    if (this.#playDiffers(player)) fill(this.play, icon(player ? "pause" : "play"));
    if (!this.#stageDiffers(comparison, baseline)) return;
    const pass = compilation.stages[stage];
    this.stops = [...compilation.stages.keys()].filter((at) => compilation.isActive(at));
    slider.max = this.stops.length - 1;
    slider.value = this.stops.findLastIndex((at) => at <= stage);
    slider.style.setProperty("--done", `${(100 * slider.value) / (slider.max || 1)}%`);
    const marks = counts(comparison.tally);
    const idle = stage > 0 && !marks.length && h("span.nbx-count", null, pass.isOff ? "switched off" : "no change");
    fill(this.name, h("b", null, pass.name), marks, idle);
    const unpin = iconButton("close", "Compare with the stage before", () => store.pin(baseline));
    fill(
      this.summary,
      baseline === null
        ? prose(pass.summary)
        : ["Compared with ", h("b", null, compilation.stages[baseline].name), unpin],
    );
  }
}

export class Tabs {
  #tabsDiffer = changeDetector();

  constructor(store) {
    this.store = store;
    this.tabs = h(".nbx-tabs", { role: "tablist" });
    const split = {
      title: "Before and after, side by side (s)",
      onclick: () => store.set({ isSplit: !store.isSplit }),
    };
    this.split = h("button.nbx-option", split, "side by side");
    this.found = h("span.nbx-found-count");
    this.search = h("input.nbx-search", {
      type: "search",
      placeholder: "Find",
      "aria-label": "Find an op or a value (/)",
    });
    this.search.oninput = () => {
      store.set({ query: this.search.value.trim() });
      const selected = store.compilation.part(store.selection, store.stage);
      if (!selected || !store.matches(selected)) store.selectNext(1, (part) => store.matches(part));
    };
    this.element = h(".nbx-tabbar", null, this.tabs, this.split, h("label.nbx-find", null, this.search, this.found));
  }

  update() {
    const { store } = this;
    const { compilation, attachment, view } = store;
    if (this.#tabsDiffer(compilation, attachment)) {
      const isOffered = ([name]) => name in compilation.code || attachment?.[name] || store.canMake(name);
      const ofCall = compilation.plan ? Object.entries({ loops: "Loops", plan: "Plan", time: "Time" }) : [];
      const views = [["graph", "Graph"], ["ir", "IR"], ...ofCall, ...Object.entries(CODE_VIEWS).filter(isOffered)];
      const tab = ([name, label]) =>
        h("button.nbx-tab", { role: "tab", "data-view": name, onclick: () => store.show(name) }, label);
      fill(this.tabs, views.map(tab));
    }
    for (const tab of this.tabs.children) tab.ariaSelected = String(tab.dataset.view === view);
    Object.assign(this.split, { hidden: view !== "ir", ariaPressed: String(store.isSplit) });
    if (!store.query && this.search.value.trim()) this.search.value = "";
    fill(this.found, store.query && String([...store.shownParts()].filter((part) => store.matches(part)).length));
  }
}
