// Which parts of a stage only check, count or size things. The graph leaves them out until they are asked for.

const KINDS = new Set([
  ...["Guard", "Require", "Checkpoint", "Poll", "Span", "IsCurrent"].map((name) => `prim::${name}`),
  ...["array::size", "array::live", "heap::collect"],
]);
const WORK_SLOT = 2;

const isArithmetic = ({ kind }) => /^(scalar|index)::/.test(kind);

export function bookkeepingIn(parts, types) {
  const found = new Set();
  for (const part of parts.values()) {
    const isWhole = isArithmetic(part) && ["i64", "b8"].includes(types[part.outputs[0].type].exact);
    const isGiven = ({ role, parent }) => role === "parameter" && parts.get(parent)?.tone === "native";
    const isSize = (key) => found.has(key) || (isGiven(parts.get(key)) && /^%\d/.test(part.outputs[0].name));
    const isOfSizes = isWhole && part.inputs.every(({ from }) => !from || isSize(from[0]));
    if (KINDS.has(part.kind) || isOfSizes) found.add(part.key);
  }
  const needed = new Set();
  for (const part of [...parts.values()].reverse()) {
    if (isArithmetic(part) && !needed.has(part.key) && parts.has(part.parent)) found.add(part.key);
    if (found.has(part.key)) continue;
    const needsNone = part.kind === "array::empty" || part.kind === "array::map" || part.isCompilersTest;
    part.inputs.forEach(({ from }, slot) => {
      if (from && !needsNone && !(part.tone === "kernel" && slot <= WORK_SLOT)) needed.add(from[0]);
    });
  }
  return found;
}
