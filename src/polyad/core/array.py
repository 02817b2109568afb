"""`Array`: the user's handle on an immutable value, and the way from anything array-like to a value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from polyad.core import dtypes
from polyad.core.errors import ConcretizationTypeError
from polyad.core.ledger import record_loan
from polyad.core.size import Size, as_shape, as_size, size_value
from polyad.core.trace import ROOT, Trace, context
from polyad.core.types import ArrayType
from polyad.core.values import Borrowed, Concrete, Literal, NDArray, Resident, Value, contents, literal, owned, unmasked
from polyad.diagnostics.tracebacks import with_boundaries
from polyad.ir.expressions import DType
from polyad.settings import config
from polyad.shapes.guards import pin
from polyad.shapes.polynomial import product


class Array:
    """An n-dimensional array, concrete or traced. Make one with `polyad.numpy.asarray`.

    Its operators and NumPy-style methods come from `polyad.numpy`.
    """

    # `_home` is the trace in which the handle may be assigned to, and None for a slice of another array.
    # Compiled code leaves it unset, which stands for the root. For `_origin`, see `core.origins`.
    # `_base` is a weak reference to the array whose memory this one would share in NumPy.
    __slots__ = ("__weakref__", "_base", "_home", "_origin", "_value")
    _base: Callable[[], Array | None]
    _origin: Any
    __array_priority__ = 100  # The operators of masked arrays and sparse matrices defer to ours.
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: Value) -> None:
        self._value = value if type(value) is not Borrowed else owned(value)
        self._home: Trace | None = context.trace

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(as_size, self._value.shape))

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def weak_type(self) -> bool:
        return self._value.type.weak

    @property
    def ndim(self) -> int:
        return self._value.ndim

    @property
    def aval(self) -> ShapeDtypeStruct:
        """Its shape and dtype."""
        return ShapeDtypeStruct(self.shape, self.dtype, weak_type=self.weak_type)

    @property
    def size(self) -> int:
        return as_size(product(self._value.shape))

    @property
    def _trace(self) -> Trace:
        return getattr(self._value, "trace", ROOT)

    def block_until_ready(self) -> Array:
        """This array, once it has been computed. Only an XLA device returns before that."""
        if isinstance(self._value, Resident):
            self._value.wait()
        return self

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a scalar array")
        return pin(self._value.shape[0])

    def __iter__(self) -> Iterator[Array]:
        if not self.ndim:
            raise TypeError("iteration over a scalar array")
        whole = Array(self._value)
        if hasattr(self, "_origin"):
            whole._origin = self._origin
        return map(whole.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        view = _numbers(self._value, _ARRAY_ADVICE).view()
        view.flags.writeable = False
        return np.array(view, dtype, copy=copy)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """A copy unless `copy=False`, since PyTorch writes to what it is given even if that is marked read-only."""
        data = self.__array__()
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        if copy is not False:
            return data.__dlpack__(copy=True, **options)
        if any(stride < 0 for stride in data.strides):  # On these, PyTorch ends the process.
            raise BufferError("a reversed array cannot be shared through DLPack; leave out copy=False")
        return data.__dlpack__(copy=False, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.__array__().__dlpack_device__()

    @property
    def __pandas_priority__(self) -> int:
        """A column or frame cannot hold a traced result, so then its operators defer to ours."""
        return 0 if isinstance(self._value, Concrete) else 10_000

    def __bool__(self) -> bool:
        if (data := contents(self._value, numbers=False)).size != 1:
            raise ValueError(
                f"the truth value of a {self._value.type} array is ambiguous. Test x.any() or x.all(), or choose "
                "for each element with pnp.where(condition, a, b)."
            )
        return bool(data)

    def __index__(self) -> int:
        return operator.index(contents(self._value, numbers=False))

    def __int__(self) -> int:
        return int(contents(self._value, numbers=False))

    def __float__(self) -> float:
        return float(_numbers(self._value, _SCALAR_ADVICE))

    def __complex__(self) -> complex:
        return complex(_numbers(self._value, _SCALAR_ADVICE))

    def item(self, *index: int) -> Any:
        context.trace.reading(self._value)
        return contents(self._value).item(*index)

    def tolist(self) -> Any:
        context.trace.reading(self._value)
        return contents(self._value).tolist()

    def __format__(self, spec: str) -> str:
        return format(contents(self._value, numbers=False), spec) if spec else str(self)

    def __str__(self) -> str:
        return str(self._value.data) if isinstance(self._value, Concrete) else repr(self)

    def __repr__(self) -> str:
        if not isinstance(self._value, Concrete):
            return f"Traced<{self._value.type}>"
        numbers = np.array2string(self._value.data, prefix="Array(", separator=", ")
        return f"Array({numbers}, dtype={self.dtype}{', weak_type=True' * self.weak_type})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.__array__(), self.weak_type)

    def __copy__(self) -> Array:
        return Array(self._value)

    def __deepcopy__(self, memo: object) -> Array:
        return Array(self._value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, index: Any) -> Array: ...
        def __setitem__(self, index: Any, value: Any) -> None: ...
        def __neg__(self) -> Array: ...
        def __invert__(self) -> Array: ...
        def __abs__(self) -> Array: ...
        def __add__(self, other: Any) -> Array: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __add__
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __add__
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__
        __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __lt__ = __le__ = __gt__ = __ge__ = __add__


_ARRAY_ADVICE = (
    "A NumPy array cannot hold it either: write pnp.array for np.array and np.asarray, and for "
    "a[x] or a[i] = x, make `a` with pnp.asarray, pnp.zeros or np.zeros_like(x)."
)
_SCALAR_ADVICE = "If this is a[i] = x with a NumPy array, make `a` with pnp.zeros or np.zeros_like(x)."


def _numbers(value: Value, advice: str) -> NDArray:
    """The contents, for the conversions that NumPy also makes unasked."""
    context.trace.reading(value)
    try:
        return contents(value)
    except ConcretizationTypeError as error:
        error.args = (f"{error} {advice}",)
        raise


def _restore(data: NDArray, weak: bool) -> Array:
    """Format 1 of a pickled array. Pickles name this function, so its name and arguments are fixed."""
    return Array(Concrete(np.array(data, dtypes.canonical(data.dtype)), weak))


@with_boundaries
class ShapeDtypeStruct:
    """The shape and dtype of an array, without the array."""

    __slots__ = ("_type",)

    sharding: Any = None

    def __init__(self, shape: Any, dtype: Any, *, sharding: Any = None, weak_type: bool = False) -> None:
        if not getattr(sharding, "is_fully_replicated", sharding is None):
            raise NotImplementedError("polyad takes no sharding: an array lives on one device")
        is_number = not (isinstance(dtype, np.dtype) and dtype.names)  # A key is none.
        self._type = ArrayType(as_shape(shape), dtypes.canonical(dtype) if is_number else dtype, weak_type)

    shape = property(lambda self: tuple(map(as_size, self._type.shape)))
    dtype = property(lambda self: self._type.dtype)
    weak_type = property(lambda self: self._type.weak)
    ndim = property(lambda self: self._type.ndim)
    size = property(lambda self: as_size(product(self._type.shape)))

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a scalar array")
        return pin(self._type.shape[0])

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and self._type == other._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype})"


def describe(type: ArrayType) -> ShapeDtypeStruct:
    struct = object.__new__(ShapeDtypeStruct)
    struct._type = type  # The words of a key have 64 bits, whatever the settings.
    return struct


def type_of(x: Any) -> ArrayType:
    """The type of anything array-like, or of a `ShapeDtypeStruct`."""
    return x._type if isinstance(x, ShapeDtypeStruct) else borrow(x).type


def borrow(x: Any) -> Value:
    """The value of anything array-like, good until the current call returns."""
    if type(x) is Array:
        return x._value
    if kind := dtypes.PYTHON_KINDS.get(type(x)):
        return literal(x, dtypes.default(kind), weak=kind != "b")
    if isinstance(x, Size):
        return size_value(x.dim, dtypes.default("i"))
    if type(x) is not np.ndarray and hasattr(type(x), "__jax_array__"):  # It wraps an array that may be traced.
        return borrow(x.__jax_array__())
    data = _as_numpy(x)
    dtype = dtypes.canonical(data.dtype)
    if data.dtype == dtype and not isinstance(x, np.generic):
        return Borrowed(data)
    converted = data.astype(dtype)
    if dtype.kind in "iu" and dtype.itemsize < data.itemsize and not config.follows_jax and (converted != data).any():
        raise OverflowError(f"{data[converted != data][0]} does not fit in {dtype}, and enable_x64 is off")
    if isinstance(x, np.generic):
        record_loan(None, x)
        return Literal(converted)
    record_loan(value := Concrete(converted), data)
    return value


def as_value(x: Any) -> Value:
    """The value of an operand. A trace may keep it, so it is borrowed only when nothing is tracing."""
    if type(x) is Array:
        return x._value
    return borrow(x) if context.trace is ROOT else owned(borrow(x))


def before_cast(x: Any) -> Value:
    """As `as_value`, for one that is about to be converted. NumPy's integers keep their 64 bits till then."""
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "iu" and x.itemsize > dtypes.default("i").itemsize:
        record_loan(value := Concrete(_as_numpy(x).astype(x.dtype.name)), x)
        return value
    return as_value(x)


# A subclass of NumPy's array that overrides none of these, such as a `memmap`, computes as any array does.
_ARITHMETIC = "__add__", "__mul__", "__truediv__", "__pow__", "__matmul__", "__array_ufunc__", "__array_function__"


def _as_numpy(x: Any) -> NDArray:
    if type(x) is np.ndarray:
        return x
    if hasattr(x, "__array__") or isinstance(x, int | float | complex):
        data = unmasked(x)
        if isinstance(x, np.ndarray) and any(getattr(type(x), a) is not getattr(np.ndarray, a) for a in _ARITHMETIC):
            raise TypeError(
                f"a {type(x).__name__} has arithmetic of its own, which would be lost. Convert it with np.asarray or "
                f"pnp.asarray{', and write @ for its *' * isinstance(x, np.matrix)}"
            )
        return data
    if hasattr(x, "__dlpack__"):
        return np.from_dlpack(x)
    advice = "; convert it with pnp.asarray" if isinstance(x, list | tuple | range) else ""
    raise TypeError(f"expected an array or a number, but got a {type(x).__name__}{advice}")
