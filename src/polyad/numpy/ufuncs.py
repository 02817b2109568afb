"""`ufunc`: an elementwise function that can also reduce, accumulate and update by index.

The methods fold with a loop, in order, which suits any function. A built-in that has a primitive for one of
them uses that instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from polyad import lax
from polyad.api.inspection import eval_shape
from polyad.core.array import Array, ShapeDtypeStruct
from polyad.core.size import as_size
from polyad.diagnostics.tracebacks import boundary, with_boundaries, without_boundary
from polyad.lax.operands import many_axes, one_axis
from polyad.lax.over_rows import on_elements
from polyad.lax.windows import as_indices
from polyad.numpy import cumulative, elementwise, floats, logic, maths, reductions
from polyad.numpy.arguments import dims, forbid, refuse, require_at_least, require_vector, strong
from polyad.numpy.creation import asarray, astype, full, zeros_like
from polyad.numpy.editing import delivered
from polyad.numpy.index_terms import integers_like
from polyad.numpy.joining import concatenate
from polyad.numpy.mapping import vectorize
from polyad.numpy.ranges import arange
from polyad.numpy.shapes import broadcast_to, expand_dims, moveaxis, reshape
from polyad.shapes.polynomial import product


@with_boundaries
class ufunc:
    """A function of `nin` scalars, applied element by element with broadcasting.

    `call`, `reduce`, `accumulate`, `at` and `reduceat` replace the general methods with faster ones.
    """

    def __init__(
        self,
        func: Callable[..., Any],
        /,
        nin: int,
        nout: int,
        *,
        name: str | None = None,
        nargs: int | None = None,
        identity: Any = None,
        call: Callable[..., Any] | None = None,
        reduce: Callable[..., Any] | None = None,
        accumulate: Callable[..., Any] | None = None,
        at: Callable[..., Any] | None = None,
        reduceat: Callable[..., Any] | None = None,
    ) -> None:
        self.__name__, self.__doc__ = name or getattr(func, "__name__", "ufunc"), func.__doc__
        self.nin, self.nout, self.nargs, self.identity = nin, nout, nargs or nin, identity
        self._call = call or vectorize(func)
        self._reduce, self._accumulate = reduce or self._folded, accumulate or self._running
        self._at, self._reduceat = at or self._updated, reduceat or self._segments

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__name__ if globals().get(self.__name__) is self else super().__reduce_ex__(protocol)

    @on_elements
    def __call__(self, *args: Any, out: None = None, where: None = None) -> Any:
        if out is not None or where is not None:
            refuse(self.__name__, out=out, where=where)
        if len(args) != self.nin:
            raise TypeError(f"{self.__name__} takes {self.nin} arguments, but got {len(args)}")
        return self._call(*args)

    def _require_binary(self, method: str, out: None = None) -> None:
        refuse(f"{self.__name__}.{method}", out=out)
        if (self.nin, self.nout) != (2, 1):
            raise ValueError(f"{method} needs a function with two arguments and one result, which {self!r} is not")

    def reduce(
        self,
        a: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> Array:
        """Fold the function along some axes, starting from `initial` or else from the first element."""
        self._require_binary("reduce", out)
        return asarray(self._reduce(a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, where=where))

    def accumulate(self, a: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Array:
        """Every partial result of `reduce` along an axis."""
        self._require_binary("accumulate", out)
        return asarray(self._accumulate(a, axis=one_axis(axis, asarray(a).ndim), dtype=dtype))

    def reduceat(self, a: Any, indices: Any, axis: int = 0, dtype: Any = None, out: None = None) -> Array:
        """`reduce` from each index up to the next, or to the end. An empty stretch gives its first element."""
        self._require_binary("reduceat", out)
        return asarray(self._reduceat(a, indices, axis=axis, dtype=dtype))

    def outer(self, A: Any, B: Any, /) -> Array:
        """The function of each element of `A` with each of `B`."""
        self._require_binary("outer")
        x, y = asarray(A), asarray(B)
        return asarray(self(reshape(x, dims(x) + (1,) * y.ndim), y))

    def at(self, a: Any, indices: Any, b: Any = None, /, *, inplace: bool = True) -> Any:
        """`a[indices] = f(a[indices], b)`, once for each time that an index occurs."""
        if self.nout != 1 or self.nin != 1 + (b is not None):
            raise ValueError(f"{self.__name__}.at got {1 + (b is not None)} operands for a function of {self.nin}")
        operands = () if b is None else (asarray(b),)
        return delivered(f"{self.__name__}.at", a, self._at(asarray(a), indices, *operands), inplace)

    def _terms(self, a: Any, dtype: Any) -> Array:
        """The elements at the type in which they are folded: by default, that of the function's result."""
        x = asarray(a)
        if dtype is None:
            element = ShapeDtypeStruct((), x.dtype)
            dtype = eval_shape(self._call, element, element).dtype
        return astype(x, dtype)

    def _step(self, total: Array, x: Array, started: Any) -> Array:
        """Fold in one more element, or start from it."""
        return asarray(logic.where(started, astype(self(total, x), total.dtype), x))

    def _folded(self, a: Any, axis: Any, dtype: Any, keepdims: bool, initial: Any, where: Any) -> Array:
        x = self._terms(a, dtype)
        axes = tuple(sorted(many_axes(axis, x.ndim)))
        length = product([dims(x)[k] for k in axes])
        if initial is None and self.identity is None:
            if where is not None:
                raise ValueError(f"{self.__name__}.reduce with where= needs initial=, as it has no identity")
            require_at_least(length, 1, f"{self.__name__}.reduce of an empty axis needs initial=")
        chosen = Array(reductions.mask_for(x._value, True if where is None else where))
        moved = [moveaxis(z, axes, range(len(axes))) for z in (x, chosen)]
        shape = dims(moved[0])[len(axes) :]

        def step(state: tuple[Array, Array], row: list[Array]) -> tuple[tuple[Array, Array], None]:
            (total, started), (term, counts) = state, row
            return (logic.where(counts, self._step(total, term, started), total), started | counts), None

        first = astype(next(z for z in (initial, self.identity, 0) if z is not None), x.dtype)
        state = broadcast_to(first, shape), full(shape, initial is not None)
        result = lax.scan(step, state, [reshape(z, (length, *shape)) for z in moved])[0][0]
        return expand_dims(result, axes if keepdims else ())

    def _restarting(self, rows: Array, continues: Array) -> Array:
        """The running fold along the first axis, which starts afresh wherever it does not continue."""

        def step(total: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            total = self._step(total, *row)
            return total, total

        return asarray(lax.scan(step, zeros_like(rows, shape=dims(rows)[1:]), (rows, continues))[1])

    def _running(self, a: Any, axis: int, dtype: Any) -> Array:
        rows = moveaxis(self._terms(a, dtype), axis, 0)
        return moveaxis(self._restarting(rows, arange(rows.shape[0]) > 0), 0, axis)

    def _segments(self, a: Any, indices: Any, axis: int, dtype: Any) -> Array:
        """Stretches may overlap, so they are first laid end to end."""
        rows, given = moveaxis(self._terms(a, dtype), axis, 0), Array(integers_like(indices))
        count, length = as_size(require_vector("reduceat", given)), rows.shape[0]
        starts = astype(Array(as_indices("reduceat", given)), int)
        forbid((starts < 0) | (starts >= length), IndexError, "reduceat: index {} is out of bounds", starts)
        sizes = elementwise.maximum(concatenate([starts, full(1, length, int)])[1:] - starts, 1)
        ends, owners = sizes.cumsum(), arange(count).repeat(sizes)
        offsets = arange(owners.shape[0]) - (ends - sizes)[owners]
        terms = rows[starts[owners] + offsets]
        if self is add:  # A scatter-add does not drift in narrow floats, as a fold does.
            return moveaxis(zeros_like(rows, shape=(count, *rows.shape[1:])).at[owners].add(terms), 0, axis)
        return moveaxis(self._restarting(terms, offsets > 0)[ends - 1], 0, axis)

    def _updated(self, x: Array, indices: Any, *operands: Array) -> Array:
        places = reshape(arange(x.size), dims(x))[indices]

        def step(flat: Array, row: list[Array]) -> tuple[Array, None]:
            return flat.at[row[0]].set(astype(self(flat[row[0]], *row[1:]), x.dtype)), None

        rows = [broadcast_to(z, dims(places)).ravel() for z in (places, *operands)]
        return reshape(lax.scan(step, x.ravel(), rows)[0], dims(x))


@boundary
def frompyfunc(func: Callable[..., Any], /, nin: int, nout: int, *, identity: Any = None) -> ufunc:
    """A function of scalars, written with polyad's operations, as a `ufunc`."""
    return ufunc(func, nin, nout, identity=identity)


def _scattering(method: str) -> Callable[..., Any]:
    return lambda x, indices, values: getattr(x.at[indices], method)(values)


def _built_in(function: Callable[..., Array], identity: Any = None, nin: int = 2, **methods: Any) -> ufunc:
    return ufunc(function, nin, 1, identity=identity, call=without_boundary(function), **methods)


def _extreme(pairwise: Callable[..., Array], total: Callable[..., Array], running: Any, update: str) -> ufunc:
    """`maximum` or `minimum`. Its reduction takes no `dtype`, and its running primitive no complex numbers."""

    def reduce(a: Any, dtype: Any, **options: Any) -> Array:
        return total(asarray(a, dtype), **options)

    def accumulate(a: Any, axis: int, dtype: Any) -> Any:
        x = Array(strong(asarray(a, dtype)._value))
        return lax.associative_scan(pairwise, x, axis=axis) if x.dtype.kind == "c" else running(x, axis)

    return _built_in(pairwise, reduce=reduce, accumulate=accumulate, at=_scattering(update))


def _logical(pairwise: Callable[..., Array], identity: bool, total: Any, running: Any) -> ufunc:
    def on_truths(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda a, dtype, **options: asarray(function(asarray(a, bool), dtype=bool, **options), dtype)

    return _built_in(pairwise, identity, reduce=on_truths(total), accumulate=on_truths(running))


add = _built_in(elementwise.add, 0, reduce=reductions.sum, accumulate=cumulative.cumsum, at=_scattering("add"))
multiply = _built_in(
    elementwise.multiply, 1, reduce=reductions.prod, accumulate=cumulative.cumprod, at=_scattering("multiply")
)
subtract = _built_in(elementwise.subtract, at=_scattering("subtract"))
negative = _built_in(elementwise.negative, nin=1)
maximum = _extreme(elementwise.maximum, reductions.max, lax.cummax, "max")
minimum = _extreme(elementwise.minimum, reductions.min, lax.cummin, "min")
logical_and = _logical(logic.logical_and, True, reductions.prod, cumulative.cumprod)
logical_or = _logical(logic.logical_or, False, reductions.sum, cumulative.cumsum)
logical_xor = _built_in(logic.logical_xor, False)
bitwise_and = _built_in(logic.bitwise_and, -1)
bitwise_or = _built_in(logic.bitwise_or, 0)
bitwise_xor = _built_in(logic.bitwise_xor, 0)
logaddexp = _built_in(maths.logaddexp, -math.inf)
logaddexp2 = _built_in(floats.logaddexp2, -math.inf)
