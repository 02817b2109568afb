"""`jax.example_libraries.stax`.

A layer is two functions: `init(rng, input_shape) -> (output_shape, params)` and `apply(params, inputs, **kwargs)`.
A size of -1 stands for that of a batch, which is not known yet.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import polyad.numpy as pnp
from polyad import lax, nn, random
from polyad.api.inspection import eval_shape
from polyad.core.array import ShapeDtypeStruct
from polyad.nn import elu, gelu, leaky_relu, log_softmax, relu, selu, sigmoid, softmax, softplus, standardize
from polyad.nn.initializers import glorot_normal, normal, ones, zeros

__all__ = [
    "AvgPool", "BatchNorm", "Conv", "Conv1DTranspose", "ConvTranspose", "Dense", "Dropout", "Elu", "Exp", "FanInConcat",
    "FanInSum", "FanOut", "Flatten", "Gelu", "GeneralConv", "GeneralConvTranspose", "Identity", "LeakyRelu",
    "LogSoftmax", "MaxPool", "Relu", "Selu", "Sigmoid", "Softmax", "Softplus", "SumPool", "Tanh", "elementwise", "elu",
    "gelu", "glorot", "glorot_normal", "leaky_relu", "log_softmax", "logsoftmax", "normal", "ones", "parallel", "randn",
    "relu", "selu", "serial", "shape_dependent", "sigmoid", "softmax", "softplus", "standardize", "zeros",
]  # fmt: skip

glorot, randn, logsoftmax = glorot_normal, normal, log_softmax

Layer = tuple[Callable[..., Any], Callable[..., Any]]
Sizes = Sequence[int]

_WEIGHTS, _BIASES, _SMALL_BIASES = glorot_normal(), normal(), normal(1e-6)


def _plain(function: Callable[[Any], Any], shape: Callable[[Any], Any] = lambda shape: shape) -> Layer:
    """A layer with no parameters."""
    return lambda rng, input_shape: (shape(input_shape), ()), lambda params, inputs, **kwargs: function(inputs)


def _shape_after(function: Callable[..., Any], shape: Sizes, *others: Sizes) -> tuple[int, ...]:
    """The shape of the result. A size is -1 if it depends on one that is."""

    def with_batch(size: int) -> Any:
        first = [size if n == -1 else n for n in shape]
        return eval_shape(function, *(ShapeDtypeStruct(sizes, pnp.float32) for sizes in (first, *others))).shape

    return tuple(a if a == b else -1 for a, b in zip(with_batch(1), with_batch(2), strict=True))


def Dense(out_dim: int, W_init: Any = _WEIGHTS, b_init: Any = _BIASES) -> Layer:
    def init(rng: Any, input_shape: Sizes) -> Any:
        for_weights, for_biases = random.split(rng)
        params = W_init(for_weights, (input_shape[-1], out_dim)), b_init(for_biases, (out_dim,))
        return (*input_shape[:-1], out_dim), params

    return init, lambda params, inputs, **kwargs: pnp.dot(inputs, params[0]) + params[1]


def _convolution(convolve: Callable[..., Any]) -> Callable[..., Layer]:
    def make(
        dimension_numbers: Sequence[str],
        out_chan: int,
        filter_shape: Sizes,
        strides: Sizes | None = None,
        padding: Any = "VALID",
        W_init: Any = None,
        b_init: Any = _SMALL_BIASES,
    ) -> Layer:
        of_input, of_kernel, of_output = dimension_numbers
        draw = W_init or glorot_normal(of_kernel.index("I"), of_kernel.index("O"))

        def linear(x: Any, kernel: Any) -> Any:
            steps = strides or (1,) * len(filter_shape)
            return convolve(x, kernel, steps, padding, dimension_numbers=dimension_numbers)

        def init(rng: Any, input_shape: Sizes) -> Any:
            channels, window = {"I": input_shape[of_input.index("C")], "O": out_chan}, iter(filter_shape)
            kernel = [channels[letter] if letter in channels else next(window) for letter in of_kernel]
            bias = [out_chan if letter == "C" else 1 for letter in of_output]
            for_kernel, for_bias = random.split(rng)
            return _shape_after(linear, input_shape, kernel), (draw(for_kernel, kernel), b_init(for_bias, bias))

        return init, lambda params, inputs, **kwargs: linear(inputs, params[0]) + params[1]

    return make


GeneralConv, GeneralConvTranspose = _convolution(lax.conv_general_dilated), _convolution(lax.conv_transpose)
Conv = functools.partial(GeneralConv, ("NHWC", "HWIO", "NHWC"))
ConvTranspose = functools.partial(GeneralConvTranspose, ("NHWC", "HWIO", "NHWC"))
Conv1DTranspose = functools.partial(GeneralConvTranspose, ("NHC", "HIO", "NHC"))


def BatchNorm(
    axis: int | Sizes = (0, 1, 2),
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    beta_init: Any = zeros,
    gamma_init: Any = ones,
) -> Layer:
    """Standardises by the statistics of the batch that it is given."""
    axes = (axis,) if isinstance(axis, int) else tuple(axis)

    def init(rng: Any, input_shape: Sizes) -> Any:
        reduced = {k % len(input_shape) for k in axes}
        shape = tuple(n for k, n in enumerate(input_shape) if k not in reduced)
        for_beta, for_gamma = random.split(rng)
        beta, gamma = beta_init(for_beta, shape) if center else (), gamma_init(for_gamma, shape) if scale else ()
        return input_shape, (beta, gamma)

    def apply(params: Any, x: Any, **kwargs: Any) -> Any:
        (beta, gamma), z = params, nn.standardize(x, axes, epsilon=epsilon)
        z = z * pnp.expand_dims(gamma, axes) if scale else z
        return z + pnp.expand_dims(beta, axes) if center else z

    return init, apply


def elementwise(fun: Callable[..., Any], **fun_kwargs: Any) -> Layer:
    return _plain(functools.partial(fun, **fun_kwargs))


Tanh, Relu, Exp, Softplus, Sigmoid = map(elementwise, (pnp.tanh, relu, pnp.exp, softplus, sigmoid))
Elu, LeakyRelu, Selu, Gelu, Softmax, LogSoftmax = map(elementwise, (elu, leaky_relu, selu, gelu, softmax, log_softmax))


def _pooling(combine: Callable[[Any, Any], Any], start: float, averages: bool = False) -> Callable[..., Layer]:
    def make(
        window_shape: Sizes, strides: Sizes | None = None, padding: Any = "VALID", spec: str | None = None
    ) -> Layer:
        layout = spec or "N" + "." * len(window_shape) + "C"

        def spread(spatial: Sizes) -> list[int]:
            sizes = iter(spatial)
            return [1 if letter in "NC" else next(sizes) for letter in layout]

        def pool(x: Any) -> Any:
            steps = spread(strides or (1,) * len(window_shape))
            return lax.reduce_window(x, start, combine, spread(window_shape), steps, padding)

        def average(x: Any) -> Any:
            """Padding does not count."""
            spatial = [n for n, letter in zip(x.shape, layout, strict=True) if letter not in "NC"]
            return pool(x) / pool(pnp.ones(spread(spatial), x.dtype))

        return _plain(average if averages else pool, functools.partial(_shape_after, pool))

    return make


MaxPool, SumPool, AvgPool = _pooling(lax.max, -math.inf), _pooling(lax.add, 0.0), _pooling(lax.add, 0.0, averages=True)
Flatten = _plain(lambda x: pnp.reshape(x, (x.shape[0], -1)), lambda shape: (shape[0], math.prod(shape[1:])))
Identity = _plain(lambda x: x)
FanInSum = _plain(sum, operator.itemgetter(0))


def FanOut(num: int) -> Layer:
    return _plain(lambda x: [x] * num, lambda shape: [shape] * num)


def FanInConcat(axis: int = -1) -> Layer:
    def joined(shapes: Sequence[Sizes]) -> tuple[int, ...]:
        shape = list(shapes[0])
        shape[axis] = sum(other[axis] for other in shapes)
        return tuple(shape)

    return _plain(lambda xs: pnp.concatenate(xs, axis), joined)


def Dropout(rate: float, mode: str = "train") -> Layer:
    """Keeps each element with probability `rate`."""

    def apply(params: Any, inputs: Any, rng: Any = None, **kwargs: Any) -> Any:
        if rng is None:
            raise ValueError("Dropout needs a key: call apply(params, inputs, rng=key)")
        return pnp.where(random.bernoulli(rng, rate, inputs.shape), inputs / rate, 0) if mode == "train" else inputs

    return Identity[0], apply


def _applications(layers: Sequence[Layer], params: Sequence[Any], rng: Any, kwargs: Any) -> list[Callable[[Any], Any]]:
    keys = [None] * len(layers) if rng is None else random.split(rng, len(layers))
    triples = zip(layers, params, keys, strict=True)
    return [functools.partial(apply, own, rng=key, **kwargs) for (_, apply), own, key in triples]


def serial(*layers: Layer) -> Layer:
    def init(rng: Any, input_shape: Any) -> Any:
        shape, params = input_shape, []
        for init_layer, _ in layers:
            rng, key = random.split(rng)
            shape, own = init_layer(key, shape)
            params.append(own)
        return shape, params

    def apply(params: Sequence[Any], inputs: Any, rng: Any = None, **kwargs: Any) -> Any:
        return functools.reduce(lambda x, layer: layer(x), _applications(layers, params, rng, kwargs), inputs)

    return init, apply


def parallel(*layers: Layer) -> Layer:
    """Each layer takes one of a sequence of inputs."""

    def init(rng: Any, input_shape: Sequence[Any]) -> Any:
        triples = zip(layers, random.split(rng, len(layers)), input_shape, strict=True)
        return tuple(zip(*(init_layer(key, shape) for (init_layer, _), key, shape in triples), strict=True))

    def apply(params: Sequence[Any], inputs: Sequence[Any], rng: Any = None, **kwargs: Any) -> Any:
        return [layer(x) for layer, x in zip(_applications(layers, params, rng, kwargs), inputs, strict=True)]

    return init, apply


def shape_dependent(make_layer: Callable[[Any], Layer]) -> Layer:
    """The layer that `make_layer` gives for the shape of the input."""
    return (
        lambda rng, input_shape: make_layer(input_shape)[0](rng, input_shape),
        lambda params, inputs, **kwargs: make_layer(inputs.shape)[1](params, inputs, **kwargs),
    )
