// What one part looks like in the drawing. Text is monospaced, so a card's size is known without measuring it.
import { cut, h, spans, textOf } from "./dom.js";
import { SIGNS, duration, lineNumbers, plural } from "./format.js";

const CHARACTER = 7.25;
const CHIP_CHARACTER = 6.35;
const LONGEST = { op: 52, parameter: 34, result: 44, box: 56, type: 28 };
export const CARD_HEIGHT = 26;
export const CHIP_HEIGHT = 13;

const BADGES = { native: "native", library: "library", python: "python", kernel: "threads" };

function shortened(runs, longest) {
  return textOf(runs).length > longest ? [...cut(runs, 0, longest - 1), "quiet", "…"] : runs;
}

function operands(inputs) {
  return inputs.flatMap(({ label, text, from, broadcast }, at) => [
    ...["quiet", (at ? ", " : "") + label],
    ...(from ? ["value", text] : ["constant", text.length > 18 ? `${text.slice(0, 17)}…` : text]),
    ...(broadcast ? ["broadcast", "⇉"] : []),
  ]);
}

function resultRuns(part, owner) {
  if (owner?.kind !== "prim::Loop") {
    return ["keyword", !owner ? "return " : part.inputs[0].label ? "" : "yield ", ...operands(part.inputs)];
  }
  const [again, ...carried] = part.inputs;
  const condition =
    again.text === "True" ? [] : ["keyword", "if ", ...operands([again]), "quiet", carried.length ? ": " : ""];
  return ["keyword", "↺ ", ...condition, ...operands(carried)];
}

/** A part as a line of IR, less its types. */
export function runsOf(part, owner) {
  if (part.role === "result") return resultRuns(part, owner);
  const names = ["value", part.outputs.map((output) => output.name).join(", ")];
  if (part.role === "parameter") return names;
  const isHosted = part.tone === "python" || part.tone === "library";
  const [kind, ...detail] = isHosted && part.detail ? part.detail.split(" ") : [part.kind, part.detail];
  const split = kind.includes("::") ? kind.indexOf("::") + 2 : 0;
  const isWhole = part.tone === "native" || part.tone === "kernel";
  return [
    ...(part.outputs.length ? [...shortened(names, 18), "quiet", " = "] : []),
    ...["quiet", kind.slice(0, split), "op", kind.slice(split)],
    ...(detail.join("") ? ["string", ` ${detail.join(" ")}`] : []),
    ...(isWhole ? [] : ["quiet", "(", ...operands(part.inputs), "quiet", ")"]),
  ];
}

/** The numbers of the lines whose work is in a box. */
function linesOf(box, store) {
  const work = [...store.shownParts(box.key)].filter(({ role, key }) => role === "op" && !store.isBookkeeping(key));
  return (work.length ? work : [box]).map(({ place }) => store.compilation.source[place?.row]?.number).filter(Boolean);
}

/** Everything that is drawn for a part, as plain data with its size. */
export function describeCard(part, store, inside) {
  const { compilation, comparison } = store;
  const old = comparison.before.get(part.key);
  const types = part.outputs.map(({ name, type }, slot) => {
    const was = old?.outputs[slot]?.type ?? type;
    const label = part.outputs.length > 1 ? `${name} ` : "";
    return { ...compilation.types[type], index: type, label, was: was === type ? null : compilation.types[was].text };
  });
  const chips = types.filter((type) => type.isArray).slice(0, 3);
  const [plain] =
    types.length === 1 && !chips.length && types[0].text !== "Any" && !part.kind.endsWith(types[0].text) ? types : [];
  const seconds = part.tone in BADGES && store.reports.profile?.seconds_by_node[part.key];
  const runs = runsOf(part, compilation.part(part.parent, store.stage));
  const isKernel = part.tone === "kernel";
  const card = {
    mark: comparison.marks.get(part.key),
    runs: shortened(
      isKernel && part.place ? [...runs, "string", ` ${lineNumbers(linesOf(part, store))}`] : runs,
      LONGEST[part.role],
    ),
    line: (part.role === "op" || part.role === "box") && !isKernel && compilation.source[part.place?.row]?.number,
    suffix: plain && {
      ...plain,
      text: plain.text.length > LONGEST.type ? `${plain.text.slice(0, LONGEST.type - 1)}…` : plain.text,
    },
    chips: chips.map((chip) => ({ ...chip, was: chip.was && (chip.was.length > 8 ? "…" : chip.was) })),
    badge: [part.isOnGpu ? "GPU" : BADGES[part.tone], seconds && duration(seconds)].filter(Boolean).join(" · "),
    hidesChanges: inside?.marked > 0,
    folded: inside && plural(inside.size, "node") + (inside.marked ? `, ${inside.marked} marked` : ""),
  };
  const small = [card.suffix?.text, card.badge, card.folded, card.line && `L${card.line}`].filter(Boolean);
  const chipTexts = card.chips.map(({ label, text, was }) => label + text + (was ? `${was} → ` : ""));
  const widthOf = (texts, gap) => texts.reduce((sum, text) => sum + text.length * CHIP_CHARACTER + gap, 0);
  const own =
    textOf(card.runs).length * CHARACTER + widthOf(small, 8) + (card.badge ? 10 : 0) + (part.role === "box" ? 38 : 22);
  return { ...card, width: Math.ceil(Math.max(own, widthOf(chipTexts, 14) + 8)) };
}

export function cardContents({ part, card, arms }) {
  const typed = (selector, type, ...children) =>
    h(selector + (type.was ? ".is-new" : ""), { "data-type": type.index }, children, type.text);
  const fold = { "data-fold": part.key, "aria-expanded": String(!card.folded), title: card.folded ? "Unfold" : "Fold" };
  return [
    h(
      ".nbx-card-line",
      null,
      part.role === "box" && h("span.nbx-fold", fold),
      h("span", null, spans(card.runs)),
      card.suffix && typed("span.nbx-suffix", card.suffix),
      card.badge && h("span.nbx-badge", null, card.badge),
      card.folded && h("span.nbx-suffix", null, card.folded),
      card.line > 0 && h("span.nbx-card-number", { "data-line": card.line, title: `line ${card.line}` }),
    ),
    card.mark && h("span.nbx-sign", { title: card.mark }, SIGNS[card.mark]),
    h(
      ".nbx-chips",
      null,
      card.chips.map((chip) => typed("span.nbx-chip", chip, chip.label, chip.was && [h("s", null, chip.was), " → "])),
    ),
    arms.map(({ title, x, y, width, height }) =>
      h(".nbx-arm", { style: `left:${x}px;top:${y}px;width:${width}px;height:${height}px` }, title),
    ),
  ].map((child) => child || null);
}
