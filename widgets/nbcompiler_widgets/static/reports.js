// The strips under the title: what is wrong, and what Check and Profile found.
import { changeDetector, fill, h, iconButton } from "./dom.js";
import { bytes, duration, plural } from "./format.js";

const MOST_COSTS = 5;
const NOUNS = { native: "region", library: "library call", python: "Python op" };

export class Reports {
  #differs = changeDetector();

  constructor(store) {
    this.store = store;
    this.element = h(".nbx-reports", { role: "status" });
  }

  update() {
    const { compilation, reports, reply, dismissed } = this.store;
    if (!this.#differs(compilation, reports, reply, dismissed)) return;
    const { notice } = compilation;
    const { check, profile } = reports;
    const strip = (report, tone, ...children) =>
      !dismissed.has(report) &&
      h(
        `.nbx-report.is-${tone}`,
        null,
        h("div", null, children),
        iconButton("close", "Dismiss", () => this.store.dismiss(report)),
      );
    const anyway = h("button.nbx-button", { onclick: () => this.store.request(reply.action, true) }, "Run anyway");
    fill(
      this.element,
      notice && strip(notice, notice.tone, notice.text),
      reply && (reply.error ? strip(reply, "bad", reply.error) : strip(reply, "warning", reply.warning, " ", anyway)),
      check && strip(check, check.culprit ? "bad" : check.stages.includes("slow") ? "warning" : "good", check.message),
      profile && strip(profile, "plain", this.#profile(profile, reports.timings)),
    );
  }

  #profile({ seconds, plain_seconds: plain, costs }, timings) {
    const { compilation } = this.store;
    const bar = (tone, label, amount, most, note, onclick) =>
      h(
        `.nbx-bar.is-${tone}`,
        { onclick },
        h("span", { title: label }, label),
        h("span.nbx-track", null, h("i", { style: `width:${(100 * amount) / most}%` })),
        h("b", null, duration(amount)),
        h("span", null, note),
      );
    const speed = (time) =>
      time <= plain ? `${(plain / time).toFixed(1)}× faster` : `${(time / plain).toFixed(1)}× slower`;
    const longest = Math.max(plain, ...Object.values(timings ?? {}));
    const totals = Object.entries(timings ?? {}).map(([label, time]) =>
      bar(time === seconds ? "native" : "earlier", label, time, longest, speed(time)),
    );
    const dearest = costs.toSorted((a, b) => b.seconds - a.seconds);
    const parts = dearest.slice(0, MOST_COSTS).map((cost) => {
      const { tone, place, key } = compilation.part(cost.node, compilation.stages.length - 1);
      const label = `${NOUNS[tone]}, line ${compilation.source[place?.row]?.number ?? "?"}`;
      const note = bytes(cost.allocated) + (cost.calls > 1 ? `, ${plural(cost.calls, "call")}` : "");
      return bar(tone, label, cost.seconds, dearest[0].seconds, note, () => this.store.select(key));
    });
    return h(
      ".nbx-profile",
      null,
      h(".nbx-bars", null, bar("plain", "plain NumPy", plain, longest, ""), totals),
      h(".nbx-bars", null, parts),
    );
  }
}
