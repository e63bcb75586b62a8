"""Rough costs, by which solvers decide when a better Hessian would pay for itself.

Times are nanoseconds on one core with AVX2. Only their ratios matter, and they depend on the
problem's shape alone, so that a fit takes the same course on any machine.
"""

from fastlogit.data.blocks import Shape

CALL = 50_000  # Python's share of an evaluation


def evaluation(shape: Shape, n_models: int) -> float:
    per_value = 2.5 + 0.4 * n_models if shape.is_sparse else 0.3 + 0.25 * n_models
    return (
        CALL
        + shape.latency
        + shape.n_stored * per_value
        + (12 * shape.n_rows + 20 * shape.n_columns) * n_models
    )


def hessian_row(shape: Shape, size: int, precise: bool) -> float:
    """Adding one row to a square of `size` coordinates."""
    if shape.is_sparse:
        stored = 1 + shape.n_stored / shape.n_rows * size / shape.n_columns
        return 30 + 5 * stored + 0.8 * stored**2
    return 20 + 1.5 * size + (0.07 if precise else 0.035) * size**2


def factorisation(size: int) -> float:
    return CALL + 15 * size**2 + size**3 / 40


def column_sweep(shape: Shape, n_models: int) -> float:
    """Coordinate descent over every coordinate, on one thread where the others have several."""
    return shape.n_stored * n_models * (5 if shape.is_sparse else 1.5) * min(2, n_models)
