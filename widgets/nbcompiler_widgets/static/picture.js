// A nest's iteration space: each stroke is one run of the inner loop. Later runs are darker, and each thread has a hue.
import { h, svg } from "./dom.js";

const [WIDTH, HEIGHT, EDGE] = [104, 52, 5];
const HUES = ["--native", "--retyped", "--python", "--moved"];
const HELP = "The order of visits: each stroke is one run of the inner loop, and later ones are darker.";

function arrow(x1, y1, x2, y2, size) {
  const angle = Math.atan2(y2 - y1, x2 - x1);
  const barb = (turn) => `${x2 - size * Math.cos(angle + turn)} ${y2 - size * Math.sin(angle + turn)}`;
  return `M${x1} ${y1}L${x2} ${y2}` + (x1 === x2 && y1 === y2 ? "h0.1" : `M${barb(0.6)}L${x2} ${y2}L${barb(-0.6)}`);
}

export function picture({ strokes, needs, caption }) {
  const drawing = svg("svg", { width: WIDTH, height: HEIGHT, role: "img", "aria-label": caption });
  const [x, y] = [WIDTH, HEIGHT].map((length) => (at) => EDGE + (at * (length - 2 * EDGE)) / 100);
  for (const stroke of strokes) {
    const [x1, y1, x2, y2, thread] = stroke;
    const own = strokes.filter((other) => other[4] === thread);
    const opacity = 0.3 + (0.7 * (own.indexOf(stroke) + 1)) / own.length;
    const gap = x2 - x1 > 8 && x2 < 100 ? 2 : 0;
    const d = arrow(x(x1), y(y1), x(x2) - gap, y(y2), 3);
    drawing.append(svg("path", { d, opacity, style: `stroke:var(${HUES[thread % HUES.length]})` }));
  }
  const [middleX, middleY] = [WIDTH / 2, HEIGHT / 2];
  for (const [dx, dy] of needs) {
    const [right, down] = [dx, dy].map((step) => step / Math.max(Math.abs(dx), Math.abs(dy)));
    const d = arrow(middleX + 15 * right, middleY + 15 * down, middleX + 3 * right, middleY + 3 * down, 4);
    drawing.append(svg("path", { d, class: "nbx-need" }));
  }
  const title = HELP + (needs.length ? " The arrows come from the elements that one element is computed from." : "");
  return h("figure.nbx-picture", { title }, drawing, h("figcaption", null, caption));
}
