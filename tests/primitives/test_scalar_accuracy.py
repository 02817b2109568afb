"""A short run of the sweep against mpmath. `scripts/accuracy.py` is the long one."""

import numpy as np
import pytest
from scalar_sweep import ROWS, sweep

# The ulp allowed in a value or a derivative, after dividing by one plus its condition number.
CONDITIONED = {"igamma": 200, "igammac": 200, "betainc": 200}
USUALLY_CONDITIONED = 8
# The ulp allowed outright, except in functions that amplify the rounding of an intermediate.
PLAIN = 24
AMPLIFYING = {
    *CONDITIONED, "pow", "logaddexp", "atan2", "erf", "erfc", "erf_inv", "lgamma", "digamma", "polygamma(4, x)",
    "zeta", "bessel_i1e",
}  # fmt: skip
# The rules of these reuse the value, so they lose what it loses if it overflows or is subnormal.
FROM_THE_VALUE = {"div", "pow"}
# These are computed in float64 whatever their dtype, and are the slowest to compile.
ALWAYS_WIDE = {*CONDITIONED, "digamma", "polygamma(4, x)", "bessel_i0e", "bessel_i1e"}


@pytest.mark.sampled(4, seed="name")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, np.float64) for name in ROWS] + [(name, np.float32) for name in ROWS if name not in ALWAYS_WIDE],
)
def test_value_and_two_derivatives(name, dtype):
    errors = sweep(name, dtype, 18 if name in CONDITIONED else 54, normal=name in FROM_THE_VALUE)
    assert max(errors.conditioned).error <= CONDITIONED.get(name, USUALLY_CONDITIONED), errors.conditioned
    assert name in AMPLIFYING or max(errors.plain).error <= PLAIN, errors.plain
