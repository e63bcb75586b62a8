"""How solver="auto" will solve a problem: a pure function of its shape and its kind of penalty."""

import dataclasses
import math
from typing import NamedTuple

from fastlogit.data.blocks import Shape
from fastlogit.logistic import costs
from fastlogit.logistic.hessians import schedule
from fastlogit.logistic.passes import BLAS_MODELS
from fastlogit.logistic.sampling import ROWS_PER_COORDINATE

# The costs up to which the compiled loop was the faster: of a gradient, beyond which a sample is
# worth solving first, and of a Hessian, beyond which a rougher preconditioner is.
COMPILED_GRADIENT, COMPILED_HESSIAN = 1.5e6, 3e6
WIDE_DENSITY = 0.1  # up to which a sparse copy is worth the loss of principal directions
SAMPLE_RATIO = 16  # a problem's rows, over those of the sample that is solved before it
SAMPLE_BYTES = 1 << 26  # the most to copy from disk
WIDE_PASSES = 50  # that a fit without a whole Hessian is expected to take


class Traits(NamedTuple):
    n_models: int
    is_smooth: bool  # without L1
    is_ridge: bool  # the same L2 penalty on every column, and no L1
    in_memory: bool
    is_warm: bool = False
    density: float = 1.0  # the share of values that a sparse copy would store


class Plan(NamedTuple):
    """Each stage gives the next its start. Only `method`, on the problem as posed, certifies.

    A reduction is an equivalent problem with fewer values, which has a plan of its own.
    """

    method: str  # "quasi-newton", "newton-cg" or "proximal-newton"
    reduction: str | None = None  # "sparse copy", "used columns" or "row space"
    start: str | None = None  # "compiled", "dual-cd", "sample" or "partitions"
    in_float32: bool = False  # whether the method runs on a rounded copy of X first


def plan(shape: Shape, traits: Traits) -> Plan:
    n_models, n_rows, size = traits.n_models, shape.n_rows, shape.n_columns + 1
    method = "quasi-newton" if traits.is_smooth else "proximal-newton"
    n_coef = n_models * size
    effort = _compiled_effort(shape, n_models) if traits.in_memory else math.inf
    if traits.density < 1 / 3 and traits.in_memory and shape.n_bytes < shape.room:
        sparse = dataclasses.replace(
            shape, is_sparse=True, n_stored=int(traits.density * shape.n_stored)
        )
        copying = 8 * costs.CALL + shape.n_stored
        if copying + _compiled_effort(sparse, n_models) < effort or (
            effort == math.inf and traits.density < WIDE_DENSITY
        ):
            return Plan(method, "sparse copy")
    if effort < math.inf:
        # Where exact Hessians were not enough, they had lost digits that products with them keep.
        return Plan("newton-cg" if traits.is_smooth else method, start="compiled")

    is_wide = schedule.choose(shape, n_models).kind in ("principal", "diagonal")
    reduction = start = None
    if traits.in_memory and shape.is_sparse and shape.n_stored < 16 * n_coef:
        reduction = "used columns"
    elif traits.in_memory and traits.is_ridge and _row_space_pays(shape, n_models):
        reduction = "row space"
    if traits.is_smooth and shape.is_sparse and is_wide:
        method = "newton-cg"
    if traits.is_warm:
        pass
    elif method == "newton-cg" and traits.is_ridge and traits.in_memory:
        start = "dual-cd"
    elif shape.latency:
        is_tall = n_rows >= SAMPLE_RATIO * fewest_rows(shape, n_models)
        start = "partitions" if traits.is_smooth and is_tall else None
    elif sample_rows(shape, n_models, traits.in_memory):
        start = "sample"
    # A float32 copy pays if BLAS does the passes, twice as fast, or if there will be many of them.
    gains = n_models >= BLAS_MODELS or (is_wide and not shape.is_single and shape.n_bytes > 1 << 22)
    can_copy = traits.in_memory and not shape.is_sparse and shape.n_bytes < shape.room
    return Plan(method, reduction, start, traits.is_smooth and can_copy and gains)


def _compiled_effort(shape: Shape, n_models: int) -> float:
    """The cost of a typical fit in the compiled loop; infinite if that does not suit."""
    cost = costs.compiled(shape, n_models)
    n_rows = min(shape.n_rows, ROWS_PER_COORDINATE * n_models * (shape.n_columns + 1))
    hessian = cost.fixed + n_rows * cost.row
    # Sparse rows have no principal directions to turn to.
    most = COMPILED_HESSIAN * (2 if shape.is_sparse else 1) + 15 * cost.gradient
    suits = cost.gradient < COMPILED_GRADIENT and hessian < most
    return 12 * cost.gradient + 4 * hessian if suits else math.inf


def fewest_rows(shape: Shape, n_models: int) -> float:
    """For a sample's solution to be worth having."""
    return ROWS_PER_COORDINATE * (shape.n_columns + 1) * math.sqrt(n_models)


def sample_rows(shape: Shape, n_models: int, in_memory: bool) -> float:
    """The size of a sample that is worth solving first, or 0."""
    n_rows = shape.n_rows / SAMPLE_RATIO
    if not in_memory:
        n_rows = min(
            n_rows, shape.n_rows * min(SAMPLE_BYTES, shape.room / 8) / max(1, shape.n_bytes)
        )
    is_cheap = costs.evaluation(shape, n_models) < 20 * costs.CALL
    return 0 if is_cheap or shape.latency or n_rows < fewest_rows(shape, n_models) else n_rows


def _row_space_pays(shape: Shape, n_models: int) -> bool:
    n = shape.n_rows
    square = dataclasses.replace(shape, n_columns=n, n_stored=n * n)
    saving = costs.evaluation(shape, n_models) - costs.evaluation(square, n_models)
    cost = shape.n_stored * (1 + costs.DOUBLE_PRODUCT * n / 2) + costs.factorisation(n)
    return not shape.is_sparse and cost < WIDE_PASSES * saving and 32 * n * n < shape.room
