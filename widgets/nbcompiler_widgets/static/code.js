// The generated code: Numba source, and on request the LLVM IR and the assembly made from it.
import { changeDetector, h, spans } from "./dom.js";
import { Rows, lineStates } from "./rows.js";

export const CODE_VIEWS = { numba: "Numba", llvm: "LLVM", assembly: "Assembly", mlir: "MLIR", python: "Python" };
/** Each row of these knows the line of source that it comes from. */
const MAPPED = ["numba", "mlir"];

export class CodeView {
  #rowsDiffer = changeDetector();
  #selectionDiffers = changeDetector();

  constructor(store) {
    this.store = store;
    this.list = new Rows(".nbx-code", (row, at) => this.#drawRow(row, at));
    this.element = this.list.element;
  }

  update() {
    const { store, list } = this;
    this.element.hidden = !(store.view in CODE_VIEWS);
    if (this.element.hidden) return;
    const made = store.compilation.code[store.view] ?? store.attachment?.[store.view];
    const rows = store.view === "python" ? made?.slice(0, store.stage + 1).findLast(Boolean) : made;
    const isNew = this.#rowsDiffer(rows, store.view, store.busy);
    if (isNew) list.show(rows?.length ? rows : [{ runs: ["comment", this.#whyEmpty(rows)], keys: [] }]);
    if (this.#selectionDiffers(store.selection, store.row) || isNew) {
      // LLVM's output has no map back to nodes, so there the selection finds its function.
      const { compilation, selection } = store;
      const related = store.related.size || !isNew ? store.related : store.costliestKeys;
      const last = compilation.stages.length - 1;
      const around = [...related].flatMap((key) => compilation.ancestors(key, last));
      const kernels = around.filter((key) => compilation.part(key, last).tone === "kernel");
      const [kernel] = kernels.sort((a, b) => store.secondsOf([b]) - store.secondsOf([a]));
      const inKernel = [...related].filter((key) => compilation.ancestors(key, last).includes(kernel));
      const choices = [[selection], inKernel, related, [kernel], around].map((keys) => new Set(keys));
      if (!choices.some((keys) => list.reveal((row) => row.keys.some((key) => keys.has(key)))) && isNew)
        this.element.scrollTop = 0;
    }
    list.paint();
  }

  #whyEmpty(rows) {
    if (rows) return this.store.compilation.whyNoCode;
    return this.store.busy ? "Compiling…" : "This needs a running kernel, and a compilation that finished.";
  }

  #drawRow({ runs, keys }, at) {
    const onclick = () => keys.length && this.store.select(keys[0]);
    const number = h("span.nbx-gutter.is-number", null, String(at + 1));
    const [own, above] = [at, at - 1].map((row) => this.#sourceLine(row));
    const origin = MAPPED.includes(this.store.view) && h("span.nbx-origin", null, own && own !== above && `L${own}`);
    return h(
      ".nbx-row",
      null,
      h(`.nbx-line${lineStates(this.store, keys)}`, { onclick }, number, origin, h("span", null, spans(runs))),
    );
  }

  #sourceLine(at) {
    const { compilation, stage } = this.store;
    return compilation.source[compilation.part(this.list.rows[at]?.keys[0], stage)?.place?.row]?.number;
  }
}
