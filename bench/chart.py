"""Draws the README's chart from the tables of docs/performance.md: python -m bench.chart"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"sgd": "#0072B2", "logistic": "#E69F00"}
TITLES = {
    "sgd": "SGD,\nagainst scikit-learn",
    "logistic": "Logistic regression,\nagainst the fastest peer",
}


def ratios(group):
    table = re.search(
        rf"^\| {group} \|.*?\n\n", (DOCS / "performance.md").read_text("utf-8"), re.M | re.S
    )
    return {
        name: float(ratio)
        for name, ratio in re.findall(r"^\| (.*?) \|.*\*\*(.*)x\*\*", table[0], re.M)
    }


def main():
    figure = Figure((12, 5.6), layout="constrained")
    for ax, group in zip(figure.subplots(1, 2), COLOURS, strict=True):
        found = ratios(group)
        ax.bar_label(ax.barh(list(found), list(found.values()), color=COLOURS[group]), fmt=" %.1fx")
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=TITLES[group], xlabel="times as fast", xmargin=0.15)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=90)


if __name__ == "__main__":
    main()
