"""Draw `docs/images/leads.png` from the first table of `docs/performance.md`."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def groups():
    section = (DOCS / "performance.md").read_text().partition("## Against NumPy")[2].partition("\n## ")[0]
    found = {}
    for name, *_, lead in (line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| ")):
        if name.startswith("**"):
            leads = found[name.strip("* |")] = {}
        elif name.startswith("`"):
            leads[name.strip("`")] = float(lead)
    return found


if __name__ == "__main__":
    figure, axes = plt.subplots(figsize=(8, 9.5), layout="constrained")
    for title, leads in groups().items():
        names = sorted(leads, key=leads.get, reverse=True)
        axes.barh(names, [leads[name] - 1 for name in names], left=1, label=title)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.5, 200), xlabel="Lead over the fastest of NumPy, njit and njit(parallel=True)")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "images" / "leads.png", dpi=96)
