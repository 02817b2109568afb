"""The primitives behind `polyad.scipy.special` that `lax` does not have."""

from scipy import special

import polyad.scipy.special as ours
from laws.case import FLOAT, INEXACT, Case
from laws.internal import on_values
from polyad.primitives.vanishing import over_or_zero, times_or_zero

RANGES = {
    "erfcx": "-1, 8",
    "ndtr": "-3, 3",
    "log_ndtr": "-9, 2",
    "ndtri": "0.05, 0.95",
    "gamma": "0.3, 4",
    "expi": "0.5, 3",
}
CASES = [
    *(Case(name, getattr(ours, name), getattr(special, name), f"T[n] in {x}", FLOAT) for name, x in RANGES.items()),
    Case("expn", ours.expn, special.expn, "int32[n] in 0, 5; T[n] in 0.5, 3", FLOAT),
    Case(
        "softmax", lambda x: ours.softmax(x, 0), lambda x: special.softmax(x, 0), "T[n + 1, m]", INEXACT, cancels=True
    ),
    Case("betaln", ours.betaln, special.betaln, "T[m, 1] in 1.5, 30; T[n] in 2, 30", FLOAT),
    Case("xlogy", ours.xlogy, special.xlogy, "T[n]; T[n] in 0.5, 3", INEXACT),
    Case("xlog1py", ours.xlog1py, special.xlog1py, "T[n]; T[n] in 0.5, 3", INEXACT),
    Case("rel_entr", ours.rel_entr, special.rel_entr, "T[n] in 0.5, 3; T[n] in 0.5, 3", FLOAT),
    Case("times_or_zero", on_values(times_or_zero), lambda x, y: x * y, "T[n]; T[n]", INEXACT),
    Case("over_or_zero", on_values(over_or_zero), lambda x, y: x / y, "T[n]; T[n] in 0.5, 3", INEXACT),
]
