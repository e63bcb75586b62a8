"""SGD four dense rows at a time, which halves the memory traffic when classes are many.

The steps are exactly those taken row by row. A row's product with the current v is its product
with v as it was before the tile, plus factor * (row . earlier row) for each earlier row of the
tile. The products between rows serve every class. L1 truncation is not linear, so cannot do this.
"""

from __future__ import annotations

from fastlogit.kernels.linear.order import row_at, rows_ahead
from fastlogit.kernels.linear.products import (
    Lines,
    Vectors,
    add_combinations,
    add_dots,
    add_totals,
    line_of,
    vector_of,
)
from fastlogit.kernels.linear.rows import prefetch_row, values_at
from fastlogit.kernels.runtime.language import (
    WIDTH,
    Floats,
    Lanes,
    at,
    kernel,
    per_line,
    prefetch,
    present,
    row_of,
    splat,
    window,
)
from fastlogit.kernels.runtime.storage import Rows
from fastlogit.kernels.sgd.step import (
    N_SCALARS,
    PRODUCT,
    SCALE_SUM,
    SQUARES,
    TILE_FACTORS,
    TILE_GRAM,
    TILE_PRODUCTS,
    TILE_SUM_FACTORS,
    Models,
    Options,
    Rule,
    choose_factor,
    count_iterate,
    model_of,
    scheduled_step,
)
from fastlogit.kernels.sgd.visits import Crew, Samples, is_skipped, sample_at, target_for


@kernel
def measure_tile(rows: Rows, lines: Lines, gram: Floats) -> None:
    """gram[4 i + j] = line i . line j, for j <= i."""
    a: Rows = line_of(rows, lines, 0)
    b: Rows = line_of(rows, lines, 1)
    c: Rows = line_of(rows, lines, 2)
    d: Rows = line_of(rows, lines, 3)
    aa: Lanes = splat(0.0)
    ba: Lanes = aa
    bb: Lanes = aa
    ca: Lanes = aa
    cb: Lanes = aa
    cc: Lanes = aa
    da: Lanes = aa
    db: Lanes = aa
    dc: Lanes = aa
    dd: Lanes = aa
    for k in range(0, lines.length, WIDTH):
        aa += values_at(a, k) * values_at(a, k)
        ba += values_at(b, k) * values_at(a, k)
        bb += values_at(b, k) * values_at(b, k)
        ca += values_at(c, k) * values_at(a, k)
        cb += values_at(c, k) * values_at(b, k)
        cc += values_at(c, k) * values_at(c, k)
        da += values_at(d, k) * values_at(a, k)
        db += values_at(d, k) * values_at(b, k)
        dc += values_at(d, k) * values_at(c, k)
        dd += values_at(d, k) * values_at(d, k)
    for k in range(16):
        gram[k] = 0.0
    add_totals(gram, 1, aa, aa, aa, aa)
    add_totals(at(gram, 4), 2, ba, bb, bb, bb)
    add_totals(at(gram, 8), 3, ca, cb, cc, cc)
    add_totals(at(gram, 12), 4, da, db, dc, dd)


@kernel
def pair_of(values: Floats, stride: int, crew: Crew, member: int) -> Vectors:
    """The vectors of this member and of the next, if there is one."""
    size: int = min(2, crew.size - member)
    k: int = crew.members[member]
    return Vectors(at(values, k * stride), size, (crew.members[member + size - 1] - k) * stride)


@kernel
def step_in_tile(
    model: Models,
    rule: Rule,
    options: Options,
    i: int,
    gram: Floats,
    y: float,
    weight: float,
    eta: float,
) -> None:
    """Row i's step, with the change to v left pending. `gram` holds the row's products."""
    own: Floats = model.scalars
    product: float = own[TILE_PRODUCTS + i]
    for j in range(i):
        product += own[TILE_FACTORS + j] * gram[j]
    own[PRODUCT] = product
    factor: float = choose_factor(model, rule, options, gram[i], y, weight, eta)
    own[TILE_FACTORS + i] = factor
    own[TILE_SUM_FACTORS + i] = -own[SCALE_SUM] * factor
    own[SQUARES] += factor * (2.0 * own[PRODUCT] + factor * gram[i])


@kernel
def add_pending(rows: Rows, lines: Lines, factors: Vectors, out: Vectors) -> None:
    size: float = 0.0
    for k in range(factors.size):
        for i in range(4):
            size += abs(vector_of(factors, k)[i])
    if size != 0.0:  # with the hinge loss, most rows change nothing
        add_combinations(rows, lines, factors, out)


@kernel
def visit_tiles(
    rows: Rows,
    samples: Samples,
    models: Models,
    rule: Rule,
    crew: Crew,
    options: Options,
    first: int,
    last: int,
    t: float,
) -> float:
    """Take turns first to last of one epoch, and return t."""
    gram: Floats = at(model_of(models, crew.members[0]).scalars, TILE_GRAM)
    products: Floats = at(models.scalars, TILE_PRODUCTS)
    ahead: int = 2 + rows_ahead(rows, samples.n_rows)
    share: int = (rows.size // (per_line(rows) * crew.size) + 1) * per_line(rows)
    for start in range(first, last, 4):
        lines: Lines = Lines(start, min(4, last - start), 0, rows.size, 0, crew.order)
        measure_tile(rows, lines, gram)
        for member in range(0, crew.size, 2):
            weights: Vectors = pair_of(models.weights, models.stride, crew, member)
            add_dots(rows, lines, weights, pair_of(products, N_SCALARS, crew, member))

        for i in range(lines.size):
            later: int = row_at(crew.order, start + i + ahead, last)
            prefetch(samples.target, sample_at(crew, start + i + ahead, last))
            row: int = sample_at(crew, start + i, last)
            weight: float = samples.weight[row] if present(samples.weight) else 1.0
            if is_skipped(rule, options, weight, gram[5 * i]):
                continue
            eta: float = scheduled_step(rule, t, crew.epoch + start + i)
            for member in range(crew.size):
                part: int = min(member * share, rows.size - 1)
                prefetch_row(window(row_of(rows, later), part, min(share, rows.size - part)))
                model: Models = model_of(models, crew.members[member])
                y: float = target_for(
                    rule, samples.target[row], crew.first_class + crew.members[member]
                )
                step_in_tile(model, rule, options, i, at(gram, 4 * i), y, weight, eta)
                if t >= rule.average_from:
                    count_iterate(model.scalars)
            t += 1.0

        for member in range(0, crew.size, 2):
            for target in range(2 if options.averages else 1):
                pending: Floats = at(models.scalars, TILE_SUM_FACTORS if target else TILE_FACTORS)
                out: Floats = models.sums if target else models.weights
                add_pending(
                    rows,
                    lines,
                    pair_of(pending, N_SCALARS, crew, member),
                    pair_of(out, models.stride, crew, member),
                )
        for member in range(crew.size):
            for slot in range(TILE_PRODUCTS, TILE_GRAM):
                model_of(models, crew.members[member]).scalars[slot] = 0.0
    return t
