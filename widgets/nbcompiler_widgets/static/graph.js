// The graph, drawn. Only what is on screen has elements, and a part keeps its element from stage to stage, so it glides.
import { Camera, MARGIN } from "./camera.js";
import { CARD_HEIGHT, cardContents } from "./cards.js";
import { changeDetector, fill, h, iconButton, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { bend } from "./routes.js";

const SLACK = 120;
const SMALLEST_READABLE = 0.72;
const MOST_LINKS = 60;

export class GraphView {
  #cards = new Map();
  #needsLayout = changeDetector();
  #stageDiffers = changeDetector();
  #selectionDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.wires = svg("svg", { class: "nbx-wires" });
    this.world = h(".nbx-world", null, this.wires);
    this.trail = h(".nbx-trail");
    const tools = h(
      ".nbx-zoom",
      null,
      iconButton("plus", "Zoom in (+)", () => this.camera.zoom(1.25)),
      iconButton("minus", "Zoom out (-)", () => this.camera.zoom(0.8)),
      iconButton("fit", "Fit (f)", () => this.fit()),
    );
    const option = (label, title, onclick) => h("button.nbx-option", { title, onclick }, label);
    const toggle = (name) => () => store.set({ [name]: !store[name] });
    this.options = {
      showsChecks: option("checks", "Show sizes, guards and checkpoints (c)", toggle("showsChecks")),
      showsGhosts: option("ghosts", "Show removed nodes (g)", toggle("showsGhosts")),
      foldsAll: option("fold all", "Fold or unfold every box (a)", () => store.foldAll()),
    };
    this.canvas = h(".nbx-graph", { onclick: (event) => this.#click(event) }, this.world, tools);
    this.element = h(
      ".nbx-drawing",
      null,
      h(".nbx-graph-bar", null, this.trail, Object.values(this.options)),
      this.canvas,
    );
    this.canvas.ondblclick = ({ target }) => {
      const box = !target.dataset.fold && target.closest(".is-box");
      if (box) store.fold(box.dataset.key);
    };
    this.camera = new Camera(this.canvas, (glides) => this.#paint(glides));
  }

  resize() {
    Object.assign(this.camera, { width: this.canvas.clientWidth, height: this.canvas.clientHeight });
  }

  update() {
    const { store, camera } = this;
    const wasHidden = this.element.hidden;
    this.element.hidden = store.view !== "graph";
    if (wasHidden) this.resize();
    if (this.element.hidden || !camera.width) return;
    for (const [name, button] of Object.entries(this.options)) button.ariaPressed = String(Boolean(store[name]));
    const isNewSelection = this.#selectionDiffers(store.selection, store.row);
    if (isNewSelection && this.#unfoldAround(store.selection)) return this.#bringIntoView(this.#selected());
    const [isStep, isFirst] = [this.#stageDiffers(store.comparison), !this.layout];
    const widest = Math.max(420, Math.min(760, camera.width - 2 * MARGIN));
    const asked = [
      store.showsGhosts,
      store.showsChecks,
      store.query,
      store.isBookkeeping(store.selection) && store.selection,
    ];
    const isNewLayout = this.#needsLayout(store.comparison, store.folds, store.reports.profile, widest, ...asked);
    if (isNewLayout) {
      const old = this.layout;
      this.layout = layOut(store, widest);
      this.#holdStill(old, isStep);
      // Edges cannot glide with their cards, so they wait until the cards have arrived.
      this.fade?.cancel();
      if (old && !matchMedia("(prefers-reduced-motion: reduce)").matches)
        this.fade = this.wires.animate({ opacity: [0, 0, 1] }, 380);
    }
    if (isNewSelection) this.#bringIntoView(this.#selected(), isFirst ? 0.6 : 1);
    else if (isStep && this.#selected().length) this.#bringIntoView(this.#selected());
    else if (isStep) this.#bringIntoView(this.#changes(), 0.6);
    if (isNewLayout && !this.layout.items.some((item) => camera.sees(item))) this.#bringIntoView(this.layout.items);
    this.#paint(!isFirst);
  }

  fit() {
    const { camera, layout } = this;
    if (!layout) return;
    Object.assign(camera, { x: 0, y: MARGIN, scale: camera.scaleToFit(layout.width, layout.height), isZoomed: true });
    this.#paint(true);
  }

  #click({ target }) {
    if (this.camera.wasDragged || target.closest("button")) return;
    if (!target.dataset.fold) return this.store.select(target.closest(".nbx-card")?.dataset.key ?? "");
    this.clicked = target.dataset.fold;
    this.store.fold(this.clicked);
  }

  #unfoldAround(key) {
    const { compilation, comparison, stage, base } = this.store;
    const around = compilation.ancestors(key, comparison.after.has(key) ? stage : base);
    const folded = around.filter((box) => this.store.isFolded(box));
    for (const box of folded) this.store.fold(box, false);
    return folded.length > 0;
  }

  /** The selected part's item; or, at a stage that lacks it, those of its relatives. */
  #selected(layout = this.layout) {
    const own = layout.byKey.get(this.store.selection);
    const related = own ? [own] : layout.items.filter((item) => this.#isRelated(item));
    const work = related.filter(({ part, card }) => part.role === "op" || card.folded);
    // A line's real work is in its kernels, or else deepest in its loops. What was hoisted out of those matters less.
    const weight = ({ part, depth }) => (part.tone === "kernel" ? Infinity : this.store.selection ? 0 : depth);
    const most = work.reduce((best, item) => Math.max(best, weight(item)), 0);
    return work.length ? work.filter((item) => weight(item) === most) : related;
  }

  #isRelated({ part, card }) {
    return this.store.related.has(part.key) || (Boolean(card.folded) && this.store.aroundRelated.has(part.key));
  }

  #changes() {
    const changes = this.layout.items.filter(({ card }) => card.mark || card.hidesChanges);
    const telling = changes.filter(({ part }) => part.tone !== "quiet");
    return telling.length ? telling : changes;
  }

  /** Moves the camera so that one item stays where it is on screen: the selected one, or the first in view. */
  #holdStill(old, isStep) {
    const { camera, layout, store } = this;
    const [oldScale, held] = [camera.scale, this.clicked ?? store.selection];
    const isInView = (item) => camera.sees({ ...item, height: CARD_HEIGHT });
    const pinned = old?.byKey.get(held) ?? (old && this.#selected(old).find(isInView));
    const from = pinned ?? old?.items.find((item) => layout.byKey.has(item.part.key) && isInView(item));
    const to = from && (layout.byKey.get(from.part.key) ?? this.#selected()[0]);
    this.clicked = null;
    const isHeld = Boolean(to) && from.part.key === held && to.part.key === held;
    if (!camera.isZoomed && !isHeld)
      Object.assign(camera, { x: 0, scale: Math.max(SMALLEST_READABLE, camera.scaleToFit(layout.width)) });
    if (to) camera.y += from.y * oldScale - to.y * camera.scale;
    if (isHeld) camera.x += (from.x + from.width / 2 - to.x - to.width / 2) * camera.scale;
    else if (isStep || !to) this.#stayOnDrawing();
  }

  #stayOnDrawing() {
    const { camera, layout } = this;
    camera.y = Math.min(MARGIN, Math.max(camera.y, camera.height - MARGIN - layout.height * camera.scale));
  }

  /** Pans to the first of some items, unless one is in view already, within `depth` of the way down. */
  #bringIntoView(items, depth = 1) {
    const { camera } = this;
    const isInView = (item) =>
      camera.sees({ ...item, height: CARD_HEIGHT }, -MARGIN) &&
      camera.y + item.y * camera.scale < depth * camera.height;
    if (!items.length || items.some(isInView)) return;
    const [{ x, y, width }] = items;
    camera.y = camera.height / 4 - y * camera.scale;
    camera.x = camera.scaleToFit(this.layout.width) >= camera.scale ? 0 : -(x + width / 2) * camera.scale;
    this.#stayOnDrawing();
    this.#paint(true);
  }

  #paint(glides) {
    if (!this.layout) return;
    const { camera, layout } = this;
    this.world.classList.toggle("is-gliding", glides);
    this.world.style.transform = camera.transform;
    const shown = new Map(layout.items.filter((item) => camera.sees(item, SLACK)).map((item) => [item.part.key, item]));
    for (const [key, { element }] of this.#cards) {
      if (shown.has(key)) continue;
      element.remove();
      this.#cards.delete(key);
    }
    for (const item of shown.values()) this.#paintCard(item);
    const isSeen = ({ source, target }) => camera.sees({ ...source, height: target.y - source.y }, camera.width);
    fill(
      this.wires,
      layout.edges.filter(isSeen).map((edge) => this.#wire(edge)),
      this.#links(),
    );
    this.#paintTrail([...shown.values()]);
  }

  /** Names the boxes whose titles have gone off the top. */
  #paintTrail(items) {
    const { camera, store } = this;
    const top = -camera.y / camera.scale;
    const around = items.filter(({ y, height }) => y + CARD_HEIGHT < top && y + height > top + 2 * CARD_HEIGHT);
    const crumb = ({ part }) => {
      const line = store.compilation.source[part.place?.row]?.number;
      return h(
        "button",
        { tabindex: -1, onclick: () => store.select(part.key) },
        part.kind.split("::").at(-1),
        line && `, line ${line}`,
      );
    };
    fill(this.trail, around.map(crumb));
  }

  #paintCard(item) {
    const { store } = this;
    const { key, role, tone, misfit } = item.part;
    if (!this.#cards.has(key)) this.#cards.set(key, { element: this.world.appendChild(h("div", { "data-key": key })) });
    const drawn = this.#cards.get(key);
    const states = {
      [role]: true,
      [tone]: tone,
      [item.card.mark]: item.card.mark,
      open: role === "box" && !item.card.folded,
      misfit,
      selected: key === store.selection,
      related: key !== store.selection && this.#isRelated(item),
      found: store.matches(item.part),
    };
    drawn.element.className = ["nbx-card", ...Object.keys(states).filter((name) => states[name])].join(" is-");
    if (drawn.item === item) return;
    drawn.item = item;
    const { x, y, width, height, depth } = item;
    const layer = states.open ? depth : 200;
    drawn.element.style.cssText = `translate:${Math.round(x)}px ${y}px;width:${width}px;height:${height}px;z-index:${layer}`;
    const contents = JSON.stringify([item.card, item.arms]);
    if (contents !== drawn.contents) fill(drawn.element, cardContents(item));
    drawn.contents = contents;
  }

  #wire({ source, target, type, isArray, broadcast, path, arrow, x, y }) {
    const states = {
      array: isArray && target.part.tone !== "quiet",
      broadcast,
      removed: source.card.mark === "removed" || target.card.mark === "removed",
      misfit: target.part.misfit && isArray,
      selected: [source, target].some((item) => item.part.key === this.store.selection),
    };
    const name = ["nbx-wire", ...Object.keys(states).filter((state) => states[state])].join(" is-");
    const group = svg("g", {
      class: name,
      transform: `translate(${x} ${y})`,
      "data-type": type,
      "data-note": broadcast ?? "",
    });
    return fill(
      group,
      svg("path", { d: path, class: "nbx-reach" }),
      svg("path", { d: path }),
      svg("path", { d: arrow, class: "nbx-arrow" }),
    );
  }

  /** Dotted lines to the selected part's operands and users that no edge joins it to: those far off, or in other blocks. */
  #links() {
    const { byKey, items, edges } = this.layout;
    const own = byKey.get(this.store.selection);
    if (!own) return [];
    const joined = new Set(
      edges.flatMap(({ source, target }) => (source === own ? [target] : target === own ? [source] : [])),
    );
    const users = items.filter((item) => item.part.inputs.some((input) => input.from?.[0] === own.part.key));
    const sources = own.part.inputs.map((input) => byKey.get(input.from?.[0])).filter(Boolean);
    const pairs = [...sources.map((source) => [source, own]), ...users.map((user) => [own, user])];
    return pairs
      .filter((pair) => !pair.some((item) => joined.has(item)))
      .slice(0, MOST_LINKS)
      .map(([from, to]) => {
        const [x, y] = [from.x + from.width / 2, from.y + from.outerHeight];
        return svg("path", { class: "nbx-link", d: `M${x} ${y}${bend(x, y, to.x + to.width / 2, to.y)}` });
      });
  }
}
