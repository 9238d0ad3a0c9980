// A pass's docstring, set as paragraphs, lists and examples.
import { h } from "./dom.js";

/** A sentence, with its `code` and its *emphasis*. */
export function prose(text) {
  const stressed = (words) =>
    words.split(/\*(\w[\w ,-]*\w)\*/).map((piece, at) => (at % 2 ? h("i", null, piece) : piece));
  return text.split("`").map((piece, at) => (at % 2 ? h("code", null, piece) : stressed(piece)));
}

/** A formatter may take away an example's indentation, so it is also known by the wide gaps between its columns. */
export function paragraph(text) {
  if (text.startsWith("- ")) {
    const items = text.slice(2).split("\n- ");
    return h("ul", null, ...items.map((item) => h("li", null, prose(item))));
  }
  return /^ |\S {3}/.test(text) ? example(text.split("\n")) : h("p", null, prose(text));
}

/** Before and after stand side by side, with an arrow between. The pane is narrow, so they are stacked. */
function example(lines) {
  const side = (start, stop) => {
    const kept = lines.map((line) => line.slice(start, stop).trimEnd()).filter(Boolean);
    const indent = Math.min(...kept.map((line) => line.search(/\S/)));
    return h("pre", null, kept.map((line) => line.slice(indent)).join("\n"));
  };
  const arrow = lines
    .map((line) => line.search(/(?<=  )->  /))
    .find((column) => column > 8 && lines.every((line) => /^(->)?$/.test(line.substr(column - 1, 4).trim())));
  return arrow ? [h("h4", null, "Before"), side(0, arrow), h("h4", null, "After"), side(arrow + 2)] : side(0);
}
