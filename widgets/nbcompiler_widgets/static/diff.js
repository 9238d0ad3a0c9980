// Compares any two stages by identity, with no trip to the kernel. The rules are those of nbcompiler/ir/diff.py.

export function markOf(before, after, isReordered = false) {
  if (!before || !after) return before ? "removed" : after ? "added" : null;
  if (before.meaning !== after.meaning) return "changed";
  if (isReordered || before.parent !== after.parent || before.block !== after.block) return "moved";
  return after.outputs.some((output, slot) => output.type !== before.outputs[slot].type) ? "retyped" : null;
}

/** A longest increasing subsequence of distinct numbers. */
function longestRise(numbers) {
  const [tails, previous, rise] = [[], new Map(), new Set()];
  for (const number of numbers) {
    let [low, high] = [0, tails.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tails[middle] < number) low = middle + 1;
      else high = middle;
    }
    previous.set(number, tails[low - 1]);
    tails[low] = number;
  }
  for (let last = tails.at(-1); last !== undefined; last = previous.get(last)) rise.add(last);
  return rise;
}

function byBlock(parts) {
  const blocks = new Map();
  for (const part of parts.values()) {
    if (part.role === "constant") continue;
    const block = `${part.parent}/${part.block}`;
    if (!blocks.has(block)) blocks.set(block, []);
    blocks.get(block).push(part);
  }
  return blocks;
}

/** Gives a mark for each part that differs, and each block's parts with the removed ones put back among them. */
export function compare(before, after) {
  const [oldBlocks, blocks, marks, tally] = [byBlock(before), byBlock(after), new Map(), {}];
  const note = (key, mark) => {
    marks.set(key, mark);
    tally[mark] = (tally[mark] ?? 0) + 1;
  };
  for (const block of new Set([...blocks.keys(), ...oldBlocks.keys()])) {
    const [old, now] = [oldBlocks.get(block) ?? [], blocks.get(block) ?? []];
    const rank = new Map(old.map((part, at) => [part.key, at]));
    const still = longestRise(now.map((part) => rank.get(part.key)).filter((at) => at !== undefined));
    for (const part of now) {
      const mark = markOf(before.get(part.key), part, rank.has(part.key) && !still.has(rank.get(part.key)));
      if (mark) note(part.key, mark);
    }
    const ghosts = old.filter((part) => !after.has(part.key));
    for (const ghost of ghosts) note(ghost.key, "removed");
    if (ghosts.length) blocks.set(block, withGhosts(old, now, still, after));
  }
  return { before, after, marks, tally, blocks };
}

/** A ghost goes just before what was made from it, or else just after the part that it used to follow. */
function withGhosts(old, now, still, after) {
  const [place, heirPlace] = [new Map(), new Map()];
  now.forEach((part, at) => {
    place.set(part.key, at);
    for (const origin of part.origins) if (!heirPlace.has(origin)) heirPlace.set(origin, at);
  });
  const merged = [];
  let taken = 0;
  const takeUpTo = (stop) => {
    while (taken < stop) merged.push(now[taken++]);
  };
  old.forEach((part, at) => {
    if (still.has(at) && part.role !== "result") takeUpTo(place.get(part.key) + 1);
    if (after.has(part.key)) return;
    takeUpTo(heirPlace.get(part.key) ?? 0);
    merged.push(part);
  });
  takeUpTo(now.length);
  return merged;
}

/** Pairs up the lines of two stages, as rows of `{ before, after, mark }`. A line that moved has two rows. */
export function alignLines(old, now, markOfPair) {
  const rank = new Map(old.map((line, at) => [line.id, at]));
  const still = longestRise(now.map((line) => rank.get(line.id)).filter((at) => at !== undefined));
  const present = new Set(now.map((line) => line.id));
  const rows = [];
  let taken = 0;
  const dropUpTo = (stop) => {
    for (; taken < stop; taken++)
      rows.push({ before: old[taken], mark: present.has(old[taken].id) ? "moved" : "removed" });
  };
  const anchors = [...still].reverse();
  let reached = 0;
  for (const line of now) {
    dropUpTo(anchors[reached] ?? old.length);
    if (!still.has(rank.get(line.id))) {
      rows.push({ after: line, mark: rank.has(line.id) ? "moved" : "added" });
      continue;
    }
    const twin = old[taken];
    [taken, reached] = [taken + 1, reached + 1];
    rows.push({ before: twin, after: line, mark: markOfPair(twin, line) });
  }
  dropUpTo(old.length);
  return rows;
}
