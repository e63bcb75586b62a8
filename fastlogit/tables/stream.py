"""Reads, hashes and learns side by side, with checkpoints from which a stream can go on."""

import contextlib
import dataclasses
import itertools
import math
import os
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlogit.data.atomic import PathLike, check_output, is_stream, sync_folder
from fastlogit.data.matrix import Matrix
from fastlogit.data.progress import progress_bar
from fastlogit.data.resources import reuse_freed_memory
from fastlogit.data.threads import ahead
from fastlogit.data.wording import counted
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.sgd.online import OnlineLearner
from fastlogit.sgd.spec import SGDSpec
from fastlogit.sgd.state import SGDState
from fastlogit.sgd.train import SGDResult, saved_attributes
from fastlogit.tables import saving as files
from fastlogit.tables.features.numeric import Number
from fastlogit.tables.predictor import Predictor
from fastlogit.tables.reading.batch import STRAY
from fastlogit.tables.reading.iterables import is_whole, parts_of, sources_in
from fastlogit.tables.reading.joined import Joined
from fastlogit.tables.reading.layout import Expected
from fastlogit.tables.reading.paths import expanded, is_path, partition_keys, source_name
from fastlogit.tables.reading.sources import each_opened
from fastlogit.tables.reading.table import Position, Table
from fastlogit.tables.schema.schema import ADVICE, Roles
from fastlogit.tables.spec import READING, picked, reading_of, require_known
from fastlogit.tables.stream_start import StreamOptions, untrained

CHECKPOINT_SECONDS = 30.0
PIECE_STRETCH = 8  # checkpoints count pieces, so the sizes of pieces are part of their format
# Rows count as sorted below this many changes of label per row and per nat of the labels' entropy.
# Shuffled rows have over 0.2.
FEWEST_CHANGES = 0.01
MOST_NOTES = 50  # after which empty parts go unmentioned, since a stream may have no end
CLASS_ADVICE = ". Start again, with all of them in --classes"


@dataclass
class Progress:
    """With the model, all that a checkpoint holds. Files hold these fields by name."""

    sources: list[str | None]  # absolute paths; None for a frame or an iterable of them
    options: dict[str, Any]
    source: int = 0  # counts files and frames
    position: tuple[int, ...] = ()
    n_skipped: int = 0
    n_beyond: int = 0  # LIBSVM values whose index needs more bits
    n_changes: int = 0  # of label, from one row to the next
    loss: float = 0.0
    class_totals: Any = 0.0
    strays: dict[str, int] = dataclasses.field(default_factory=dict)  # by column


def checkpoint_of(output: PathLike) -> str:
    return f"{os.fspath(output)}.checkpoint"


def run(data: Any, options: dict[str, Any], output: PathLike | None, resume: bool) -> Predictor:
    """Learn from each source in turn. docs/large-data.md describes the options."""
    options = dict(options)
    verbose = options.pop("verbose", False)
    known = {*Roles._fields, *READING, *StreamOptions._fields, "checkpoint_every"}
    known -= {"increasing", "decreasing", "cross", "reference", "holdout_by"}
    known -= {"offset", "cluster", "trials"}
    require_known("A stream", options, known)
    if "checkpoint_every" in options and not output:
        raise ValueError("Checkpoints are kept beside the output, so checkpoint_every needs one.")
    options = {name: list(x) if isinstance(x, tuple) else x for name, x in options.items()}
    given = sources_in(data)
    sources = expanded(given)
    if resume:
        stream = _resumed(output, sources, options)
    else:
        stream = Stream(Progress([*map(source_name, sources)], options), output)
    sources = sources or stream.progress.sources
    if not sources or any(source is None for source in sources):
        raise ValueError("Name the data to read.")
    inputs, checkpoint = [*filter(None, map(source_name, sources))], stream.checkpoint
    outputs = [*filter(None, [output, checkpoint])]
    for written in outputs:
        check_output(written, inputs)
    is_leftover = checkpoint and not resume and os.path.exists(checkpoint)
    if checkpoint and is_leftover and (n_rows := files.read_predictor(checkpoint).n_rows):
        raise ValueError(
            f"{checkpoint} holds {counted(n_rows, 'row')} of an earlier stream. Go on with "
            "--resume, or delete it."
        )
    for source in sources[stream.progress.source :]:
        if is_path(source) and source != "-":
            os.stat(str(source))  # now, and not after hours on the files before it

    def parts() -> Iterator[Any]:
        known = set(inputs)
        for part in parts_of(sources):
            if (name := source_name(part)) and name not in known:  # an iterable gave it
                inputs.append(name)
                for written in outputs:
                    check_output(written, [name])
            yield part

    reuse_freed_memory()
    with progress_bar(
        verbose, "Learning", " rows", unit_scale=True, initial=stream.n_rows, leave=False
    ) as bar:
        many = len(sources) > 1 or not is_whole(sources[0])
        stream.read_all(parts(), partition_keys(given, sources), many, bar)
    predictor = stream.result()
    predictor.inputs = tuple(inputs)
    if output:
        files.write(output, predictor)
        if checkpoint:
            sync_folder(output)  # or a power cut could keep the removal and lose the model
            with contextlib.suppress(FileNotFoundError):
                os.remove(checkpoint)
    return predictor


def _resumed(output: PathLike | None, sources: list[Any], options: dict[str, Any]) -> "Stream":
    if output is None:
        raise ValueError("To resume, name the model that the stream was to write.")
    if not os.path.exists(checkpoint_of(output)):
        raise ValueError(
            f"There is no {checkpoint_of(output)} to resume from: the stream finished, or never "
            "began."
        )
    stream = files.read(
        checkpoint_of(output),
        lambda content: Stream(Progress(**content["stream"]), output, content["model"]),
    )
    earlier = {**StreamOptions()._asdict(), **stream.progress.options}
    if changed := [
        name
        for name, value in options.items()
        if name not in ("checkpoint_every", "missing") and earlier.get(name) != value
    ]:
        raise ValueError(
            f"A stream resumes with the settings that it began with, but {', '.join(changed)} "
            "would change."
        )
    if sources and len(sources) != len(stream.progress.sources):
        raise ValueError(
            f"The stream began with {counted(len(stream.progress.sources), 'source')} of data, not "
            f"{len(sources)}."
        )
    marks = (*stream.reading.missing, *reading_of(options).missing)
    stream.progress.options |= options | {"missing": marks}
    stream.reading, stream.predictor.missing = stream.reading._replace(missing=marks), marks
    return stream


class Stream:
    def __init__(
        self, progress: Progress, output: PathLike | None, predictor: Predictor | None = None
    ) -> None:
        self.progress = progress
        self.checkpoint = checkpoint_of(output) if output and not is_stream(output) else None
        self.roles: Roles = picked(Roles, progress.options)
        self.settings: StreamOptions = picked(StreamOptions, progress.options)
        self.reading = reading_of(progress.options)._replace(piece_stretch=PIECE_STRETCH)
        self.n_rows, self.saved_at = 0, time.monotonic()
        self.is_begun = predictor is not None
        if predictor:
            self._begin(predictor, SGDState.from_dict(predictor.estimator.fitted["_state_"]))

    def _begin(self, predictor: Predictor, state: SGDState) -> None:
        if (len(state.models.weights), state.n_features) != predictor.estimator.coef.shape:
            raise ValueError("the state does not go with the coefficients")
        self.predictor, self.n_rows, self.is_begun = predictor, predictor.n_rows, True
        self.learner = OnlineLearner(predictor.estimator.params, state, predictor.n_rows + 1.0)

    def read_all(self, parts: Iterator[Any], keys: set[str], many: bool, bar: Any) -> None:
        """Learn from the files and frames that remain. `keys` and `many` are `each_opened`'s."""
        first, start = self.progress.source, Position(*self.progress.position)
        expected = Expected(self.roles.names())
        if self.is_begun:
            keys = set(self.predictor.encoding.original)
            expected = self.predictor.expected._replace(gap_rows=False) if first else expected
        rest, keys = itertools.islice(parts, first, None), keys | {*expected.names}
        with contextlib.closing(each_opened(rest, self.reading, expected, keys, many)) as opened:
            tables = opened if self.is_begun else self._infer(Joined(opened))
            number = None
            for number, table in enumerate(tables, first):
                self._read(number, table, start if number == first else Position(), bar)
        if number is None:
            raise ValueError("The data ends before the place that the stream had reached.")

    def _infer(self, table: Joined) -> Iterator[Table]:
        predictor = untrained(table, self.roles, self.reading, self.settings)
        self._begin(predictor, SGDState.starting_at(predictor.estimator.coef, 0.0))
        # An outlier must not be the first value to set a column's bound.
        self.learner.state.arrays["reach"][:, predictor.encoding.places_of(Number)] = 1
        self._save_checkpoint(0, Position())
        return table.parts()

    def _read(self, number: int, table: Table, start: Position, bar: Any) -> None:
        progress, notes = self.progress, self.predictor.notes
        if table.is_empty:
            notes += [f"{table.origin} has no rows."] * (len(notes) < MOST_NOTES)
            return
        encode = self.predictor.training_rows(table, self.reading, ADVICE, CLASS_ADVICE)
        interval = progress.options.get("checkpoint_every", CHECKPOINT_SECONDS)
        for (block, unseen), batch, position in ahead(
            lambda pair: (encode(pair[0]), *pair), table.positioned(start)
        ):
            progress.n_skipped += batch.n_rows - (block.matrix.n_rows if block else 0)
            for name, new in unseen.items():
                if new.problem == STRAY:
                    progress.strays[name] = progress.strays.get(name, 0) + new.count
                else:
                    progress.n_beyond += new.count
            if block:
                self._learn(block.matrix, block.target, block.weight)
            if block and bar is not None:
                loss = self.figures()["progressive_log_loss"]
                bar.set_postfix_str(f"log loss {loss:.4f}", refresh=False)
                bar.update(block.matrix.n_rows)
            if time.monotonic() - self.saved_at >= interval:
                self._save_checkpoint(number, position())
        notes += [note for note in table.notes if note not in notes]

    def _learn(self, matrix: Matrix, labels: Floats, weight: Floats) -> None:
        scores, numbers = self.learner.learn(matrix, labels, weight), labels.astype(np.intp)
        logs = self.predictor.estimator.probabilities(scores, logarithm=True)
        losses = -logs[np.arange(len(numbers)), numbers]
        self.progress.loss += float((losses if weight is ABSENT else losses * weight).sum())
        self.progress.class_totals += np.bincount(numbers, weight, logs.shape[1])
        self.progress.n_changes += int(np.count_nonzero(np.diff(numbers)))
        self.n_rows += len(labels)

    def figures(self) -> dict[str, Any]:
        """Each row is scored before it is learned. The constant is the best in hindsight."""
        totals = np.atleast_1d(self.progress.class_totals)
        shares = totals[totals > 0] / totals.sum()
        return {
            "rows": self.n_rows,
            "progressive_log_loss": self.progress.loss / float(totals.sum())
            if self.n_rows
            else math.nan,
            "constant_log_loss": float(-shares @ np.log(shares)),
        }

    def _snapshot(self) -> Predictor:
        state, saved = self.learner.state, self.predictor.estimator
        result = SGDResult(*state.read(), state, self.learner.t, n_epochs=1)
        fitted = saved.fitted | saved_attributes(SGDSpec(**saved.params), result)
        return dataclasses.replace(
            self.predictor,
            estimator=dataclasses.replace(saved, fitted=fitted),
            n_rows=self.n_rows,
            figures=self.figures(),
        )

    def _save_checkpoint(self, source: int, position: Position) -> None:
        if self.checkpoint:
            self.progress.source, self.progress.position = source, tuple(position)
            files.write(self.checkpoint, self._snapshot(), stream=vars(self.progress))
        self.saved_at = time.monotonic()

    def result(self) -> Predictor:
        predictor, progress, figures = self._snapshot(), self.progress, self.figures()
        if not self.n_rows:
            raise ValueError(f"No row has a value for {predictor.target.name!r}.")
        if progress.n_skipped:
            predictor.notes.append(
                f"Skipped {counted(progress.n_skipped, 'row')} without a target or weight."
            )
        for name, count in progress.strays.items():
            predictor.notes.append(f"{name} has {counted(count, 'value')} {STRAY}.")
        if progress.n_beyond:
            predictor.notes.append(
                f"Ignored {counted(progress.n_beyond, 'value')} whose index needs more --bits."
            )
        if progress.n_changes < FEWEST_CHANGES * self.n_rows * figures["constant_log_loss"] - 1:
            warnings.warn(
                "The rows are sorted by label, so one pass has learned little but the last class. "
                "Shuffle them, or use fit.",
                stacklevel=4,
            )
        return predictor
