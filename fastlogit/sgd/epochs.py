"""Runs SGD epochs in slices short enough for Ctrl-C."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlogit.data.resources import reuse_freed_memory
from fastlogit.data.threads import BETWEEN_INTERRUPTS, WORTH_A_THREAD, Team
from fastlogit.kernels.runtime.language import ABSENT, Floats
from fastlogit.kernels.sgd.epochs import Crew, begin_run, judge_held_out, step_at, take_turns
from fastlogit.kernels.sgd.step import N_EPOCHS, STOPPED, Rule
from fastlogit.model.history import History
from fastlogit.sgd.data import SGDData
from fastlogit.sgd.recording import Recorder
from fastlogit.sgd.state import SGDState
from fastlogit.sgd.usher import Usher

STEP_OVERHEAD = 64  # what a step costs besides its row, in stored values

Progress = Callable[[float], None]  # told how many epochs are done


class Run(NamedTuple):
    state: SGDState
    coef: Floats
    intercept: Floats
    finite: bool
    n_epochs: int
    t: float  # of the next row
    history: History | None


class Trainer:
    def __init__(
        self,
        data: SGDData,
        rule: Rule,
        t: float,
        max_epochs: int,
        team: Team,
        progress: Progress | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        self.data, self.rule, self.t = data, rule, t
        self.max_epochs, self.team, self.progress = max_epochs, team, progress
        self.recorder = recorder

    def run(self, start: SGDState) -> Run:
        """Train a copy of `start`."""
        reuse_freed_memory()
        data, rule = self.data, start.adjusted(self.rule)
        n_models, n_turns = len(start.models.weights), data.samples.n_turns
        row_work = data.matrix.work // data.matrix.n_rows + STEP_OVERHEAD
        is_long = self.max_epochs * n_turns * n_models * row_work >= 2 * WORTH_A_THREAD
        state = start.copy_for(rule, align=is_long)
        begin_run(state.models, n_models)

        recorder = self.recorder
        history = recorder.begin(state) if recorder else None
        each_update = recorder and recorder.each_update
        n_crews = min(n_models, self.team.size) if is_long and not each_update else 1
        members, scalars = np.arange(n_models), state.models.scalars
        turn, last_turn, t = 0, self.max_epochs * n_turns, self.t
        validates = data.held_out_weight is not None and rule.tol > -np.inf

        has_spare_thread = is_long and n_crews == 1 < self.team.size and not each_update
        usher = Usher(data) if has_spare_thread and Usher.pays(data, self.max_epochs) else None

        def take(crew: Crew | None) -> float:
            samples = usher.samples if usher else data.samples
            if crew:
                return take_turns(
                    data.matrix.rows, samples, state.models, rule, crew, turn, stop, t
                )
            if usher and turn < last_turn - n_turns:
                usher.arrange(turn % n_turns, (stop - 1) % n_turns + 1)
            return t

        crews = _form_crews(self._crew(state), n_crews)
        while turn < last_turn:
            # Strong shrinkage forces a pass over all the weights every few rows.
            refolding = state.n_features * min(1.0, step_at(rule, t) * rule.l2)
            stop = min(
                last_turn,
                turn + 1 + int(BETWEEN_INTERRUPTS / (len(members) * (row_work + refolding))),
            )
            if validates or recorder or usher:
                stop = turn + 1 if each_update else min(stop, (turn // n_turns + 1) * n_turns)
            if each_update:
                order = crews[0].order
                row = turn % n_turns if order is ABSENT else int(order[turn % n_turns])
            turn, t, earlier_t = (
                stop,
                max(self.team.map(take, [*crews, None] if usher else crews)),
                t,
            )
            if usher and turn % n_turns == 0:
                crews = [crews[0]._replace(order=usher.advance(), by_turn=True)]
            if recorder and each_update and t > earlier_t:
                recorder.after_update(state, row)
            elif recorder and not each_update and turn % n_turns == 0:
                recorder.after_epoch(state, self.team)
            if validates and turn % n_turns == 0:
                self._validate(state)
            if self.progress:
                self.progress(max(scalars[:, N_EPOCHS]))
            if turn < last_turn and np.count_nonzero(scalars[members, STOPPED]):
                members = np.flatnonzero(scalars[:, STOPPED] == 0)
                if not len(members):
                    break
                # A crew that finished early has fallen behind in the order; this one has not.
                current = next(crew for crew in crews if members[0] in crew.members)
                crews = _form_crews(current._replace(members=members, size=len(members)), n_crews)
        n_epochs = int(max(scalars[:, N_EPOCHS].tolist()))
        state.n_epochs += n_epochs
        return Run(state, *state.read(), n_epochs, t, history)

    def _crew(self, state: SGDState) -> Crew:
        data, size = self.data, len(state.models.weights)
        order = ABSENT if data.first_order is ABSENT else data.first_order.copy()
        return Crew(
            np.arange(size),
            size,
            data.first_class,
            order,
            size > 1 and not self.rule.l1,
            False,
            state.n_epochs,
        )

    def _validate(self, state: SGDState) -> None:
        coef, intercept, _ = state.read()
        for k in np.flatnonzero(state.models.scalars[:, STOPPED] == 0).tolist():
            error = self.data.held_out_error(self.rule, k, coef[k], intercept[k], self.team)
            judge_held_out(state.models, self.rule, k, error)


def _form_crews(whole: Crew, n_crews: int) -> list[Crew]:
    """Share the members out. Each crew gets its own arrays, which the kernel changes."""
    if whole.size == 1:
        return [whole]
    shares = np.array_split(whole.members.copy(), min(n_crews, whole.size))
    order = whole.order
    return [
        whole._replace(
            members=share, size=len(share), order=ABSENT if order is ABSENT else order.copy()
        )
        for share in shares
    ]
