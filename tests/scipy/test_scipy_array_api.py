"""Gradients through SciPy's own code. SciPy reads its switch at import, so this file runs itself as a script."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy
from scipy import fft, integrate, special, stats
from scipy.spatial.transform import RigidTransform, Rotation

import polyad as pa

CODE = [
    lambda x: stats.skew(x, axis=1, bias=False) + stats.kurtosis(x, axis=1),
    lambda x: stats.zscore(x, axis=None),
    lambda x: stats.entropy(x[0]) + stats.entropy(x[0], x[1]),
    lambda x: stats.pearsonr(x[0], x[1]).statistic + stats.pearsonr(x[0], x[1]).pvalue,
    lambda x: stats.ttest_ind(x[0], x[1]).pvalue + stats.f_oneway(x[0], x[1], x[2]).pvalue,
    lambda x: special.logsumexp(x, axis=1) + special.softmax(x)[:, 0] + special.erf(x[:, 1]),
    lambda x: integrate.trapezoid(x) + fft.rfft(x).real[:, 1],
    lambda x: (Rotation.from_rotvec(x[:, 0]) * Rotation.from_euler("xyz", x[:, 1]).inv()).apply(x[:, 2]),
    lambda x: RigidTransform.from_components(x[:, 0], Rotation.from_quat(x[0, :4])).as_matrix(),
]


def check(code, compiled):
    def loss(x):
        return (code(x) ** 3).sum()

    x, direction = np.random.default_rng(0).uniform(0.2, 0.9, (2, 3, 7))
    near, far = (loss(x + step * direction) - loss(x - step * direction) for step in (1e-4, 2e-4))
    expected = (8 * near - far) / 12e-4
    for gradient in [pa.grad(loss)] + [pa.jit(pa.grad(loss))] * compiled:
        np.testing.assert_allclose(np.sum(gradient(x) * direction), expected, rtol=1e-7)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("one_in", [3])
def test_gradients_pass_through_scipy(one_in, pytestconfig):
    """One in so many is compiled too, and under --full all."""
    every = 1 if pytestconfig.getoption("full") else one_in
    subprocess.run([sys.executable, __file__, str(every)], env=os.environ | {"SCIPY_ARRAY_API": "1"}, check=True)


if __name__ == "__main__":
    for number, code in enumerate(CODE):
        check(code, compiled=number % int(sys.argv[1]) == 0)
    tests = pa.jit(lambda x: (stats.entropy(x[0]), stats.ttest_ind(x[0], x[1]).pvalue))
    np.testing.assert_allclose(tests(x := np.array([[1.0, 2, 4], [3, 5, 6]])), tests.__wrapped__(x))
    np.testing.assert_allclose(pa.vmap(tests.__wrapped__)(x[None]), np.array(tests(x))[:, None])
    x[0, 1] = np.nan
    if scipy.__version__.startswith("1.17."):
        assert np.isnan(tests(x)).all()
    else:
        with pytest.raises(ValueError, match="holds a NaN"):
            tests(x)
