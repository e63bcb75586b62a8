"""Fits only the classes that have weight, if the others' intercepts would fall without end."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlogit.data.blocks import Block, Shape, Source, Summary
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.logistic import fit as all_classes
from fastlogit.logistic.design import Design
from fastlogit.logistic.fit import Fit, Problem, Watch
from fastlogit.logistic.solve import Settings
from fastlogit.model.weightless import limiting_intercepts
from fastlogit.solvers.penalty import Penalty


def fit(
    design: Design,
    problem: Problem,
    penalty: Penalty,
    settings: Settings,
    start: Floats | None = None,
    watch: Watch | None = None,
) -> Fit:
    """As `fit.fit`. An intercept that is penalised, or not fitted, leaves an ordinary problem."""
    if design.class_totals.all() or not problem.fit_intercept or penalty.l1[-1] or penalty.l2[-1]:
        return all_classes.fit(design, problem, penalty, settings, start, watch)
    has_weight = design.class_totals > 0
    coef = np.zeros((problem.n_models, design.size))
    coef[:, -1] = limiting_intercepts(has_weight)
    fits, n_iter = [], [0] * len(problem.positives)
    for position, (numbers, contrasts) in _subproblems(has_weight, problem.one_vs_rest).items():
        # Coefficients b of a difference of two scores are ±b/2 there, with half the L2 penalty.
        spread = contrasts / (size := np.count_nonzero(contrasts[:, 0]))
        own = problem._replace(n_classes=int(numbers.max()) + 1, one_vs_rest=False)

        def report(coefs: Floats, values: Floats, spread: Floats = spread) -> None:
            assert watch
            watch.function(coef + spread @ coefs, values)

        result = all_classes.fit(
            own.design(_Renumbered(design.source, numbers, contrasts).eager()),
            own,
            Penalty(penalty.l1, penalty.l2 / size),
            settings,
            None if start is None else contrasts.T @ start,
            watch and watch._replace(function=report),
        )
        coef[:] = coef + spread @ result.coef
        n_iter[position] = result.n_iter[0]
        fits.append(result)
    return all_classes.merged(coef, fits)._replace(n_iter=n_iter)


def _subproblems(has_weight: Any, one_vs_rest: bool) -> dict[int, tuple[Floats, Floats]]:
    """For each objective: the classes' new numbers, and its scores as sums of the classes' own."""
    kept, identity = np.flatnonzero(has_weight).tolist(), np.eye(len(has_weight))
    if len(kept) == 1:
        return {}
    if one_vs_rest:
        return {k: (identity[k], identity[:, [k]]) for k in kept}
    contrasts = identity[:, kept] if len(kept) > 2 else np.diff(identity[:, kept])
    return {0: (identity[:, kept] @ np.arange(len(kept)), contrasts)}


@dataclasses.dataclass
class _Renumbered:
    """The Source of a subproblem."""

    source: Source
    numbers: Floats
    contrasts: Floats

    @property
    def shape(self) -> Shape:
        return self.source.shape

    def sum(self, function: Callable[..., Summary], *args: Any) -> Summary:
        return self.source.sum(_on_renumbered, self.numbers, self.contrasts, function, *args)

    def eager(self) -> Source:
        """A Block stays one, since some solvers need that."""
        return self.sum(lambda block: block) if isinstance(self.source, Block) else self


def _on_renumbered(
    block: Block, numbers: Floats, contrasts: Floats, function: Callable[..., Any], *args: Any
) -> Any:
    target = numbers[block.target.astype(np.intp)]
    offset = ABSENT if block.offset is ABSENT else block.offset @ contrasts
    return function(dataclasses.replace(block, target=target, offset=offset), *args)
