"""The primitives behind `polyad.scipy.special` that `lax` does not have."""

from scipy import special

import polyad.scipy.special as ours
from laws.case import FLOAT, Case

RANGES = {"erfcx": "-1, 8", "ndtr": "-3, 3", "log_ndtr": "-9, 2", "ndtri": "0.05, 0.95"}
CASES = [
    Case(name, getattr(ours, name), getattr(special, name), f"T[n] in {bounds}", FLOAT)
    for name, bounds in RANGES.items()
]
