"""The result of a joint test. It is quick to import, for saved summaries."""

import math
from typing import NamedTuple


class ChiSquared(NamedTuple):
    """A test's statistic, its degrees of freedom, and its p-value, which is NaN if df is 0."""

    statistic: float
    df: int
    p_value: float


def chi_squared(statistic: float, df: int) -> ChiSquared:
    from scipy.special import chdtrc

    return ChiSquared(float(statistic), df, float(chdtrc(df, statistic)) if df else math.nan)
