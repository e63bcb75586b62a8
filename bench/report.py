"""Times everything, and rewrites the tables of docs/performance.md and the README's chart.

python -m bench.report

In that page, a comment such as <!-- bench.race sgd --> names the command whose output follows it.
"""

import re
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "performance.md"
TABLES = r"<!-- ({}) -->\n((?:\n(?:\|.*\n)+)*)"
PANELS = {
    "bench.race sgd": ("SGD,\nagainst scikit-learn", "#0072B2"),
    "bench.race logistic": ("Logistic regression,\nagainst the fastest peer", "#E69F00"),
}


def rewrite(command):
    tables = subprocess.check_output([sys.executable, "-m", *command.split()], encoding="utf-8")
    section = f"<!-- {command} -->\n\n{tables.strip()}\n"
    print(section, flush=True)
    page = re.sub(TABLES.format(re.escape(command)), lambda _: section, PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


def draw_chart():
    figure, page = Figure((12, 6), layout="constrained"), PAGE.read_text("utf-8")
    for ax, (command, (title, colour)) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        table = re.search(TABLES.format(re.escape(command)), page)[2]
        names, ratios = zip(*re.findall(r"^\| (.*?) \|.*\*\*(.*)x\*\*", table, re.M), strict=True)
        ax.bar_label(ax.barh(names, [*map(float, ratios)], color=colour), fmt=" %.1fx")
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=title, xlabel="times as fast", xmargin=0.15, ymargin=0.01)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=90)


def main():
    for command, _ in re.findall(TABLES.format(r"bench\..*?"), PAGE.read_text("utf-8")):
        rewrite(command)
    draw_chart()


if __name__ == "__main__":
    main()
