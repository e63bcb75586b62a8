"""A small table with every kind of column, and helpers to save it and run commands on it."""

import csv
import io
import warnings

import numpy as np
import pandas as pd

from fastlogit.cli.main import run


def orders(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order_id": 1000 + rng.permutation(n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 500, n), "D"),
            "amount": rng.normal(3000, 2500, n).round(2),
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
            "city": rng.choice(["New York", "Paris", "São Paulo", None], n),
            "member": rng.random(n) < 0.4,
            "note": [" ".join(rng.choice(WORDS, 5)) + ", ok" for _ in range(n)],
        }
    )
    score = (
        (frame.amount - 3000) / 2000 + (frame.city == "Paris") - 2 * frame.note.str.contains("late")
    )
    return frame.assign(paid=np.where(score + rng.logistic(size=n) > 0, "yes", "no"))


WORDS = ["late", "early", "gift", "café", "fragile", "call", "first", "door", "box", "red", "blue"]


def as_rows(frame):
    """The header and rows, as the text that pandas writes."""
    return list(csv.reader(io.StringIO(frame.to_csv(index=False))))


def as_text(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def saved(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def quietly(function, *args):
    """For predictions that report skipped rows or unseen values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return function(*args)


def command(capture, *arguments):
    """The status, standard output and standard error of the command line."""
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        status = run([*map(str, arguments)])
    return status, *capture.readouterr()
