// All that is known of the selection: a node's values, why it ended up as it did, and its history. With nothing
// selected, the account that the current pass gives of itself.
import { runsOf } from "./cards.js";
import { paragraph, prose } from "./docstring.js";
import { changeDetector, fill, h, spans } from "./dom.js";
import { SIGNS, duration, facts, plural } from "./format.js";
import { KEYS } from "./keys.js";
import { PLACEMENTS } from "./source.js";

const MOST_LISTED = 8;
const MEANINGS = {
  added: "new in this pass",
  removed: "gone, and shown as a ghost",
  changed: "another op, attribute or operand",
  moved: "the same node in another place",
  retyped: "more is known of its type",
};

const ABOUT = {
  plan:
    "Each card is one step. A kernel may do the work of several lines at once, and so need no arrays between them. " +
    "Select a card to see why it runs as it does.",
  numba: "The functions that are given to Numba. Select a line of source to find its code.",
  llvm: "What LLVM makes of the Numba code. A type such as <4 x double> is a vector: four numbers at once.",
  assembly: "The instructions that the processor runs. Select a line of source to find its function.",
  mlir: "The call as it would be exported to other compilers. Running it does not need this.",
};

function section(title, ...children) {
  return children.flat().some(Boolean) && [h("h4", null, title), children];
}

function entry(onclick, ...children) {
  return h("button.nbx-entry", { onclick }, children);
}

export function advised({ title, reason, remedy }) {
  return h("p", null, title && h("b", null, `${title} `), prose(reason), " ", prose(remedy));
}

export class Inspector {
  #differs = changeDetector();

  constructor(store) {
    this.store = store;
    this.heading = h(".nbx-heading");
    this.pane = h(".nbx-scroll.nbx-details", { tabindex: -1 });
    this.element = h("section.nbx-inspector", { "aria-label": "Details" }, this.heading, this.pane);
  }

  update() {
    const { compilation, comparison, selection, row, stage, showsHelp, attachment, busy, reports, view } = this.store;
    if (!this.#differs(comparison, selection, row, showsHelp, attachment, busy, reports.profile, view)) return;
    const part =
      comparison.after.get(selection) ?? comparison.before.get(selection) ?? compilation.part(selection, stage);
    const [title, contents] = showsHelp
      ? this.#help()
      : part
        ? this.#part(part)
        : row !== null
          ? this.#line(row)
          : this.#overview();
    fill(this.heading, title);
    fill(this.pane, contents);
  }

  #help() {
    const marks = Object.entries(MEANINGS).map(([mark, meaning]) => [
      h("dt", null, h(`span.nbx-count.is-${mark}`, null, `${SIGNS[mark]} ${mark}`)),
      h("dd", null, meaning),
    ]);
    const broadcast = [h("dt.nbx-broadcast", null, "⇉ broadcast"), h("dd", null, "repeated to fill a larger shape")];
    const keys = KEYS.map(({ label, help }) => [h("dt", null, h("kbd", null, label)), h("dd", null, help)]);
    return [
      "Marks and keys",
      [h("dl.nbx-facts", null, marks, broadcast), h("h4", null, "Keys"), h("dl.nbx-facts", null, keys)],
    ];
  }

  /** The last stage is the code that a profile has measured. The plan and the generated code are of no one pass. */
  #overview() {
    const { compilation, reports, stage, view } = this.store;
    const [advice, about] = [reports.profile?.advice.map(advised), ABOUT[view] && h("p", null, ABOUT[view])];
    const [title, contents] = about ? ["This view", about] : this.#pass();
    const isMeasured = advice && (about || stage === compilation.stages.length - 1);
    return isMeasured ? ["What is slow", [advice, section(title, contents)]] : [title, contents];
  }

  #pass() {
    const { doc, summary, remarks } = this.store.compilation.stages[this.store.stage];
    const paragraphs = doc
      .split("\n\n")
      .filter((text, at, all) => text !== summary || all.length === 1)
      .map(paragraph);
    const said = remarks
      .slice(0, 40)
      .map(([key, text]) => entry(() => this.store.select(key), h("b", null, this.#where(key)), text));
    return ["This pass", [paragraphs, section("What it decided", said)]];
  }

  #line(row) {
    const { comparison, related } = this.store;
    const { number, placement } = this.store.sourceLine(row);
    const nodes = [...comparison.after.values()].filter(
      ({ key, role }) => related.has(key) && (role === "op" || role === "box") && !this.store.isBookkeeping(key),
    );
    const listed = section(`${plural(nodes.length, "node")} at this stage`, this.#links(nodes));
    const runs = placement && h("p", null, PLACEMENTS[placement]);
    return [`Line ${number}`, [runs, this.#time(row), this.#reasons(related), listed]];
  }

  #time(row) {
    const line = this.store.measured.get(row);
    if (!line) return null;
    const plain = line.python_seconds ? `, and ${duration(line.python_seconds)} in plain Python` : "";
    return [h("p", null, `Line ${line.number} takes ${duration(line.seconds)}${plain}.`), line.reason && advised(line)];
  }

  #part(part) {
    const { compilation, comparison, stage, related } = this.store;
    const warnings = [part.misfit && h("p.nbx-misfit", null, `${part.misfit}.`)];
    for (const { broadcast } of part.inputs)
      if (broadcast) warnings.push(h("p.nbx-broadcast", null, `⇉ ${broadcast}.`));
    const outputs = part.outputs.map(({ name, type }) => {
      const { text, facts: known } = compilation.types[type];
      const summary = [
        known.strides && `strides ${known.strides}`,
        known.bytes && `${known.bytes} bytes`,
        known.device,
      ];
      const spelled = h("code", null, spans(["value", name, "quiet", " : ", "type", text]));
      return h(".nbx-output", null, spelled, h("small", null, summary.filter(Boolean).join(" · ")));
    });
    const known = (keys) => keys.map((key) => compilation.part(key, stage)).filter(Boolean);
    const around = compilation.ancestors(part.key, stage);
    const contents = [
      h("code.nbx-statement", null, this.#spell(part)),
      !comparison.after.has(part.key) && h("p.nbx-quiet", null, "It is not in the graph at this stage."),
      warnings,
      outputs,
      this.store.view === "plan" && this.#time(part.place?.row),
      this.#adjoint([part.key, ...related], around),
      this.#reasons(new Set([...related, ...around]), part),
      section("Schema", part.schema && h("code", null, part.schema)),
      section(
        "History",
        compilation.history(part.key).map((event) => this.#event(event)),
      ),
      section("Made from", this.#links(known(compilation.origins(part.key)))),
      section(
        "Became",
        this.#links(known(this.store.standIns.length ? this.store.standIns : compilation.heirs(part.key))),
      ),
      section("Attributes", Object.keys(part.attributes).length > 0 && facts(part.attributes)),
    ];
    return [
      [part.role === "parameter" ? "Parameter" : "Node", h("span.nbx-legend", null, this.#where(part.key))],
      contents,
    ];
  }

  /** What the backward pass does for these parts; or else for the map that they are in. */
  #adjoint(keys, around) {
    const { compilation, stage } = this.store;
    const inMaps = around.filter((key) => compilation.part(key, stage).kind.startsWith("array::"));
    const derived = (some) => [...new Set(some)].map((key) => compilation.adjoints[key]).filter(Boolean);
    const found = [keys.slice(0, 1), keys, inMaps].map(derived).find((some) => some.length);
    if (!found) return null;
    const nodes = found.flatMap((each) => each.nodes.map((key) => compilation.part(key, each.stage)));
    const kept = new Map(found.flatMap((each) => each.kept.map(([key, name, how]) => [name, { key, how }])));
    const uses = [...kept].map(([name, { key, how }]) => {
      const visit = () => compilation.history(key).length && this.#visit(key);
      return entry(visit, h("code", null, spans(["value", name])), ` ${how}`);
    });
    return [
      section("Adjoint", nodes.length ? this.#links(nodes) : h("p", null, "It passes its adjoint on as it is.")),
      section("Kept for the adjoint", uses.length ? uses : h("p", null, "Nothing from the forward pass.")),
    ];
  }

  /** What any pass said of these parts, and what LLVM did with the loops among them. */
  #reasons(keys, part) {
    const { store } = this;
    const { stages, code } = store.compilation;
    const reasons = new Map();
    stages.forEach(({ name, remarks }, at) => {
      for (const [key, text] of remarks.filter(([each]) => keys.has(each))) {
        const subject = this.#subject(key, at);
        reasons.set(
          subject + text,
          entry(() => store.goTo(at), h("b", null, name), subject + text),
        );
      }
    });
    const last = stages.length - 1;
    const loops = [...keys].flatMap((key) => [key, ...store.compilation.ancestors(key, last)]);
    for (const text of loops.map((key) => store.attachment?.vectors?.[key]).filter(Boolean)) {
      reasons.set(
        text,
        entry(() => store.show("llvm"), h("b", null, "LLVM"), text),
      );
    }
    const around = loops.map((key) => store.compilation.snapshot(last).get(key)).filter(Boolean);
    const isInCpuLoop = around.some(({ kind }) => kind === "prim::Loop") && !around.some(({ isOnGpu }) => isOnGpu);
    const mayAsk = store.isLive && !store.attachment?.vectors && code.numba?.length > 0 && isInCpuLoop;
    const ask = { "aria-busy": String(store.busy === "machine"), onclick: () => store.request("machine") };
    const reason = part?.attributes.reason && h("p", null, `${JSON.parse(part.attributes.reason)}.`);
    return section("Why", reason, [...reasons.values()], mayAsk && h("button.nbx-button", ask, "Was it vectorised?"));
  }

  /** Nested loops may each have a remark, so those say which loop they are about. */
  #subject(key, stage) {
    const { tone } = this.store.compilation.part(key, stage) ?? {};
    return (tone === "loop" || tone === "kernel") && this.#where(key) ? `the loop on ${this.#where(key)}: ` : "";
  }

  #event({ stage, mark, before, after }) {
    const { compilation } = this.store;
    const types = (part) => part.outputs.map(({ type }) => compilation.types[type].text).join(", ");
    const home = () =>
      after.parent === before.parent
        ? "within its block"
        : `to ${compilation.part(after.parent, stage)?.kind ?? "the top"}`;
    const detail = {
      retyped: () => `to ${types(after)}`,
      moved: home,
      changed: () => ["to ", h("code", null, this.#spell(after))],
    }[mark];
    const sign = h(`span.nbx-count.is-${mark}`, null, SIGNS[mark]);
    return entry(
      () => this.store.goTo(stage),
      sign,
      h("b", null, compilation.stages[stage].name),
      mark,
      " ",
      detail?.(),
    );
  }

  #links(parts) {
    const work = parts.toSorted((a, b) => this.store.isBookkeeping(a.key) - this.store.isBookkeeping(b.key));
    const links = work
      .slice(0, MOST_LISTED)
      .map((part) => entry(() => this.#visit(part.key), h("code", null, this.#spell(part))));
    return [...links, parts.length > MOST_LISTED && h("p.nbx-quiet", null, `and ${parts.length - MOST_LISTED} more`)];
  }

  /** Selects a part, and goes to the stage that made it if this one lacks it. */
  #visit(key) {
    const { store } = this;
    if (!store.comparison.after.has(key)) store.goTo(store.compilation.history(key)[0].stage);
    store.select(key);
  }

  #spell(part) {
    const isBare = part.role === "result" && !part.inputs.length;
    return isBare
      ? "the end of a block"
      : spans(runsOf(part, this.store.compilation.part(part.parent, this.store.stage)));
  }

  #where(key) {
    const { compilation, stage } = this.store;
    const line = compilation.source[compilation.part(key, stage)?.place?.row];
    return line ? `line ${line.number}` : "";
  }
}
