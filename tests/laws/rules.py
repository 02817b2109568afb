"""Functions with rules of their own. Bodies hide their derivatives, so that a rule that is lost shows."""

import numpy as np

import polyad as pa
from laws.case import ANY, FLOAT, INEXACT, Case
from polyad import extend, lax
from polyad.core.array import as_value
from polyad.core.primitive import Batched, Dual
from polyad.core.types import ArrayType
from polyad.custom.defined import apply_defined
from polyad.primitives.elementwise import convert
from polyad.primitives.views import mapped


@pa.custom_jvp
def product_with_jvp(x, y):
    return lax.stop_gradient(x * y)


product_with_jvp.defjvps(lambda t, _, x, y: t * y, lambda t, _, x, y: x * t)


@pa.custom_vjp
def product_with_vjp(x, y):
    return lax.stop_gradient(x * y)


product_with_vjp.defvjp(
    lambda x, y: (product_with_vjp(x, y), (x, y)), lambda saved, c: (c * saved[1], (c * saved[0]).sum())
)


def reversed_by_numpy(x):
    return pa.pure_callback(np.flip, x, x)


@pa.custom_jvp
def exp_by_numpy(x):
    return pa.pure_callback(np.exp, x, x, vmap_method="expand_dims")


exp_by_numpy.defjvps(lambda t, result, _: t * result)

running_sum, running_sum_backward = extend.Primitive("running_sum"), extend.Primitive("running_sum_backward")
running_sum.def_impl(np.cumsum)
running_sum_backward.def_impl(lambda x: np.cumsum(x[::-1])[::-1])
for primitive, transpose in [(running_sum, running_sum_backward), (running_sum_backward, running_sum)]:
    primitive.def_abstract_eval(lambda x: x)
    extend.deflinear(primitive, lambda cotangent, transpose=transpose: [transpose.bind(cotangent)])


class ProductAndSign:
    """A primitive that brings its own rules, and has an integer beside its linear result."""

    name = "product_and_sign"

    def expand(self, x, y):
        return [x * y, convert(x > 0, np.dtype("int32"))]

    evaluate = expand

    def jvp(self, operands):
        (x, dx), (y, dy) = operands
        terms = [apply_defined(self, pair)[0] for pair in [(dx, y), (x, dy)] if all(pair)]
        product, sign = apply_defined(self, [x, y])
        return [Dual(product, sum(terms[1:], terms[0])), Dual(sign, None)]

    def transpose(self, cotangents, operands):
        return [None if isinstance(other, ArrayType) else cotangents[0] * other for other in operands[::-1]]

    def batch(self, size, operands):
        return [Batched(x, True) for x in apply_defined(self, [mapped(size, x) for x in operands])]


def defined(x, y):
    return list(map(pa.Array, apply_defined(ProductAndSign(), [as_value(x), as_value(y)])))


def root(x):
    return lax.custom_root(
        lambda y: y * y - x,
        x,
        lambda *_: lax.stop_gradient(lax.sqrt(x)),
        lambda slope, y: y / slope(lax.full_like(y, 1)),
    )


def triangular_solve(diagonal, b):
    """The matrix takes running sums and scales them, so it is not symmetric."""

    def undo_sums(y):
        return y - lax.pad(y, 0.0, [(1, -1, 0)])

    return lax.custom_linear_solve(
        lambda x: diagonal * lax.cumsum(x),
        b,
        lambda _, b: undo_sums(b / diagonal),
        lambda _, b: undo_sums(b[::-1])[::-1] / diagonal,
    )


CASES = [
    Case("custom_jvp", product_with_jvp, np.multiply, "T[n]; T[]", INEXACT),
    Case("custom_vjp", product_with_vjp, np.multiply, "T[n]; T[]", INEXACT),
    Case("pure_callback", reversed_by_numpy, np.flip, "fixed T[m, n]", ANY),
    Case("callback_with_a_rule", exp_by_numpy, np.exp, dtypes=FLOAT[:2]),
    Case("new_primitive", running_sum.bind, np.cumsum, dtypes=FLOAT[:2]),
    Case("defined", defined, lambda x, y: (x * y, (x > 0).astype("int32")), "T[n]; T[n]", FLOAT),
    Case("custom_root", root, np.sqrt, "T[n] in 0.5, 4", FLOAT[:2]),
    Case("custom_linear_solve", triangular_solve, lambda diagonal, b: np.diff(b / diagonal, prepend=0),
         "T[n] in 1, 2; T[n]", FLOAT[:2]),
]  # fmt: skip
