// Pan and zoom. A point (x, y) of the drawing is shown at (width / 2 + this.x + x * scale, this.y + y * scale).

const SCALES = { least: 0.002, most: 2.5 };
export const MARGIN = 22;

export class Camera {
  x = 0;
  y = MARGIN;
  scale = 1;
  /** Whether the user has chosen the zoom, which stepping must then leave alone. */
  isZoomed = false;
  width = 0;
  height = 0;

  constructor(viewport, onMove) {
    Object.assign(this, { viewport, onMove });
    viewport.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    viewport.addEventListener("pointerdown", (event) => this.#drag(event));
  }

  get transform() {
    return `translate(${Math.round(this.width / 2 + this.x)}px, ${Math.round(this.y)}px) scale(${this.scale})`;
  }

  /** Whether a rectangle of the drawing is on screen, or within `slack` pixels of it. */
  sees({ x, y, width, height }, slack = 0) {
    const [left, top] = [this.width / 2 + this.x + x * this.scale, this.y + y * this.scale];
    const isAcross = left < this.width + slack && left + width * this.scale > -slack;
    return isAcross && top < this.height + slack && top + height * this.scale > -slack;
  }

  pan(dx, dy, glides = false) {
    this.x += dx;
    this.y += dy;
    this.onMove(glides);
  }

  /** Keeps the point that is shown at (x, y), from the top centre, where it is. */
  zoom(factor, x = 0, y = this.height / 2, glides = true) {
    const scale = Math.max(SCALES.least, Math.min(SCALES.most, this.scale * factor));
    const growth = scale / this.scale - 1;
    Object.assign(this, { scale, isZoomed: true });
    this.pan((this.x - x) * growth, (this.y - y) * growth, glides);
  }

  scaleToFit(width, height = 0) {
    const scale = Math.min(1, (this.width - 2 * MARGIN) / width, (this.height - 2 * MARGIN) / height);
    return Math.max(SCALES.least, scale);
  }

  #wheel(event) {
    // Until the explorer has the focus, the wheel scrolls the notebook.
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && !this.viewport.closest(".nbx").matches(":focus-within")) return;
    event.preventDefault();
    const { left, top } = this.viewport.getBoundingClientRect();
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150);
    if (isZoom) this.zoom(factor, event.clientX - left - this.width / 2, event.clientY - top, false);
    else this.pan(-event.deltaX, -event.deltaY);
  }

  #drag(down) {
    if (down.button || down.target.closest("button")) return;
    const finished = new AbortController();
    const listen = (type, handler) => window.addEventListener(type, handler, { signal: finished.signal });
    let last = down;
    this.wasDragged = false;
    listen("pointermove", (event) => {
      this.wasDragged ||= Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 4;
      if (!this.wasDragged) return;
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    });
    for (const type of ["pointerup", "pointercancel"]) listen(type, () => finished.abort());
  }
}
