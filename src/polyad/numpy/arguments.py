"""What the functions of `polyad.numpy` share in reading their arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from polyad.api.devices import device_put
from polyad.backends.devices import CPU, Device, as_device, device_of
from polyad.core import dtypes
from polyad.core.array import Array, as_value, type_of
from polyad.core.size import as_shape
from polyad.core.values import Value
from polyad.lax.data_sizes import dynamic_size
from polyad.lax.operands import one_axis
from polyad.primitives.arithmetic import integer_pow
from polyad.primitives.checks import check, require
from polyad.primitives.complex import imag, real
from polyad.primitives.elementwise import convert
from polyad.primitives.views import flat
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Dim, Shape


def refuse(function: str, **arguments: Any) -> None:
    """Raise for an argument that is in the signature only to match NumPy's."""
    for name, given in arguments.items():
        if given is not None:
            advice = "Use the result instead." if name == "out" else "Leave it out."
            raise NotImplementedError(f"{function} does not support the argument {name}. {advice}")


def check_choice(function: str, name: str, given: Any, choices: Sequence[Any]) -> None:
    if given not in choices:
        raise ValueError(f"{function}: {name} is one of {', '.join(map(repr, choices))}, not {given!r}")


def check_device(function: str, device: Any) -> None:
    if device is not None and not isinstance(device, Device) and device != "cpu":
        raise ValueError(f"{function}: device is one of pa.devices(...), not {device!r}")


def placed(function: str, x: Array, device: Any) -> Array:
    """A result on the device that was asked for, if any."""
    check_device(function, device := as_device(device))
    wanted = CPU if device == "cpu" else device
    return x if wanted is None or wanted is device_of([x._value]) else device_put(x, wanted)


def forbid(failed: Any, error: type[Exception], message: str, shown: Any = 0) -> None:
    """Raise if any element is true, in compiled code too. `{}` in the message is that element of `shown`."""
    check(as_value(failed), convert(as_value(shown), dtypes.INT64), error, message)


def dims(x: Any) -> Shape:
    """The shape as shape rules see it, with polynomials where `x.shape` has `Size`s."""
    return type_of(x).shape


def require_vector(function: str, x: Any) -> Dim:
    """The length."""
    if len(shape := dims(x)) != 1:
        raise ShapeError(f"{function} takes a vector, but got shape {shape}")
    return shape[0]


def truth(x: Any) -> Value:
    """Whether each element is non-zero."""
    return convert(as_value(x), dtypes.BOOL)


def strong(x: Value) -> Value:
    """Without weakness. It is dropped exactly where JAX drops it, so that later promotions agree."""
    return convert(x, x.dtype)


def along(x: Value, axis: Any) -> tuple[Value, int]:
    """The array and the axis to work along. None means the flattened array."""
    return (flat(x), 0) if axis is None else (x, one_axis(axis, x.ndim))


def times(x: Value, y: Value) -> Value:
    return x & y if x.type.dtype.kind == "b" else x * y


def squared_magnitude(x: Value) -> Value:
    """Smooth at zero, as the square of `abs` is not."""
    return integer_pow(real(x), 2) + integer_pow(imag(x), 2) if x.type.kind == "c" else integer_pow(x, 2)


def several(function: str, arrays: Iterable[Any]) -> list[Any]:
    if not (found := list(arrays)):
        raise ValueError(f"{function} needs at least one array")
    return found


def is_several(x: Any) -> bool:
    """Whether an argument that may be one number is a sequence or an array of them."""
    return isinstance(x, Sequence) or getattr(x, "ndim", 0) > 0


def requested_shape(sizes: Any) -> Shape:
    """A size or a sequence of them, any of which may be a traced integer."""
    return as_shape([dynamic_size(size) for size in (sizes if is_several(sizes) else [sizes])])


def require_at_least(size: Dim, least: Dim, message: str) -> None:
    require((least, size), ShapeError, message)
