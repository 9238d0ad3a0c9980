// Routes the edges within one block. A value that passes rows gets one straight lane, from which its uses branch off.
import { append } from "./compilation.js";

const CLEARANCE = 9;
const LANE = 6;
const PORT = 16;

/** How far an edge may reach. A longer one would only be clutter, and is drawn when one of its ends is selected. */
function mostRows({ source, input }, target, isArray) {
  const isBookkeeping = input.isCaptured || target.part.role === "box";
  if ([source, target].some(({ part }) => part.tone === "quiet") || (isBookkeeping && !isArray)) return 1;
  return [source, target].some(({ card }) => card.mark === "removed") ? 3 : isArray ? 14 : 6;
}

export function routeEdges(rows, width, types) {
  const uses = new Map();
  for (const target of rows.flatMap((row) => row.items)) {
    for (const link of target.links) {
      const { source, slot, input } = link;
      const type = source.part.outputs[slot]?.type;
      const isArray = types[type]?.isArray;
      const id = `${source.part.key}:${slot}`;
      const isNear = target.row - source.row <= mostRows(link, target, isArray);
      if (isNear && type !== undefined && uses.get(id)?.at(-1).target !== target) {
        append(uses, id, { source, slot, target, type, isArray, broadcast: input.broadcast });
      }
    }
  }
  const arrivals = new Map();
  let [left, right] = [-width / 2, width / 2];
  const lastRow = (edges) => Math.max(...edges.map((edge) => edge.target.row));
  const span = (edges) => lastRow(edges) - edges[0].source.row;
  // Short lanes go first and so lie innermost, which keeps lanes from crossing.
  for (const edges of [...uses.values()].sort((a, b) => span(a) - span(b))) {
    const { source, slot } = edges[0];
    const start = source.x + source.width / 2 + (slot - (source.part.outputs.length - 1) / 2) * PORT;
    const lane = claimLane(rows.slice(source.row + 1, lastRow(edges)), start, edges.at(-1).target);
    [left, right] = [Math.min(left, lane), Math.max(right, lane)];
    for (const edge of edges) {
      Object.assign(edge, { start, lane, approach: edge.target.row > source.row + 1 ? lane : start });
      append(arrivals, edge.target, edge);
    }
  }
  for (const [target, edges] of arrivals) {
    assignPorts(target, edges);
    for (const edge of edges) draw(edge, rows);
  }
  return { edges: [...arrivals.values()].flat(), left, right };
}

/** The free x through some rows that is nearest to the way from `start` to `target`. */
function claimLane(rows, start, target) {
  const taken = rows.flatMap(
    (row) => (row.taken ??= row.items.map(({ x, width }) => [x - CLEARANCE, x + width + CLEARANCE])),
  );
  const end = target.x + target.width / 2;
  const detour = (x) => Math.abs(x - start) + 0.9 * Math.abs(x - end);
  const choices = [start, end, ...taken.flat()].sort((a, b) => detour(a) - detour(b));
  const lane = choices.find((x) => taken.every(([low, high]) => x <= low || x >= high));
  for (const row of rows) row.taken.push([lane - LANE, lane + LANE]);
  return lane;
}

/** Edges land in the order in which they approach, each as nearly straight down as there is room for. */
function assignPorts(target, edges) {
  const [low, high] = [target.x + 18, target.x + target.width - 18];
  const spacing = Math.min(PORT, (high - low) / edges.length);
  let previous = -Infinity;
  edges.sort((a, b) => a.approach - b.approach);
  edges.forEach((edge, at) => {
    const latest = high - spacing * (edges.length - 1 - at);
    previous = edge.end = Math.min(Math.max(edge.approach, low, previous + spacing), latest);
  });
}

export function bend(x1, y1, x2, y2) {
  const middle = (y1 + y2) / 2;
  return `C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}`;
}

function draw(edge, rows) {
  const { source, target, start, lane, end } = edge;
  const [exit, entry, tip] = [rows[source.row].bottom, rows[target.row - 1].bottom, target.y - 1];
  const detour = target.row > source.row + 1 ? `${bend(start, exit, lane, rows[source.row + 1].top)}V${entry}` : "";
  edge.path = `M${start} ${source.y + source.outerHeight}V${exit}${detour}${bend(edge.approach, entry, end, tip - 4)}`;
  edge.arrow = `M${end - 3} ${tip - 5}h6l-3 5z`;
}
