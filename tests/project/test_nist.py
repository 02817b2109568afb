"""Fits to the nonlinear regression problems of NIST's Statistical Reference Datasets, which have certified answers.

The models are plain NumPy. The standard deviations come from the Jacobian, so they check its digits too.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

import polyad as pa

PROBLEMS = json.loads((Path(__file__).parents[1] / "data" / "nist_strd.json").read_text())["problems"]
MODELS = {
    "Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "BoxBOD": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Thurber": lambda b, x: np.polyval(b[3::-1], x) / (1 + x * np.polyval(b[:3:-1], x)),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_fit_reaches_the_certified_values(name):
    problem, model = PROBLEMS[name], MODELS[name]
    x, y = np.array(problem["x"]), np.array(problem["y"])
    jacobian = pa.jit(pa.jacfwd(model))
    residuals, slopes = (lambda b: model(b, x) - y), (lambda b: np.asarray(jacobian(b, x)))
    b = least_squares(residuals, problem["start"], slopes, method="lm").x
    for _ in range(40):  # Comparing sums of squares finds only half the digits. Gauss-Newton steps find the rest.
        b = b - np.linalg.lstsq(slopes(b), residuals(b))[0]
    squares = np.sum(residuals(b) ** 2)
    deviations = np.linalg.norm(np.linalg.pinv(slopes(b)), axis=1) * np.sqrt(squares / (len(x) - len(b)))
    np.testing.assert_allclose(
        [*b, *deviations, squares], [*problem["certified"], *problem["sd"], problem["rss"]], 1e-9
    )
