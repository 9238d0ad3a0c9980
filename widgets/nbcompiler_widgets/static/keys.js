// The keyboard. One table drives both the handler and the help.

const PAN = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

function isOnShow(store, part) {
  const stage = store.comparison.after.has(part.key) ? store.stage : store.base;
  return store.view !== "graph" || !store.compilation.ancestors(part.key, stage).some((box) => store.isFolded(box));
}

/** Folds the selected box, or the box around the selected node. */
function foldSelection({ store }) {
  const part = store.compilation.part(store.selection, store.stage);
  const box = part?.role === "box" ? part.key : part?.parent;
  if (!box) return;
  store.select(box);
  store.fold(box);
}

function moveLine({ store }, key) {
  const last = store.compilation.source.length - 1;
  if (last >= 0)
    store.selectRow(store.row === null ? 0 : Math.max(0, Math.min(last, store.row + (key === "]" ? 1 : -1))));
}

function toggleOptional({ store }) {
  const { name, isOptional } = store.compilation.stages[store.stage];
  if (isOptional && store.isLive) store.toggleOptional(name);
}

function binding(keys, label, help, act) {
  return { keys, label, help, act };
}

export const KEYS = [
  binding(["ArrowLeft", "ArrowRight"], "← →", "step to a pass that changed something", ({ store }, key) =>
    store.step(key === "ArrowLeft" ? -1 : 1),
  ),
  binding([",", "."], ", .", "step to the very next pass", ({ store }, key) => {
    const stage = store.stage + (key === "," ? -1 : 1);
    if (stage in store.compilation.stages) store.goTo(stage);
  }),
  binding(["Home", "End"], "Home End", "first or last stage", ({ store }, key) =>
    store.goTo(key === "Home" ? 0 : store.compilation.stages.length - 1),
  ),
  binding([" "], "Space", "play or pause", ({ store }) => store.togglePlay()),
  binding(["ArrowUp", "ArrowDown"], "↑ ↓", "select a node", ({ store }, key) =>
    store.selectNext(key === "ArrowUp" ? -1 : 1, (part) => isOnShow(store, part)),
  ),
  binding(["n", "N"], "n N", "next or previous change", ({ store }, key) =>
    store.selectNext(key === "N" ? -1 : 1, (part) => store.comparison.marks.has(part.key)),
  ),
  binding(["[", "]"], "[ ]", "select a line of source", moveLine),
  binding(["Enter"], "Enter", "fold or unfold", foldSelection),
  binding(["Escape"], "Esc", "select and find nothing", ({ store }) => (store.set({ query: "" }), store.select(""))),
  binding(["a"], "a", "fold or unfold all", ({ store }) => store.foldAll()),
  binding(["c"], "c", "show or hide checks", ({ store }) => store.set({ showsChecks: !store.showsChecks })),
  binding(["b"], "b", "compare other stages with this one", ({ store }) => store.pin(store.stage)),
  binding(["o"], "o", "switch this pass off or on", toggleOptional),
  binding([..."123456789"], "1 to 9", "choose a tab", ({ tabs }, key) => tabs.tabs.children[key - 1]?.click()),
  binding(["g"], "g", "show or hide ghosts", ({ store }) => store.set({ showsGhosts: !store.showsGhosts })),
  binding(["s"], "s", "IR side by side", ({ store }) => store.set({ isSplit: !store.isSplit, view: "ir" })),
  binding(["/"], "/", "find; Enter goes to the next", ({ tabs }) => tabs.search.focus()),
  binding(["+", "=", "-"], "+ −", "zoom", ({ graph }, key) => graph.camera.zoom(key === "-" ? 0.8 : 1.25)),
  binding(["f"], "f", "fit the graph", ({ graph }) => graph.fit()),
  binding(
    Object.keys(PAN).map((key) => `Shift+${key}`),
    "Shift+arrows",
    "pan or scroll",
    ({ store, graph, element }, key) => {
      const [dx, dy] = PAN[key.slice("Shift+".length)];
      if (store.view === "graph") graph.camera.pan(dx, dy, true);
      else element.querySelector(".nbx-panes > :not([hidden])").scrollBy(-dx, -dy);
    },
  ),
  binding(["?"], "?", "this help", ({ store }) => store.set({ showsHelp: !store.showsHelp })),
];

/** JupyterLab ignores every key that is pressed inside the explorer, so it is given this one again from outside. */
function passOn(app, event) {
  const { key, code, keyCode, ctrlKey, metaKey, shiftKey } = event;
  const again = new KeyboardEvent("keydown", {
    key,
    code,
    keyCode,
    ctrlKey,
    metaKey,
    shiftKey,
    bubbles: true,
    cancelable: true,
  });
  event.stopPropagation();
  if (!app.element.parentElement.dispatchEvent(again)) event.preventDefault();
}

export function handleKey(app, event) {
  if ((event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s") return passOn(app, event);
  event.stopPropagation();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { store, tabs } = app;
  if (event.target === tabs.search) {
    if (event.key === "Enter") store.selectNext(event.shiftKey ? -1 : 1, (part) => store.matches(part));
    if (event.key === "Escape") {
      store.set({ query: "" });
      app.element.focus({ preventScroll: true });
    }
    return;
  }
  const presses = event.target.matches("button") && (event.key === "Enter" || event.key === " ");
  if (presses || event.target.matches("select")) return;
  const key = event.shiftKey && event.key in PAN ? `Shift+${event.key}` : event.key;
  const found = KEYS.find(({ keys }) => keys.includes(key));
  if (!found) return;
  event.preventDefault();
  found.act(app, key);
}
