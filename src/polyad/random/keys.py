"""Keys, and the bits that they give.

A key is 64 bits, and all that is ever done with it is to hash a counter with Threefry. `split` hashes 0, 1, 2, ...,
`fold_in` hashes the number it is given, and `bits` hashes the position of each element. No element depends on
another, so sampling fuses and vectorises like any other arithmetic.

Users hold a key as a `Key`, or raw as two uint32 words with the high one first. In here it is one uint64.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import polyad.numpy as pnp
from polyad import trees
from polyad.api.jit import jit
from polyad.core import dtypes
from polyad.core.array import Array, as_value, before_cast
from polyad.core.size import as_shape
from polyad.core.types import same_size
from polyad.core.values import Concrete, Value, literal
from polyad.diagnostics.lines import at_line
from polyad.diagnostics.source import NOWHERE
from polyad.diagnostics.tracebacks import boundary
from polyad.dtypes import prng_key
from polyad.ir.expressions import DType
from polyad.primitives.bits import unsigned
from polyad.primitives.elementwise import bitwise_xor, convert
from polyad.primitives.randomness import UINT32, UINT64, halves, joined, threefry
from polyad.primitives.slicing import slice_axis, stack
from polyad.primitives.views import iota, reshape
from polyad.shapes.errors import ShapeError
from polyad.shapes.polynomial import Shape, product

_THREEFRY = "threefry2x32"
_DTYPE: DType = np.dtype((prng_key, [(_THREEFRY, UINT64)]))


def _moving(name: str) -> Callable[..., Key]:
    """A method of `Array` that only moves elements."""

    def method(self: Key, *args: Any, **kwargs: Any) -> Key:
        return Key(getattr(self._words, name)(*args, **kwargs))

    method.__name__ = name  # For pickle.
    return method


class Key(Array):
    """An array of keys. It can be indexed and reshaped, but is not made of numbers.

    `polyad.tree` sees a leaf. Compiled code, loops and `vmap` see the uint64 array inside, which has the same axes.
    """

    __slots__ = ("_words",)

    def __init__(self, words: Any) -> None:
        # A callback is handed NumPy's arrays, which would be narrowed on their way back if 64-bit types are off.
        self._words = Array(Concrete(np.array(words))) if isinstance(words, np.ndarray | np.generic) else words

    @property
    def _value(self) -> Value:  # type: ignore[override]
        raise TypeError("a random key is not a number. Use random.key_data and random.wrap_key_data to convert it")

    shape = property(lambda self: self._words.shape)
    ndim = property(lambda self: self._words.ndim)
    size = property(lambda self: self._words.size)
    dtype = property(lambda self: _DTYPE)
    weak_type = property(lambda self: False)
    device = property(lambda self: self._words.device)
    is_ready = property(lambda self: self._words.is_ready)
    T = property(lambda self: Key(self._words.T))
    at = property(lambda self: _At(self))

    __getitem__, reshape, transpose, ravel = map(_moving, ("__getitem__", "reshape", "transpose", "ravel"))
    flatten, squeeze, swapaxes, repeat, copy = map(_moving, ("flatten", "squeeze", "swapaxes", "repeat", "copy"))

    def astype(self, dtype: Any) -> Key:
        _check_generator(None, dtype)
        return self

    def block_until_ready(self) -> Key:
        self._words.block_until_ready()
        return self

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[Key]:
        return map(Key, self._words)

    def __eq__(self, other: object) -> Any:
        return self._words == other._words if isinstance(other, Key) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self._words != other._words if isinstance(other, Key) else NotImplemented

    def __repr__(self) -> str:
        return f"Key({key_data(self) if isinstance(self._words, Array) else self._words})"

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        """Format 1 of a pickled key: the public function that wraps its data."""
        return wrap_key_data, (key_data(self),)

    def __copy__(self) -> Key:
        return self

    def __deepcopy__(self, memo: object) -> Key:
        return self


class _At:
    """`keys.at[index]`."""

    def __init__(self, keys: Key, index: Any = ...) -> None:
        self._keys, self._index = keys, index

    def __getitem__(self, index: Any) -> _At:
        return _At(self._keys, index)

    def get(self, **options: Any) -> Key:
        return Key(self._keys._words.at[self._index].get(**options))

    def set(self, keys: Key, **options: Any) -> Key:
        if not isinstance(keys, Key):
            raise TypeError("only keys can be put in an array of keys; make them with random.wrap_key_data")
        return Key(self._keys._words.at[self._index].set(keys._words, **options))


trees.register(Key, trees.ARRAYS, ("_words",), lambda _: None, lambda _, words: Key(words))


def _words(keys: Any) -> Value:
    if isinstance(keys, Key):
        return convert(as_value(keys._words), UINT64)
    data = as_value(keys)
    if data.dtype != UINT32 or not data.ndim or not same_size(data.shape[-1], 2):
        raise TypeError(f"expected a key from random.key(seed), or its data of type uint32[2], but got {data.type}")
    high, low = (reshape(slice_axis(data, data.ndim - 1, k, 1), data.shape[:-1]) for k in range(2))
    return joined(low, high)


def _raw(words: Value) -> Array:
    return Array(stack(halves(words)[::-1], words.ndim))


def _like(key: Any, words: Value) -> Array:
    return Key(Array(words)) if isinstance(key, Key) else _raw(words)


def one_key(key: Any) -> Value:
    words = _words(key)
    if words.shape:
        raise ShapeError(f"expected one key, but got an array of shape {words.shape} of them. Use vmap.")
    return words


def hashed(key: Value, counter: Value) -> Value:
    high, low = threefry(halves(key)[::-1], halves(counter)[::-1])
    return joined(low, high)


@jit(shapes=("", "(n,)"))
@at_line(NOWHERE)
def _hash_each(key: Array, counters: Array) -> Array:
    """Outside `jit`, one compiled loop takes the place of a hundred passes over the data."""
    return Array(hashed(key._value, counters._value))


def _hash(key: Any, counters: Value, shape: Shape) -> Value:
    return reshape(_hash_each(Array(one_key(key)), Array(counters))._value, shape)


def stream(key: Any, shape: Shape) -> Value:
    """64 bits for each element."""
    return _hash(key, iota((product(shape),), 0, UINT64), shape)


def narrowed(words: Value, dtype: DType) -> Value:
    return words if dtype == UINT64 else convert(bitwise_xor(*halves(words)), dtype)


@boundary
def key_dtype(impl_spec: str | None = None) -> DType:
    """The dtype of a key."""
    if impl_spec not in (None, _THREEFRY):
        raise NotImplementedError(f"the only generator is {_THREEFRY!r}, not {impl_spec!r}. Leave out impl.")
    return _DTYPE


def _check_generator(impl: str | None, dtype: Any) -> None:
    if key_dtype(impl) != (_DTYPE if dtype is None else dtype):
        raise TypeError(f"a key has the dtype random.key_dtype(), not {dtype}")


def _integer_scalar(name: str, x: Any) -> Value:
    value = before_cast(x)
    if value.shape or value.type.kind not in "iub":
        raise TypeError(f"{name} must be an integer scalar, but is {value.type}. For several, use vmap.")
    return convert(value, dtypes.canonical(value.dtype))


@boundary
def key(seed: Any, *, impl: str | None = None, dtype: Any = None) -> Array:
    """A key made from an integer."""
    _check_generator(impl, dtype)
    # With 64-bit types off, a seed is cut to its low 32 bits.
    value = _integer_scalar("a seed", np.int64(seed) if type(seed) is int else seed)
    return Key(Array(convert(convert(value, unsigned(value.dtype)), UINT64)))


@boundary
def PRNGKey(seed: Any, *, impl: str | None = None) -> Array:
    """As `key`, but raw: a uint32[2] array. Every function takes either kind, with the same results."""
    return key_data(key(seed, impl=impl))


@boundary
def key_data(keys: Any) -> Array:
    """The raw form of keys: uint32, with a last axis of size 2."""
    return _raw(_words(keys))


@boundary
def wrap_key_data(key_bits_array: Any, *, impl: str | None = None, dtype: Any = None) -> Array:
    """The inverse of `key_data`."""
    _check_generator(impl, dtype)
    return Key(Array(_words(key_bits_array)))


wrap_key_data.__module__ = "polyad.random"  # Pickles of keys name it, and must outlive this file.


@boundary
def key_impl(keys: Any) -> str:
    """The name of the generator."""
    _words(keys)
    return _THREEFRY


@boundary
def clone(key: Any) -> Array:
    """An equal key, to show that it is used twice on purpose."""
    return _like(key, _words(key))


@boundary
def split(key: Any, num: Any = 2) -> Array:
    """An array of new, independent keys. `num` is a size or a shape."""
    return _like(key, stream(key, as_shape(num)))


@boundary
def fold_in(key: Any, data: Any) -> Array:
    """A new key, which differs for each 32-bit integer `data`."""
    number = literal(data, UINT32) if type(data) is int else convert(_integer_scalar("data", data), UINT32)
    return _like(key, _hash(key, reshape(convert(number, UINT64), (1,)), ()))


@boundary
def bits(key: Any, shape: Any = (), dtype: Any = None) -> Array:
    """Unsigned integers, all equally likely."""
    dtype = dtypes.canonical(pnp.uint if dtype is None else dtype)
    if dtype.kind != "u":
        raise ValueError(f"bits gives unsigned integers, not {dtype}")
    return Array(narrowed(stream(key, as_shape(shape)), dtype))
