// The document that Python sends, with the look-ups that the views share.
import { bookkeepingIn } from "./bookkeeping.js";
import { markOf } from "./diff.js";

export async function unpack(packed) {
  const zipped = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export function append(lists, key, item) {
  if (lists.has(key)) lists.get(key).push(item);
  else lists.set(key, [item]);
}

function reachable(start, neighbours) {
  const found = new Set([start]);
  for (const key of found) for (const next of neighbours.get(key) ?? []) found.add(next);
  return found;
}

export class Compilation {
  #snapshots = new Map();
  #bookkeeping = new Map();
  #heirs = new Map();
  #origins = new Map();
  #latest = new Map();

  constructor(document) {
    Object.assign(this, document);
    for (const part of this.parts) this.#latest.set(part.key, part);
    const firstAt = new Map();
    for (const { key, origins, role, place } of this.#latest.values()) {
      if (role !== "op" && role !== "box") continue;
      const spot = JSON.stringify(place);
      // An origin that came and went within one pass is in no stage. The node first written for that source stands in.
      const known = origins
        .map((origin) => (this.#latest.has(origin) ? origin : place && firstAt.get(spot)))
        .filter(Boolean);
      if (!firstAt.has(spot) || !origins.length) firstAt.set(spot, key);
      this.#origins.set(key, known);
      for (const origin of known) append(this.#heirs, origin, key);
    }
  }

  /** The parts of a stage, by key, in program order. */
  snapshot(stage) {
    if (!this.#snapshots.has(stage)) {
      const parts = this.stages[stage].parts.map((index) => this.parts[index]);
      this.#snapshots.set(stage, new Map(parts.map((part) => [part.key, part])));
    }
    return this.#snapshots.get(stage);
  }

  bookkeeping(stage) {
    if (!this.#bookkeeping.has(stage)) this.#bookkeeping.set(stage, bookkeepingIn(this.snapshot(stage), this.types));
    return this.#bookkeeping.get(stage);
  }

  get whyNoCode() {
    return this.source.some((line) => line.waits)
      ? "Only a run can tell its types, so it is compiled then. See Time."
      : "Nothing here runs as native code.";
  }

  /** The row of source that a line of a profile is, or -1. */
  rowOf({ file, number }) {
    return this.source.findIndex((line) => line.number === number && this.files[line.file] === file);
  }

  /** The keys of the parts that come from a row of source, or from the helpers that it calls. */
  keysOnRow(row) {
    const isOnRow = ({ place, role }) => role !== "constant" && (place?.row === row || place?.callers.includes(row));
    return new Set(row === null ? [] : this.parts.filter(isOnRow).map((part) => part.key));
  }

  /** A part as it is at a stage, or else as it last was. */
  part(key, stage) {
    return this.snapshot(stage).get(key) ?? this.#latest.get(key);
  }

  /** Whether stepping stops at a stage. */
  isActive(stage) {
    const { counts, phase } = this.stages[stage];
    return stage === 0 || phase === "graphs" || Object.keys(counts).length > 0;
  }

  /** A part, what it was made from, and what was made from it. */
  lineage(key) {
    return new Set([...reachable(key, this.#origins), ...reachable(key, this.#heirs)]);
  }

  /** What stands for a part at a stage that has none of its lineage.
   *
   * A call leaves the body of its helper, and a jump leaves the results of its block and the branch around that.
   */
  standIns(key, stage) {
    const [parts, { place, parent, block }] = [this.snapshot(stage), this.part(key, stage)];
    const present = (keys) => [...keys].filter((each) => parts.has(each));
    const [hidden, nodes] = [
      this.bookkeeping(stage),
      [...parts.values()].filter(({ role }) => role === "op" || role === "box"),
    ];
    const keysOf = (test) =>
      nodes.filter((part) => place && part.place && !hidden.has(part.key) && test(part.place)).map((part) => part.key);
    const choices = [keysOf(({ callers }) => callers.includes(place.row)), keysOf(({ row }) => row === place.row)];
    for (let box = parent; box; box = this.part(box, stage)?.parent) choices.push(present(this.lineage(box)));
    choices.splice(parent ? choices.length : 1, 0, present([`${parent}.${block}>`]));
    return choices.find((keys) => keys.length) ?? [];
  }

  origins(key) {
    return this.#origins.get(key) ?? [];
  }

  heirs(key) {
    return this.#heirs.get(key) ?? [];
  }

  /** The boxes around a part at a stage, innermost first. */
  ancestors(key, stage) {
    const parts = this.snapshot(stage);
    const found = [];
    for (let part = parts.get(key); part?.parent; part = parts.get(part.parent)) found.push(part.parent);
    return found;
  }

  /** What each pass did to a part. */
  history(key) {
    return this.stages.flatMap((_, stage) => {
      const [before, after] = [stage ? this.snapshot(stage - 1).get(key) : undefined, this.snapshot(stage).get(key)];
      const mark = markOf(before, after, this.stages[stage].reordered.includes(key));
      return mark ? [{ stage, mark, before, after }] : [];
    });
  }
}
