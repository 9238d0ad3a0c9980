// Places the parts of a comparison in rows, block by block.
//
// Nothing is searched for or optimised. A part's row follows from its operands, and its place in the row from program
// order, so neighbours never swap sides and a small edit moves little. A box or a write has a row to itself, between
// all that precedes it and all that follows, so reading downwards is always a valid order of execution.
import { CARD_HEIGHT, CHIP_HEIGHT, describeCard } from "./cards.js";
import { routeEdges } from "./routes.js";

const GAP = { x: 14, y: 22 };
const PADDING = 14;
const ARM_TITLE = 20;

/** Gives `items` and `edges` in one plane, whose x = 0 is the middle of the drawing at every stage. */
export function layOut(store, widest) {
  const layout = new Layout(store, widest);
  const root = layout.block("", 0, 0);
  const result = { items: [], byKey: layout.items, edges: [], width: root.width, height: root.height };
  flatten(root, -root.width / 2, 0, result);
  return result;
}

function flatten(block, left, top, result) {
  const [x, y] = [left - block.left, top];
  for (const edge of block.edges) result.edges.push(Object.assign(edge, { x, y }));
  for (const item of block.items) {
    item.x += x;
    item.y += y;
    result.items.push(item);
    for (const inner of item.blocks) flatten(inner, item.x + inner.x, item.y + inner.y, result);
  }
}

function isBarrier({ role, kind, outputs, tone }) {
  const isEffect = tone === "python" || (!outputs.length && kind !== "prim::Guard");
  return role === "box" || role === "result" || isEffect;
}

class Layout {
  items = new Map();

  constructor(store, widest) {
    Object.assign(this, { store, widest });
  }

  /** Also gives the block's `captures`: the operands that come from outside it. */
  block(parent, index, depth) {
    const parts = this.store.comparison.blocks.get(`${parent}/${index}`) ?? [];
    const [own, captures] = [new Map(), new Map()];
    for (const part of parts.filter((each) => this.store.isDrawn(each))) {
      const item = this.item(part, depth);
      for (const input of item.reads) {
        const source = own.get(input.from[0]);
        if (source) item.links.push({ source, slot: input.from[1], input });
        else captures.set(String(input.from), { from: input.from, isCaptured: true });
      }
      own.set(part.key, item);
    }
    const rows = assignRows([...own.values()], Math.max(this.widest - 2 * PADDING * depth, 340));
    const { width, height } = place(rows);
    const { edges, left, right } = routeEdges(rows, width, this.store.compilation.types);
    return { items: own.values(), isEmpty: !own.size, edges, captures, left, width: right - left, height };
  }

  item(part, depth) {
    const isFolded = part.role === "box" && this.store.isFolded(part.key);
    const inside = isFolded ? this.contents(part) : null;
    const card = describeCard(part, this.store, inside);
    const reads = [...part.inputs.filter((input) => input.from), ...(inside?.reads ?? [])];
    const item = { part, card, depth, reads, links: [], blocks: [], arms: [], width: card.width, height: CARD_HEIGHT };
    if (part.role === "box" && !isFolded) this.open(item);
    item.outerHeight = item.height + (card.chips.length ? CHIP_HEIGHT : 0);
    this.items.set(part.key, item);
    return item;
  }

  contents(box) {
    const parts = [...this.store.shownParts(box.key)];
    const isGone = (part) => this.store.comparison.marks.get(part.key) === "removed";
    const nodes = parts.filter((part) => (part.role === "op" || part.role === "box") && isGone(part) === isGone(box));
    const reads = parts.flatMap((part) => part.inputs.filter((input) => input.from));
    const marked = isGone(box) ? 0 : parts.filter((part) => this.store.comparison.marks.has(part.key)).length;
    return { size: nodes.length, marked, reads: reads.map(({ from }) => ({ from, isCaptured: true })) };
  }

  /** Lays out a box's blocks: side by side where they fit, and otherwise one above another. */
  open(item) {
    const { key, kind } = item.part;
    const all = [];
    while (this.store.comparison.blocks.has(`${key}/${all.length}`))
      all.push(this.block(key, all.length, item.depth + 1));
    all.forEach((block, at) => (block.title = kind === "prim::If" ? ["then", "else"][at] : `block ${at}`));
    const blocks = (item.blocks = all.filter((block) => !block.isEmpty));
    const [title, margin] = all.length > 1 ? [ARM_TITLE, 8] : [0, 0];
    const outer = (block) => ({ width: block.width + 2 * PADDING, height: block.height + title + PADDING + 4 });
    const across = blocks.reduce((sum, block) => sum + outer(block).width + margin, margin);
    const isAbreast = across <= this.widest;
    const tallest = Math.max(0, ...blocks.map((block) => outer(block).height));
    item.width = Math.max(
      item.width,
      isAbreast ? across : 0,
      ...blocks.map((block) => outer(block).width + 2 * margin),
    );
    let [x, y] = [margin, CARD_HEIGHT + 4];
    for (const block of blocks) {
      const width = isAbreast ? outer(block).width + (item.width - across) / blocks.length : item.width - 2 * margin;
      const height = isAbreast ? tallest : outer(block).height;
      Object.assign(block, { x: x + (width - block.width) / 2, y: y + title + 4 });
      if (title) item.arms.push({ title: block.title, x, y, width, height });
      item.reads.push(...block.captures.values());
      item.height = y + height + margin;
      if (isAbreast) x += width + margin;
      else y += height + margin;
    }
  }
}

function assignRows(items, widest) {
  const rows = [];
  const fits = (item, row) => !rows[row]?.width || rows[row].width + item.width <= widest;
  const occupy = (item, row) => {
    item.row = row;
    (rows[row] ??= { items: [], width: 0 }).width += item.width + GAP.x;
  };
  let floor = 0;
  for (const item of items) {
    const { role, kind } = item.part;
    let row = role === "parameter" ? Math.max(rows.length - 1, 0) : isBarrier(item.part) ? rows.length : floor;
    for (const { source } of item.links) row = Math.max(row, source.row + 1);
    while (!fits(item, row)) row++;
    occupy(item, row);
    item.isLoose =
      item.part.tone !== "quiet" &&
      role === "op" &&
      !isBarrier(item.part) &&
      item.links.every(({ source }) => source.row < floor);
    if (role === "parameter" || isBarrier(item.part)) floor = row + 1;
    else if (kind === "prim::Guard") floor = row;
  }
  // What needs nothing from nearby sinks to just above its first user, where its edge is shortest.
  for (const item of items)
    for (const { source } of item.links) source.firstUse = Math.min(source.firstUse ?? Infinity, item.row);
  const barriers = new Set(items.filter((item) => isBarrier(item.part)).map((item) => item.row));
  for (const item of items.filter((each) => each.isLoose && each.firstUse)) {
    let row = item.row;
    while (row + 1 < item.firstUse && !barriers.has(row + 1) && row < item.row + 12) row++;
    while (row > item.row && !fits(item, row)) row--;
    rows[item.row].width -= item.width + GAP.x;
    occupy(item, row);
  }
  for (const item of items) rows[item.row].items.push(item);
  const filled = rows.filter((row) => row.items.length);
  filled.forEach((row, at) => row.items.forEach((item) => (item.row = at)));
  return filled;
}

/** Each row leans towards its operands, as far as the block's width allows. */
function place(rows) {
  const width = rows.reduce((most, row) => Math.max(most, row.width - GAP.x), 0);
  let y = 0;
  for (const row of rows) {
    let [x, pull, pulls] = [-(row.width - GAP.x) / 2, 0, 0];
    const slack = width / 2 + x;
    for (const item of row.items) {
      Object.assign(item, { x, y });
      x += item.width + GAP.x;
      for (const { source } of item.part.role === "box" ? [] : item.links) {
        if (source.row + 1 !== item.row) continue;
        pull += source.x + source.width / 2 - (item.x + item.width / 2);
        pulls++;
      }
    }
    const shift = Math.max(-slack, Math.min(slack, pulls && pull / pulls));
    for (const item of row.items) item.x += shift;
    Object.assign(row, { top: y, bottom: y + Math.max(...row.items.map((item) => item.outerHeight)) });
    y = row.bottom + GAP.y;
  }
  return { width, height: Math.max(y - GAP.y, 0) };
}
