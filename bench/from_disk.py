"""Fits files that are larger than a memory limit: python -m bench.from_disk"""

import tempfile
import time
from pathlib import Path

from bench import synthetic
from bench.cases.tables import process

COMMAND = "-m", "fastlogit", "fit", "-y", "label", "--max-memory", "700M"


def write_sorted(path, frame, copies):
    """The frame is small, because a child's peak memory counts its parent's."""
    with path.open("w") as file:
        file.write(frame[:0].to_csv(index=False))
        for _, rows in frame.groupby("label"):
            file.writelines([rows.to_csv(index=False, header=False)] * copies)


def main():
    frame = synthetic.census(100_000)
    print("| Rows | GB | Seconds | Peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sorted.csv")
        for copies in 20, 200:
            write_sorted(path, frame, copies)
            start = time.perf_counter()
            _, peak = process(*COMMAND, path, "-o", Path(folder, "model"))
            seconds, size = time.perf_counter() - start, path.stat().st_size / 1e9
            print(f"| {copies * len(frame):,} | {size:.2f} | {seconds:.1f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
