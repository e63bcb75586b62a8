"""Fits an estimator to a table."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from fastlogit.data.blocks import Block, Labelled, Source
from fastlogit.data.resources import as_bytes, spare_memory
from fastlogit.data.store import Store
from fastlogit.data.threads import ahead_within
from fastlogit.data.wording import counted
from fastlogit.estimators import records, table_rows
from fastlogit.estimators.logistic import LogisticRegression
from fastlogit.estimators.logistic_base import LogisticModel
from fastlogit.estimators.sgd_regressor import SGDRegressor
from fastlogit.kernels.runtime.language import ABSENT
from fastlogit.report.metrics import Evaluation
from fastlogit.report.summary import MOST_PARAMETERS
from fastlogit.tables import preprocessing
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.preprocessing import Learned
from fastlogit.tables.reading.table import Reading, Table
from fastlogit.tables.schema.schema import Roles, Schema
from fastlogit.tables.schema.target import Target

LEAST_ROOM = 40 << 20  # for the batches in flight


def fit_table(
    estimator: Any, table: Table, roles: Roles, reading: Reading, settings: Any
) -> tuple[Predictor, Evaluation | None]:
    """Fits `estimator`. `settings` has TableModel's parameters as attributes."""
    limit = None if settings.max_memory is None else as_bytes(settings.max_memory)
    schema = Schema(table, roles, reading, not isinstance(estimator, SGDRegressor))
    spare = _room(limit, 0)
    with (
        ahead_within(spare),
        Store(max(0, spare - 2 * LEAST_ROOM) / 5) as batches,
        Store(spare / 20) as held_out,
        Store(0) as spool,
    ):
        with reading_progress(settings.verbose) as progress:
            n_read = preprocessing.read_into(
                batches, held_out, table, schema, settings.holdout, settings.random_state, progress
            )
        if not batches:
            raise preprocessing.no_rows(schema)
        learned = preprocessing.learn(
            batches, schema, settings.degree, is_unpenalised(estimator), held_out
        )
        n_held = held_out.sum(lambda batch: batch.n_rows) if held_out else 0
        notes = [f"Read {counted(n_read, 'row')}.", *table.notes]
        notes += preprocessing.skipped_note(n_read - n_held - learned.n_rows, schema)
        for_solver, for_rows = table_rows.bytes_needed(learned)
        room = _room(limit, for_solver)
        source: Source
        if for_rows < 0.7 * room:
            source = table_rows.in_memory(batches, schema, learned, room - for_rows)
        elif type(estimator) is LogisticRegression:
            source = table_rows.spooled(batches, schema, learned, room, spool)
            notes.append(
                f"The rows do not fit in memory, so {spool.n_bytes >> 20:,} MB are spooled to disk."
            )
        else:
            raise ValueError(
                f"{type(estimator).__name__} needs about {for_rows / 2**20:,.0f} MB for these "
                "rows, which is more than there is. "
                "Logistic regression with a given C works from disk, and so does `fastlogit "
                "stream`."
            )
        batches.__exit__()
        pa.default_memory_pool().release_unused()
        predictor = train(estimator, source, schema, learned, notes)
        if not settings.holdout:
            return predictor, None
        if not held_out:
            raise ValueError(f"A holdout of {settings.holdout} leaves no row to evaluate.")
        result = predictor.measure(
            held_out.map(lambda batch: predictor.score(schema.binding.parse(batch)))
        )
    predictor.figures = result.figures
    predictor.notes += [f"Held out {result.headline()}.", *result.notes]
    return predictor, result


def train(
    estimator: Any, source: Source, schema: Schema, learned: Learned, notes: list[str]
) -> Predictor:
    encoding, goal, inference = learned.encoding, learned.target, None
    if isinstance(getattr(estimator, "class_weight", None), Mapping):
        estimator.class_weight = by_label(estimator.class_weight, goal)
    if isinstance(estimator, LogisticModel):
        rows = Labelled(source, goal.classes, encoding.terms)
        estimator.fit(rows, None)
        is_one_model = len(goal.classes) == 2 or estimator.multi_class != "ovr"
        can_test = is_one_model and estimator.coef_.size + len(goal.classes) <= MOST_PARAMETERS
        if can_test and (
            estimator.separating_columns_ or (estimator.converged_ and is_unpenalised(estimator))
        ):
            with contextlib.suppress(ValueError):  # short of the optimum, there are no tests
                inference = estimator.summary(rows, None)
    else:
        assert isinstance(source, Block)
        y = source.target if goal.classes is None else goal.classes[source.target.astype(int)]
        estimator.fit(
            source.matrix.array, y, sample_weight=None if source.weight is ABSENT else source.weight
        )
    notes = notes + learned.notes
    if hasattr(estimator, "C_"):
        notes.append(
            "Cross-validation chose C = "
            f"{float(max(estimator.C_) if estimator.use_legacy_attributes else estimator.C_):.4g}."
        )
    return Predictor(
        encoding,
        goal,
        records.record(estimator),
        learned.n_rows,
        schema.weight,
        schema.reading.missing,
        notes,
        inference,
    )


def by_label(class_weight: Mapping[Any, float], goal: Target) -> dict[Any, float]:
    """With each key spelled as the class that it names."""
    return {goal.label_of(key): value for key, value in class_weight.items()}


def is_unpenalised(estimator: Any) -> bool:
    is_logistic = isinstance(estimator, LogisticRegression) and estimator.fit_intercept
    return is_logistic and (estimator.penalty in (None, "none") or math.inf == estimator.C)


def _room(limit: float | None, needed: float) -> float:
    """What is left after `needed`."""
    pa.default_memory_pool().release_unused()
    spare = spare_memory(limit)
    if (lack := needed + LEAST_ROOM - spare) > 0:
        cause = (
            f"a limit of {(limit + lack) / 2**20:,.0f} MB"
            if limit
            else f"{lack / 2**20:,.0f} MB more than is free"
        )
        raise ValueError(f"There is too little memory: these columns need at least {cause}.")
    return spare - needed


@contextlib.contextmanager
def reading_progress(verbose: bool) -> Iterator[Callable[[int], Any]]:
    if not verbose:
        yield int
        return
    from tqdm import tqdm

    with tqdm(desc="Reading", unit=" rows", unit_scale=True, leave=False) as bar:
        yield bar.update
