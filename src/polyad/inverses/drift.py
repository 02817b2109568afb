"""Whether an input that was rebuilt from the result is still the true one.

If it is not, neither are the states in between, and the gradient is that of some other path.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import cast

import numpy as np

from polyad.core import dtypes
from polyad.core.values import Value, literal
from polyad.primitives.arithmetic import absolute, is_finite, maximum, minimum
from polyad.primitives.complex import imag, real
from polyad.primitives.elementwise import convert, select
from polyad.primitives.reductions import reduce_axes
from polyad.primitives.views import reshape

# By the bytes of the narrowest float. In 100,000 steps a pendulum drifts by some 1e-10 in float64 and 3e-3 in float32,
# and its gradient is off by up to ten times as much.
_TOLERANCES = {8: 3e-8, 4: 1e-2, 2: 0.25}
# An input that is tiny beside its result gathers the result's roundings, so its scale is at least this share of that.
_LEAST_SHARES = {8: 1e-3, 4: 0.1, 2: 0.25}


def has_drifted(
    inputs: Sequence[Value],
    rebuilt: Sequence[Value],
    results: Sequence[Value],
    tolerance: float | None,
    batch_axes: int,
) -> Value | None:
    """Each array is held to its own scale, in each example along the leading `batch_axes`.

    It gives None if nothing can have drifted.
    """
    floats = [x for x in (*inputs, *results) if dtypes.is_inexact(x.dtype)]
    if tolerance == math.inf or not floats:
        return None
    parts = [dtypes.real_part(x.dtype) for x in floats]
    wide = dtypes.FLOAT64 if dtypes.FLOAT64 in parts else dtypes.FLOAT32
    narrowest = min(dtype.itemsize for dtype in parts)
    tolerance = _TOLERANCES[narrowest] if tolerance is None else tolerance
    zero: Value = literal(0, wide)

    def over_example(combine: str, x: Value) -> Value:
        return reduce_axes(combine, x, range(batch_axes, x.ndim))

    def magnitudes(x: Value) -> Value:
        return convert(maximum(absolute(real(x)), absolute(imag(x))) if x.type.kind == "c" else absolute(x), wide)

    def size(x: Value) -> Value:
        return over_example("max", select(is_finite(m := magnitudes(x)), m, 0)) if dtypes.is_inexact(x.dtype) else zero

    befores, afters = list(map(size, inputs)), list(map(size, results))
    whole = functools.reduce(maximum, befores, zero)
    if len(inputs) != len(results) or not all(x.type.matches(y.type) for x, y in zip(inputs, results, strict=True)):
        afters = [functools.reduce(maximum, afters, zero)] * len(inputs)
    # Where the function itself has broken down, a NaN in the gradient is what the plain one gives too.
    finite = (over_example("and", is_finite(magnitudes(y))) for y in results if dtypes.is_inexact(y.dtype))
    sound = functools.reduce(operator.and_, finite, cast(Value, literal(True, dtypes.BOOL)))
    worst = zero
    for x, found, before, after in zip(inputs, rebuilt, befores, afters, strict=True):
        if dtypes.is_inexact(x.dtype):
            # One that starts at or near zero, such as a momentum, takes its scale from what it becomes.
            scale = select(before > 0, maximum(before, minimum(after, whole)), maximum(after, whole))
            scale = maximum(maximum(scale, after * _LEAST_SHARES[narrowest]), float(np.finfo(wide).tiny))
            errors = select(is_finite(magnitudes(x)), magnitudes(found - x), 0)
            excused = ~is_finite(errors) & ~reshape(sound, sound.shape + (1,) * (x.ndim - sound.ndim))
            worst = maximum(worst, over_example("max", select(excused, 0, errors)) / scale)
    return reduce_axes("or", ~(worst <= tolerance), range(worst.ndim))
