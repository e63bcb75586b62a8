"""The command line that the examples share."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

BOOK = "Ch05/ of github.com/pbharrin/machinelearninginaction (P. Harrington)"
COURSE = "Exercise2/Data/ of github.com/dibgerge/ml-coursera-python-assignments (A. Ng's course)"


def arguments(description, **files):
    """A path for each of `files`, whose values say where to get them, and the output folder."""
    parser = argparse.ArgumentParser(description=description)
    for name, origin in files.items():
        parser.add_argument(name, type=Path, nargs="?", help=origin)
    parser.add_argument("--out", type=Path, default=Path(), help="where to save the plots")
    args = parser.parse_args()
    for name, origin in files.items():
        path = getattr(args, name)
        if path is None or not path.is_file():
            parser.error(f"{path or name} is missing. It is {origin}.")
    return args


def figure(rows, columns):
    return plt.subplots(rows, columns, figsize=(5.4 * columns, 3.6 * rows), layout="constrained")


def save(drawing, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    drawing.savefig(folder / name, dpi=70)
    print(f"saved {folder / name}")
