"""Small problems, solved in one call of a kernel."""

import math

import numpy as np

from fastlogit.data.blocks import Block
from fastlogit.data.matrix import Matrix
from fastlogit.kernels.blocks import Layout
from fastlogit.kernels.coordinates import Lasso
from fastlogit.kernels.language import ABSENT, Floats, padded
from fastlogit.kernels.logistic import Observations
from fastlogit.kernels.small_models import Support
from fastlogit.kernels.small_newton import Workspace, small_newton
from fastlogit.solvers.contracts import Point, Result, Stop
from fastlogit.solvers.descent import ROUNDING_GAP, SURE_STEP_GAP
from fastlogit.solvers.lasso import room_for_support
from fastlogit.training.logistic.design import Design
from fastlogit.training.logistic.objective import LogisticObjective

MOST_VALUES = 1 << 17  # of the copy that is made
LARGEST_HESSIAN = 4e6  # multiplications
L1_ALLOWANCE = 4  # on both, since the general L1 solver spends more time in Python
MOST_ITERATIONS = 20
SMOOTH = Lasso(ABSENT, ABSENT, ABSENT, 0), Support(ABSENT, ABSENT, ABSENT)


def newton(objective: LogisticObjective, x: Floats | None, stop: Stop) -> Result | None:
    """None if the problem is not small, or turns out not to be easy."""
    design, block, n_models = objective.design, objective.design.source, objective.n_models
    n_rows, size, whole = design.shape.n_rows, design.size, len(objective.l2)
    bulk = max(n_rows * size / MOST_VALUES, (n_rows + whole) * whole**2 / LARGEST_HESSIAN)
    if bulk > (1 if objective.l1 is None else L1_ALLOWANCE) or not isinstance(block, Block):
        return None
    layout = Layout(size - 1, True, min(256, padded(n_rows)))
    own, gradient, step, l2 = np.zeros((4, n_models, padded(size)))
    own[:, :size] = (objective.intercepts_alone() if x is None else x).reshape(-1, size)
    l2[:, :size] = objective.l2[:size]
    report = np.array([0, 0, math.inf])
    work = Workspace(
        n_models,
        padded(size),
        own,
        gradient,
        step,
        l2,
        np.empty(whole**2),
        np.empty((n_models + 2) * padded(n_rows)),
        padded(n_rows),
        np.empty(max(2, n_models) * layout.block),
        report,
        *(SMOOTH if objective.l1 is None else _room_for_lasso(objective.l1)),
    )
    seen = Observations(block.target, block.weight, block.offset, objective.positive or 0)
    aim = min(max(stop.aim, ROUNDING_GAP), SURE_STEP_GAP)
    n_iter = small_newton(
        _columns(design, block).rows, layout, seen, work, aim, min(MOST_ITERATIONS, stop.max_iter)
    )
    value, gap, flattest = report.tolist()
    if not n_iter or value <= stop.negligible_value:
        return None
    x = own[:, :size].ravel()
    x = objective.balanced(x) if objective.l1 is None else x
    return Result(x, n_iter, gap, True, True, flattest, Point(x, value, gradient[:, :size].ravel()))


def _room_for_lasso(l1: Floats) -> tuple[Lasso, Support]:
    x, gradient = np.empty((2, len(l1)))
    return Lasso(x, gradient, l1, len(l1)), room_for_support(len(l1))


def _columns(design: Design, block: Block) -> Matrix:
    if block.memo.get("standard") is not design.standard:
        X = block.matrix.array
        lines = np.empty((design.size, design.shape.n_rows))
        np.subtract(
            (X.toarray() if block.matrix.is_sparse else X).T, design.centre[:-1, None], lines[:-1]
        )
        lines[-1] = 1
        lines *= design.inverse_scale[:, None]
        block.memo.update(standard=design.standard, columns=Matrix(lines))
    return block.memo["columns"]
