// The strips under the title: what is wrong, and what Check and Profile found.
import { changeDetector, fill, h, iconButton } from "./dom.js";
import { duration, percent } from "./format.js";

const MOST_LINES = 3;

export class Reports {
  #differs = changeDetector();

  constructor(store) {
    this.store = store;
    this.element = h(".nbx-reports", { role: "status" });
  }

  update() {
    const { compilation, reports, reply, dismissed, view } = this.store;
    // These views give the profile themselves, though not the times of other experiments.
    const isTold = ["plan", "time"].includes(view) && Object.keys(reports.timings ?? {}).length < 2;
    if (!this.#differs(compilation, reports, reply, dismissed, isTold)) return;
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
      check &&
        strip(
          check,
          check.culprit || check.error ? "bad" : check.stages.includes("slow") ? "warning" : "good",
          check.message,
        ),
      profile && !isTold && strip(profile, "plain", this.#profile(profile, reports.timings)),
    );
  }

  #profile({ seconds, plain_seconds: plain, lines }, timings) {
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
    const dearest = lines.filter((line) => line.seconds > 0).sort((a, b) => b.seconds - a.seconds);
    const parts = dearest.slice(0, MOST_LINES).map((line) => {
      const open = () => (this.store.show("time"), this.store.selectProfiled(line));
      return bar(line.placement, `line ${line.number}`, line.seconds, seconds, percent(line.seconds / seconds), open);
    });
    return h(
      ".nbx-profile",
      null,
      h(".nbx-bars", null, bar("plain", "plain Python", plain, longest, ""), totals),
      h(".nbx-bars", null, parts),
    );
  }
}
