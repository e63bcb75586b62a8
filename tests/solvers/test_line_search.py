"""The line search on curves whose minima are known."""

import numpy as np
import pytest
from scipy.special import expit

from fastlogit.solvers.contracts import Step
from fastlogit.solvers.line_search import line_search
from tests.solvers.toys import Curve


def search(curve, length, is_newton=False):
    start = curve.at(np.zeros(1))
    curve.n_calls = 0
    return line_search(curve, start, Step(np.array([float(length)]), 0.0, None, is_newton))


def parabola(floor=1e6):
    return Curve(lambda t: floor + (t - 1) ** 2, lambda t: 2 * (t - 1))


def test_a_good_step_costs_one_evaluation():
    assert search(curve := parabola(), 1).x == 1
    assert curve.n_calls == 1


@pytest.mark.parametrize("floor", [1e6, 1e20])  # in which the values have lost every digit
@pytest.mark.parametrize("length", [2.5, 10, 1000])
def test_an_overshot_parabola_is_interpolated(length, floor):
    assert search(curve := parabola(floor), length).x == pytest.approx(1, 1e-6)
    assert curve.n_calls == 2


def test_a_short_step_grows_until_the_wolfe_condition_holds():
    assert 0.2 <= search(curve := parabola(), 1e-6).x < 2
    assert curve.n_calls <= 10


def test_an_uphill_step_is_refused_untried():
    assert search(curve := parabola(), -1) is None
    assert curve.n_calls == 0


def test_a_wall_a_billionth_of_the_way_along_is_reached():
    curve = Curve(
        lambda t: 1 - t + 1e-3 * np.logaddexp(0, 1e12 * (t - 1e-9)),
        lambda t: -1 + 1e9 * expit(1e12 * (t - 1e-9)),
    )
    found = search(curve, 1, is_newton=True)
    assert 0.9e-9 < found.x < 1e-9
    assert found.value < 1
    assert found.gradient > -0.8  # so that the next Hessian sees the wall
    assert curve.n_calls <= 17


def test_a_newton_step_along_an_exponential_tail_is_lengthened():
    curve = Curve(lambda t: 1 + np.exp(-t), lambda t: -np.exp(-t))
    assert search(curve, 1).x == 1
    assert search(curve, 1, is_newton=True).x >= 2


def test_a_step_that_promises_more_than_the_value_is_cut_at_once():
    curve = Curve(lambda t: np.exp(-t), lambda t: -np.exp(-t))
    assert 1 <= search(curve, 1e30).x <= 2
    assert curve.n_calls == 1
