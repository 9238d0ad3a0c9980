// An array's strides, device and bytes, when the pointer is over its shape or its edge.
import { fill, h } from "./dom.js";
import { facts } from "./format.js";

export class Tooltip {
  constructor(store) {
    this.store = store;
    this.element = h(".nbx-tooltip", { role: "tooltip", hidden: true });
  }

  update() {
    this.element.hidden = true;
  }

  follow({ target, clientX, clientY, buttons }) {
    const { element } = this;
    const { type, note } = target.closest("[data-type]")?.dataset ?? {};
    const described = this.store.compilation.types[type];
    element.hidden = !described || buttons > 0;
    if (element.hidden) return;
    const title = described.isArray ? described.text : described.exact;
    fill(
      element,
      h("code.nbx-type", null, title),
      facts(described.facts),
      note && h("p.nbx-broadcast", null, `${note}.`),
    );
    const { left, top, width, height } = element.offsetParent.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top];
    element.style.left = `${Math.max(4, Math.min(x + 14, width - element.offsetWidth - 8))}px`;
    element.style.top = `${y + element.offsetHeight + 24 > height ? y - element.offsetHeight - 10 : y + 16}px`;
  }
}
