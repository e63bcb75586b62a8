"""Scores a row from a JSON scorecard, by docs/export.md and nothing of fastlogit's."""

import re
import unicodedata

import numpy as np
import pandas as pd


def is_gap(cell, column):
    return (
        pd.isna(cell) or str(cell).strip().lower() in column["gaps"] or cell in column["sentinels"]
    )


def value(cell, column):
    if is_gap(cell, column):
        return None
    x = pd.Timestamp(cell).timestamp() if column["kind"] == "date" else float(cell)
    return None if x in column["sentinels"] else x


def group(cell, column, term):
    text = "" if is_gap(cell, column) else unicodedata.normalize("NFKC", str(cell))
    text = " ".join(text.translate(str.maketrans("‘’“”–—", "''\"\"--", "\0\u200b\ufeff")).split())
    text = re.sub(r"""^(['"])(.*)\1$""", r"\2", text).strip()
    if is_gap(text, column):
        text = ""
    elif whole := re.fullmatch(r"\+?(-?\d+)(\.0*|,00?)?", text):
        text = whole[1]
    else:
        text = text.rstrip(". ").lstrip('"') or text
    return term["exact_levels"].get(text, term["levels"].get(text.casefold(), term["unseen"]))


def effect(term, row, columns):
    def read(how, own, *more):
        return how(row[own["column"]], columns[own["column"]], *more)

    def distance(own):
        x = own["fill"] if (x := read(value, own)) is None else x
        return (np.clip(x, *own["range"]) if own["range"] else x) - own["centre"]

    if (kind := term["kind"]) == "category":
        return term["effects"][k] if (k := read(group, term, term)) >= 0 else 0
    if kind == "product":
        groups = [read(group, own, own) for own in term["categories"]]
        size = next((own["effect"] for own in term["combinations"] if own["groups"] == groups), 0)
        return np.multiply(size, np.prod([*map(distance, term["numbers"])]))
    if kind == "embedding":
        gaps = np.isnan(x := np.array(row[term["column"]] or np.nan))
        distances = np.where(gaps, term["fills"], x) - term["centres"]
        return distances @ term["slopes"] + gaps.all() * np.array(term["empty"])
    if (x := read(value, term)) is None:
        return term.get("gap", 0)
    if kind == "line":
        return np.multiply(term["slope"], distance(term))
    if kind == "curve":
        return [np.interp(x, term["knots"], own) for own in np.transpose(term["heights"])]
    at = pd.Timestamp(x, unit="s")
    return term["effects"][
        {"month": at.month - 1, "weekday": at.weekday(), "hour": at.hour}[term["cycle"]]
    ]


def score(card, row):
    """The prediction, then any probabilities."""
    columns = {column["name"]: column for column in card["columns"]}
    s = card["intercept"] + sum(np.array(effect(term, row, columns)) for term in card["terms"])
    if card["classes"] is None:
        return [s[0]]
    s = np.r_[-s, s] if len(s) == 1 else s
    if card["link"] is None:
        return [card["classes"][s.argmax()]]
    p = {
        "logistic": np.exp(-np.logaddexp(0, -s)),
        "softmax": np.exp(s - s.max()),
        "modified_huber": np.clip((s + 1) / 2, 0, 1),
    }[card["link"]]
    p = p / p.sum() if p.any() else np.full(len(p), 1 / len(p))
    choice = s.argmax() if card["threshold"] is None else int(p[1] >= card["threshold"])
    return [card["classes"][choice], *p]
