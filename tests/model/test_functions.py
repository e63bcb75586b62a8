import mpmath
import numpy as np
import pytest

from fastlogit import log_loss, reference, sigmoid

rng = np.random.default_rng(0)
MAGNITUDES = np.r_[
    0.0,
    5e-324,
    np.finfo(float).max,
    10 ** rng.uniform(-320, 308, 300),
    rng.uniform(0, 40, 1500),
    rng.uniform(700, 750, 300),  # where exp is subnormal
    np.log(2) * (np.arange(40) + 0.5),  # where the range reduction changes k
]
SCORES = np.r_[MAGNITUDES, -MAGNITUDES]


def ulps(got, exact):
    with mpmath.workprec(120):
        errors = [
            abs(mpmath.mpf(value) - (true := exact(mpmath.mpf(z))))
            / np.spacing(min(float(true), 1e308))
            for value, z in zip(got.tolist(), SCORES.tolist(), strict=True)
        ]
    return float(max(errors))


def test_sigmoid_is_within_4_ulp():
    assert ulps(sigmoid(SCORES), lambda z: 1 / (1 + mpmath.exp(-z))) <= 4


def test_log_loss_is_within_4_ulp():
    assert ulps(log_loss(1, SCORES), lambda z: mpmath.log1p(mpmath.exp(-z))) <= 4
    for negative in 0, -1:
        np.testing.assert_array_equal(log_loss(negative, SCORES), log_loss(1, -SCORES))


def test_infinities_and_nan():
    special = [-np.inf, np.inf, np.nan]
    np.testing.assert_array_equal(sigmoid(special), [0, 1, np.nan])
    np.testing.assert_array_equal(log_loss(1, special), [np.inf, 0, np.nan])


@pytest.mark.parametrize("size", [*range(19), 700_001])
def test_every_length_matches_the_reference(size):
    z = np.linspace(-9, 9, size)
    np.testing.assert_allclose(sigmoid(z), reference.sigmoid(z), rtol=1e-14)
    np.testing.assert_allclose(log_loss(z > 1, z), reference.log_loss(z > 1, z), rtol=1e-14)


def test_shapes_and_types_are_kept():
    z = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(sigmoid(z.T), sigmoid(z).T)
    assert sigmoid(z.astype(np.float32)).dtype == np.float32
    assert sigmoid(0) == 0.5
    assert isinstance(sigmoid(0), float)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="positive class"):
        log_loss([2], [0.0])
    with pytest.raises(ValueError, match="real numbers"):
        sigmoid([1j])
