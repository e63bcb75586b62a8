"""A scorecard as one SELECT, which SQLite and DuckDB both run."""

import itertools
from collections.abc import Mapping
from typing import Any

from fastlogit.tables.export import levels, values
from fastlogit.tables.export.query import Query, case, literal, lookup, total
from fastlogit.tables.export.scorecard import Card, scorecard
from fastlogit.tables.export.values import GAP
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading.columns import DATE
from fastlogit.tables.schema.binding import Finder, each_of
from fastlogit.tables.schema.schema import Choices


def to_sql(
    predictor: Predictor, table: str, ids: Choices = (), threshold: float | None = None
) -> str:
    card, query = scorecard(predictor, threshold), Query()
    seen: dict[bytes, str] = {}
    for own in (column["name"] for column in card["columns"]):
        if (other := seen.setdefault(own.encode().lower(), own)) != own:
            raise ValueError(
                f"SQL cannot tell column {own!r} from {other!r}. Rename one, or --drop it."
            )
    kept = [own for choice in each_of(ids) for own in _named(choice, predictor.encoding.original)]
    outputs = [(own, query.cell(own)) for own in kept]
    terms = _Terms(query, card)
    effects = [[*map(literal, card["intercept"])], *map(terms.effects, card["terms"])]
    scores = [query.let(total(parts)) for parts in zip(*effects, strict=True)]
    titles = ["prediction", *predictor.probability_names]
    return query.select(table, [*outputs, *zip(titles, _results(query, card, scores), strict=True)])


def _named(choice: str | int, original: list[str]) -> list[str]:
    """The table to be scored may have columns that the training table lacked."""
    try:
        return [original[j] for j in Finder(original, "").all_chosen(choice)]
    except ValueError:
        return str(choice).split(",")


class _Terms:
    """Each method gives a term's effect on each score. A cell that was not read makes it NULL."""

    def __init__(self, query: Query, card: Card) -> None:
        self.query, self.n_scores = query, len(card["intercept"])
        self.columns = {column["name"]: column for column in card["columns"]}

    def effects(self, term: Card) -> list[str]:
        return getattr(self, term["kind"])(term)

    def line(self, term: Card) -> list[str]:
        x, distance = self._value(term), self._distance(term)
        return [
            case((f"{x} = {GAP}", literal(gap)), otherwise=f"{distance} * {literal(slope)}")
            for slope, gap in zip(
                term["slope"], term["gap"] or itertools.repeat(None), strict=False
            )
        ]

    def curve(self, term: Card) -> list[str]:
        x, knots, effects = self._value(term), term["knots"], []
        for gap, *heights in zip(term["gap"], *term["heights"], strict=True):
            pieces = [
                (f"{x} = {GAP}", literal(gap)),
                (f"{x} < {literal(knots[0])}", literal(heights[0])),
            ]
            for (left, low), (right, high) in itertools.pairwise(zip(knots, heights, strict=True)):
                rise = f"({x} - {literal(left)}) * {literal((high - low) / (right - left))}"
                pieces.append((f"{x} < {literal(right)}", f"{literal(low)} + {rise}"))
            effects.append(case(*pieces, (f"{x} IS NOT NULL", literal(heights[-1]))))
        return effects

    def category(self, term: Card) -> list[str]:
        return self._listed(self._group(term), dict(enumerate(term["effects"])))

    def cycle(self, term: Card) -> list[str]:
        phase = values.phase(self.query, self._value(term), term["cycle"])
        return self._listed(phase, dict(enumerate(term["effects"])))

    def product(self, term: Card) -> list[str]:
        factors = [*map(self._distance, term["numbers"])]
        effects = {_key(own["groups"]): own["effect"] for own in term["combinations"]}
        if groups := [*map(self._group, term["categories"])]:
            key = self.query.let(" || ',' || ".join(f"CAST({own} AS TEXT)" for own in groups))
            sizes = self._listed(key, effects)
        else:
            sizes = [*map(literal, effects[""])]
        return [" * ".join([size, *factors]) for size in sizes]

    def embedding(self, term: Card) -> list[str]:
        raise ValueError(
            f"Column {term['column']!r} holds lists, which SQLite does not have. Export to JSON, "
            "or fit again with a column for each number, or with that column in --drop."
        )

    def _value(self, term: Card) -> str:
        column = self.columns[term["column"]]
        return (values.date if column["kind"] == DATE else values.number)(self.query, column)

    def _group(self, term: Card) -> str:
        return levels.group(self.query, self.columns[term["column"]], term)

    def _distance(self, term: Card) -> str:
        x = self._value(term)
        held = self.query.let(case((f"{x} = {GAP}", literal(term["fill"])), otherwise=x))
        if term["range"]:
            held = _clipped(held, *map(float, term["range"]))
        return f"({held} - {literal(float(term['centre']))})"

    def _listed(self, key: str, effects: Mapping[Any, list[float]]) -> list[str]:
        found = (
            lookup(key, {at: literal(own[k]) for at, own in effects.items()})
            for k in range(self.n_scores)
        )
        return [case((f"{key} IS NOT NULL", f"coalesce({own}, 0e0)")) for own in found]


def _key(groups: list[int]) -> str:
    return ",".join(map(str, groups))


def _clipped(x: str, low: float, high: float) -> str:
    return case(
        (f"{x} < {literal(low)}", literal(low)),
        (f"{x} > {literal(high)}", literal(high)),
        otherwise=x,
    )


def _results(query: Query, card: Card, scores: list[str]) -> list[str]:
    """The prediction, and any probabilities. No exponent is positive, so none overflows."""
    if card["classes"] is None:
        return scores
    labels, link, top = [*map(literal, card["classes"])], card["link"], _largest(query, scores)
    if len(scores) == 1:
        shares = [_share(link, own, "0") for own in (f"(-{top})", top)] if link else []
        is_second = (
            f"{top} > 0"
            if card["threshold"] is None
            else f"{shares[1]} >= {literal(card['threshold'])}"
        )
        return [case((is_second, labels[1]), (f"{top} IS NOT NULL", labels[0])), *shares]
    choice = case(*((f"{own} = {top}", label) for own, label in zip(scores, labels, strict=True)))
    if not link:
        return [choice]
    choice, shares = query.let(choice), [query.let(_share(link, own, top)) for own in scores]
    whole = query.let(total(shares))
    even = literal(1 / len(shares))
    return [choice, *(case((f"{whole} = 0", even), otherwise=f"{own} / {whole}") for own in shares)]


def _share(link: str, score: str, top: str) -> str:
    """A probability, up to a factor that the classes share, and that is 1 if `top` is 0."""
    if link == "softmax":
        return f"exp({score} - {top})"
    if link == "modified_huber":
        return f"({_clipped(score, -1.0, 1.0)} + 1) / 2"
    below, top_below = (f"({own} - abs({own})) / 2" for own in (score, top))  # min(x, 0)
    return f"exp({below} - {top_below}) / (1 + exp(-abs({score})))"


def _largest(query: Query, scores: list[str]) -> str:
    """By halves, since one engine calls it max and the other greatest."""
    if len(scores) == 1:
        return scores[0]
    a, b = (_largest(query, half) for half in (scores[::2], scores[1::2]))
    return query.let(case((f"{a} > {b}", a), otherwise=b))
