"""The coefficient table."""

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastlogit.kernels.runtime.language import Floats
from fastlogit.report.formatting import Table, as_html, as_text, printable

MOST_PARAMETERS = 10_000  # that get standard errors: their Hessian takes 800 MB
MOST_PRINTED = 200  # terms of one table, or columns
MOST_WORDS = 20  # terms that are printed of a column with more than MOST_PRINTED
COLUMNS = ("coef", "std_err", "z", "p_value", "ci_low", "ci_high", "odds_ratio")


class Section(NamedTuple):
    """The terms of one of a table's columns."""

    name: str
    spread: float  # the standard deviation of what it adds to the training rows' scores, or NaN
    terms: list[int]  # positions
    notes: list[str]


@dataclass(repr=False, eq=False)
class Summary:
    """Coefficients with their tests. NaN stands wherever a figure would not be valid.

    Each array has an entry for each of `terms`, the intercept first. With three or more classes it
    has a row for each of `classes`, which are compared with `reference`.

    Attributes
    ----------
    terms : ndarray of str
        The coefficients' names.
    classes, reference : ndarray, label
        The classes that have coefficients, and the one that they are compared with.
    coef, std_err, z, p_value : ndarray
        The estimates, their standard errors, and two-sided Wald tests.
    level, ci_low, ci_high : float, ndarray, ndarray
        The confidence intervals of `coef`.
    odds_ratio : ndarray
        exp(coef).
    n_obs, n_parameters : float
        The rows' total weight, and the number of estimates; that is NaN under a penalty.
    log_likelihood, null_log_likelihood : float
        Of the model, and of its intercepts alone.
    aliased, separating : list of str
        Terms that repeat earlier ones, and terms that predict some rows' class without error.
    notes : list of str
        What a reader of the table should know.
    is_log_odds : bool
        Whether `coef` is in log odds.
    sections : list of Section
        For a table model, its columns from the one that moves the score most. Each has its `name`,
        that `spread`, the positions of its `terms`, and `notes` on what else a score needs.
    """

    terms: Any
    classes: Any
    reference: Any
    coef: Floats
    std_err: Floats
    level: float
    n_obs: float
    log_likelihood: float
    null_log_likelihood: float
    n_parameters: float  # NaN under a penalty or sampling weights
    aliased: list[str]
    notes: list[str]
    is_log_odds: bool = True
    separating: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @property
    def z(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        """Two-sided, from the normal distribution."""
        from scipy.special import ndtr

        return 2 * ndtr(-np.abs(self.z))

    @property
    def ci_low(self) -> Floats:
        return self.coef - self._half_width()

    @property
    def ci_high(self) -> Floats:
        return self.coef + self._half_width()

    @property
    def odds_ratio(self) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return np.exp(self.coef) if self.is_log_odds else np.full_like(self.coef, np.nan)

    @property
    def deviance(self) -> float:
        return -2 * self.log_likelihood

    @property
    def null_deviance(self) -> float:
        return -2 * self.null_log_likelihood

    @property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        return self.deviance + math.log(self.n_obs) * self.n_parameters

    @property
    def pseudo_r2(self) -> float:
        """McFadden's."""
        return 1 - self.log_likelihood / self.null_log_likelihood

    def _rescaled(self, factors: Floats) -> "Summary":
        """For terms in other units: each coefficient times its factor, which is positive."""
        return replace(self, coef=self.coef * factors, std_err=self.std_err * factors)

    def to_frame(self) -> Any:
        """A pandas data frame, indexed by term, or by class and term."""
        import pandas as pd

        index = pd.Index(self.terms, name="term")
        if self.coef.ndim > 1:
            index = pd.MultiIndex.from_product([self.classes, self.terms], names=["class", "term"])
        return pd.DataFrame({name: getattr(self, name).ravel() for name in COLUMNS}, index)

    def __repr__(self) -> str:
        tables = (f"{printable(title)}\n{as_text(table)}" for title, table in self._tables())
        return "\n\n".join([*tables, "\n".join(map(printable, self._footer()))])

    def _repr_html_(self) -> str:
        tables = (
            f"<p><b>{html.escape(title)}</b></p>{as_html(table)}" for title, table in self._tables()
        )
        return "".join([*tables, *(f"<p>{html.escape(line)}</p>" for line in self._footer())])

    def _half_width(self) -> Floats:
        from scipy.special import ndtri

        return ndtri((1 + self.level) / 2) * self.std_err

    def _tables(self) -> Iterator[tuple[str, Table]]:
        tail = 50 * (1 - self.level)
        titles = ["coef", "std err", "z", "p", f"{tail:g}%", f"{100 - tail:g}%", "odds ratio"]
        headings = dict(zip(COLUMNS, titles, strict=True))
        names: tuple[str, ...] = ("coef", "odds_ratio") if np.isnan(self.std_err).all() else COLUMNS
        names = names if self.is_log_odds else names[:1]
        values = np.stack([np.atleast_2d(getattr(self, name)) for name in names], axis=2)
        header = ["", *(headings[name] for name in names)]
        sections = self.sections[:MOST_PRINTED]
        if len(sections) > 1 and not math.isnan(sections[0].spread):
            ranking = [[own.name, f"{own.spread:.3f}"] for own in sections]
            yield "How much each column moves the score", [["", "std dev"], *ranking]

        def table_of(title: str, rows: Floats, chosen: Any, most: int) -> tuple[str, Table]:
            shown = np.sort(chosen[np.argsort(-np.abs(rows[chosen, 0]), kind="stable")[:most]])
            lines = [
                [str(self.terms[j]), *("" if np.isnan(v) else f"{v:.5g}" for v in rows[j])]
                for j in shown
            ]
            if len(shown) < len(chosen):
                title = f"{title.rstrip('.')}: the {len(shown)} largest of {len(chosen):,} terms"
            return title, [header, *lines]

        in_sections = [j for own in self.sections for j in own.terms]
        others = np.setdiff1d(np.arange(len(self.terms)), in_sections)
        for label, rows in zip(self.classes, values, strict=True):
            title = f"{'Log odds' if self.is_log_odds else 'Score'} of {label}" + (
                "" if self.reference is None else f" against {self.reference}"
            )
            yield table_of(title, rows, others, MOST_PRINTED)
            for own in sections:
                if own.terms:
                    most = MOST_PRINTED if len(own.terms) <= MOST_PRINTED else MOST_WORDS
                    yield table_of(" ".join(own.notes) or own.name, rows, np.array(own.terms), most)

    def _footer(self) -> list[str]:
        figures = {
            "log-likelihood": self.log_likelihood,
            "deviance": self.deviance,
            "null deviance": self.null_deviance,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        listed = [f"{name} {value:.2f}" for name, value in figures.items() if not math.isnan(value)]
        fit = []
        if not math.isnan(self.log_likelihood):
            fit = [", ".join(listed), f"pseudo R² {self.pseudo_r2:.4f}"]
        return [f"{self.n_obs:,.10g} observations", *fit, *self.notes]
