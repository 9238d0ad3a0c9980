// The explorer's state, and every action on it. Views read it and draw; they never talk to each other.
import { Compilation, unpack } from "./compilation.js";
import { compare } from "./diff.js";
import { changeDetector } from "./dom.js";

/** The state that is shared with Python. */
const TRAITS = ["stage", "baseline", "selection", "line", "view", "disabled", "subjects", "subject", "reports"];
/** The views whose code the kernel makes only when asked, with the request for each. */
const ON_REQUEST = { llvm: "machine", assembly: "machine", mlir: "mlir" };
const PLAY_MILLISECONDS = 1400;
const SILENCE_MILLISECONDS = 2500;
const SILENCE = "The kernel has not answered. Run the cell again, unless the kernel is only busy with another.";

export class Store {
  folds = new Map();
  /** Whether the user has folded or unfolded all boxes. `folds` has the exceptions. */
  foldsAll = null;
  showsGhosts = true;
  showsChecks = false;
  isSplit = false;
  showsHelp = false;
  query = "";
  /** The selected row of source. `line` is its number, which helpers from other cells may share. */
  row = null;
  attachment = null;
  /** The action that the kernel is busy with, and the last reply that needs the user's eye. */
  busy = null;
  reply = null;
  dismissed = new Set();
  player = null;
  views = [];
  #stagesDiffer = changeDetector();
  #selectionDiffers = changeDetector();
  #relativesDiffer = changeDetector();
  #profileDiffers = changeDetector();
  #wantsOtherCode = changeDetector();
  #packed = {};
  #aroundSelection = [];
  #lineage = new Set();

  constructor(model) {
    this.model = model;
    this.isLive = Boolean(model.send);
  }

  /** Takes the model's state. Unpacking takes a moment, in which that state may change again. */
  async pull() {
    for (const name of ["_document", "_attachment"]) {
      const packed = this.model.get(name);
      if (packed === this.#packed[name]) continue;
      const data = packed ? await unpack(packed) : null;
      if (packed !== this.model.get(name)) return;
      this.#packed[name] = packed;
      if (name === "_attachment") this.attachment = data;
      else
        Object.assign(this, {
          compilation: new Compilation(data),
          folds: new Map(),
          row: null,
          busy: null,
          reply: null,
        });
    }
    const changed = TRAITS.filter((name) => this.model.get(name) !== this[name]);
    for (const name of changed) this[name] = this.model.get(name);
    const { source } = this.compilation;
    if (this.selection && (changed.includes("selection") || this.row === null)) return this.select(this.selection);
    if (source[this.row]?.number !== this.line) {
      const row = source.findIndex(({ number }) => number === this.line);
      return this.set({ row: row < 0 ? null : row, selection: this.line ? "" : this.selection });
    }
    this.set({});
  }

  set(changes) {
    Object.assign(this, changes);
    this.#derive();
    for (const view of this.views) view.update();
    const unsent = TRAITS.filter((name) => name in changes && this.model.get(name) !== this[name]);
    this.isSending = true;
    for (const name of unsent) this.model.set(name, this[name]);
    this.isSending = false;
    if (unsent.length) this.model.save_changes();
    if (!this.busy && this.#wantsOtherCode(this.compilation, this.view)) this.#fetchCode();
  }

  /** Whether the kernel can make the code of a view. */
  canMake(view) {
    const { canExport, code } = this.compilation;
    return this.isLive && view in ON_REQUEST && (view === "mlir" ? canExport : code.numba?.length > 0);
  }

  #fetchCode() {
    if (this.canMake(this.view) && !this.attachment?.[this.view]) this.request(ON_REQUEST[this.view]);
  }

  #derive() {
    const { compilation, selection, row } = this;
    this.stage = Math.min(this.stage, compilation.stages.length - 1);
    this.base = this.baseline ?? compilation.stages[this.stage].base;
    if (this.#stagesDiffer(compilation, this.stage, this.base)) {
      this.comparison = compare(compilation.snapshot(this.base), compilation.snapshot(this.stage));
      this.#aroundSelection = compilation.ancestors(selection, this.base);
      this.hasKernels = [...this.comparison.after.values()].some(({ tone }) => tone === "kernel");
      this.onlyChecksChanged = [...this.comparison.marks.keys()].every((key) => this.isBookkeeping(key));
    }
    if (this.#selectionDiffers(compilation, selection, row))
      this.#lineage = selection ? compilation.lineage(selection) : compilation.keysOnRow(row);
    if (this.#relativesDiffer(this.#lineage, this.comparison)) this.#findRelatives();
    if (this.#profileDiffers(compilation, this.reports.profile)) this.#readProfile();
  }

  /** `measured` has the profile's lines by row, costliest first. With no selection, views open on `costliestKeys`. */
  #readProfile() {
    const { compilation, reports } = this;
    const lines = reports.profile?.lines.filter((line) => line.seconds).sort((a, b) => b.seconds - a.seconds) ?? [];
    const withShare = (line) => ({ ...line, share: line.seconds / reports.profile.seconds });
    this.measured = new Map(lines.map((line) => [compilation.rowOf(line), withShare(line)]));
    this.measured.delete(-1);
    const row = [...this.measured.keys()].find((each) => compilation.source[each].placement);
    this.costliestKeys = compilation.keysOnRow(row ?? null);
  }

  /** The time of some parts in the profile, if there is one. */
  secondsOf(keys) {
    const { profile } = this.reports;
    return profile && keys.reduce((sum, key) => sum + (profile.seconds_by_node[key] ?? 0), 0);
  }

  /** A line of source. If its compilation waits for a run, only a profile can tell where it runs. */
  sourceLine(row) {
    const line = this.compilation.source[row];
    if (!line.waits || !this.reports.profile) return line;
    return { ...line, placement: this.measured.get(row)?.placement, remarks: [] };
  }

  /** `related` has the selection's lineage, or what stands in for it, and `aroundRelated` the boxes that hold those. */
  #findRelatives() {
    const { compilation, comparison, selection, stage, base } = this;
    const isLost = compilation.part(selection, stage) && ![...this.#lineage].some((key) => comparison.after.has(key));
    this.standIns = isLost ? compilation.standIns(selection, stage) : [];
    this.related = new Set([...this.#lineage, ...this.standIns]);
    const boxes = (key) => compilation.ancestors(key, comparison.after.has(key) ? stage : base);
    this.aroundRelated = new Set([...this.related].flatMap(boxes));
  }

  isBookkeeping(key) {
    return this.compilation.bookkeeping(this.comparison.after.has(key) ? this.stage : this.base).has(key);
  }

  /** Bookkeeping shows when it is asked for, selected or found, or when a pass has changed nothing else. */
  #isLeftOut(part) {
    if (this.showsChecks || this.view !== "graph" || !this.isBookkeeping(part.key)) return false;
    const isNews = this.onlyChecksChanged && this.comparison.marks.has(part.key);
    return !isNews && part.key !== this.selection && !this.matches(part);
  }

  goTo(stage) {
    this.set({ stage });
  }

  /** Moves to the nearest pass in that direction that changed something. Gives false at the end. */
  step(direction) {
    for (let stage = this.stage + direction; stage in this.compilation.stages; stage += direction) {
      if (this.compilation.isActive(stage)) return (this.goTo(stage), true);
    }
    return false;
  }

  togglePlay() {
    clearInterval(this.player);
    if (this.player) return this.set({ player: null });
    if (!this.step(1)) this.goTo(0);
    this.set({ player: setInterval(() => this.step(1) || this.togglePlay(), PLAY_MILLISECONDS) });
  }

  pin(stage) {
    this.set({ baseline: stage === this.baseline ? null : stage });
  }

  select(key) {
    const row = this.compilation.part(key, this.stage)?.place?.row ?? null;
    this.set({ selection: key, row, line: this.compilation.source[row]?.number ?? 0, showsHelp: false });
  }

  selectRow(row) {
    this.set({ selection: "", row, line: this.compilation.source[row]?.number ?? 0, showsHelp: false });
  }

  selectProfiled(line) {
    const row = this.compilation.rowOf(line);
    if (row >= 0) this.selectRow(row);
  }

  /** The parts on show, ghosts and all, in program order. */
  *shownParts(parent = "") {
    for (let block = 0, parts; (parts = this.comparison.blocks.get(`${parent}/${block}`)); block++) {
      for (const part of parts.filter((each) => this.isDrawn(each))) {
        yield part;
        if (part.role === "box") yield* this.shownParts(part.key);
      }
    }
  }

  /** Results that say nothing are left out: none at all, or a loop's bare "go on". */
  isDrawn(part) {
    if (!this.showsGhosts && this.comparison.marks.get(part.key) === "removed") return false;
    if (part.role !== "result") return !this.#isLeftOut(part);
    const owner = this.compilation.part(part.parent, this.stage);
    return part.inputs.length > (owner?.kind === "prim::Loop" && part.inputs[0]?.text === "True" ? 1 : 0);
  }

  /** Selects the next part in a direction that passes a test, going round at the end. */
  selectNext(direction, isWanted = () => true) {
    const parts = [...this.shownParts()];
    if (direction < 0) parts.reverse();
    const here = parts.findIndex((part) => part.key === this.selection) + 1;
    const found = [...parts.slice(here), ...parts.slice(0, here)].find(isWanted);
    if (found) this.select(found.key);
  }

  matches(part) {
    const words = [part.kind, part.detail, ...part.outputs.map((output) => output.name)];
    const constants = part.inputs.filter((input) => !input.from).map((input) => input.text);
    return Boolean(this.query) && [...words, ...constants].join(" ").toLowerCase().includes(this.query.toLowerCase());
  }

  /** Kernels start out folded, and so do the array loops beside them, and a removed box that lacks the selection. */
  isFolded(key) {
    const { tone, attributes } = this.compilation.part(key, this.stage);
    const isWholeNest = tone === "kernel" || (this.hasKernels && "role" in attributes && !this.#isInNest(key));
    const isGone = this.comparison.marks.get(key) === "removed" && !this.#aroundSelection.includes(key);
    const chosen = this.folds.get(key) ?? (tone === "native" && this.foldsAll ? null : this.foldsAll);
    return chosen ?? (isGone || isWholeNest);
  }

  #isInNest(key) {
    const boxes = this.compilation.ancestors(key, this.stage).map((box) => this.comparison.after.get(box));
    return boxes.some(({ tone, attributes }) => tone === "kernel" || "role" in attributes);
  }

  /** A region stays open, since it is often all that there is. */
  foldAll() {
    this.set({ foldsAll: !this.foldsAll, folds: new Map() });
  }

  fold(key, isFolded = !this.isFolded(key)) {
    this.set({ folds: new Map(this.folds).set(key, isFolded) });
  }

  show(view) {
    const { stages } = this.compilation.loops;
    const isTooEarly = view === "loops" && !stages[this.stage].length && stages.at(-1).length;
    this.set(isTooEarly ? { view, stage: stages.length - 1 } : { view });
    this.#fetchCode(); // a second click tries again after a failure
  }

  toggleOptional(name) {
    const others = this.disabled.filter((each) => each !== name);
    this.set({ disabled: this.disabled.includes(name) ? others : [...others, name].sort() });
  }

  request(action, allowEffects = false) {
    if (this.busy || !this.isLive) return;
    this.set({ busy: action, reply: null });
    // A restarted kernel no longer knows this widget. Some front ends then refuse to send, and others say nothing.
    this.silence = setTimeout(() => this.receive({ action, error: SILENCE }), SILENCE_MILLISECONDS);
    try {
      this.model.send({ action, allowEffects });
    } catch {
      this.receive({ action, error: "This explorer has lost its kernel. Run the cell again." });
    }
  }

  receive(reply) {
    clearTimeout(this.silence);
    if (reply.isStarted) return this.set({ busy: reply.action, reply: null });
    this.set({ busy: null, reply: reply.error || reply.warning ? reply : null });
  }

  dismiss(report) {
    this.set({ dismissed: new Set(this.dismissed).add(report) });
  }
}
