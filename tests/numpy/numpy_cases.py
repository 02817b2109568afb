"""Expressions that mean the same in `polyad.numpy`, NumPy and `jax.numpy`, by topic.

Each reads some of the arrays in `ARRAYS`, and `n`, the length of `x`. Where NumPy lacks an argument, its
spelling follows after " => ".
"""

import ast
import functools
from typing import NamedTuple

import numpy as np
from sampling import canonical, draw, shape_at

import polyad.numpy.linalg  # noqa: F401  It loads when first used, and the cases look it up in `vars`.

# name: dtype, dimensions, and the range of the values if it is not the usual one.
ARRAYS = {
    **dict.fromkeys("xy", ("float64", "n")),
    **dict.fromkeys("AB", ("float64", "n, 3")),
    **dict.fromkeys("ij", ("int64", "n")),
    **dict.fromkeys("bc", ("bool", "n")),
    **dict.fromkeys("zw", ("complex128", "n")),
    "p": ("float64", "n", 1.5, 4),
    "k": ("int64", "n", 0, 9),
    "g": ("float64", "n, 3"),  # Gets a NaN in every other row.
    "S": ("float64", "n, n"),
    "T": ("float64", "2, n, 3"),
    "W": ("float64", "3, 4"),
    "v": ("float64", "3"),
    "s": ("float64", ""),
}


class Case(NamedTuple):
    text: str
    in_numpy: str

    @property
    def names(self):
        return set(_compiled(self.text).co_names)

    @property
    def uses_operators(self):
        """Whether it asks more of its arrays than to be passed to functions."""
        nodes = ast.walk(ast.parse(self.text.replace("linalg.", "")))
        return any(isinstance(node, ast.BinOp | ast.Compare | ast.Subscript | ast.Attribute) for node in nodes)

    def __call__(self, module, arrays):
        """The value with the functions of `module`."""
        text = self.in_numpy if module is np else self.text
        return eval(_compiled(text), vars(module), {**arrays, "n": arrays["x"].shape[0]})


@functools.cache
def _compiled(text):
    return compile(text, text, "eval")


def _cases(table):
    texts = [text.strip() for line in table.splitlines() for text in line.split(";") if text.strip()]
    return [Case(text.partition(" => ")[0], text.rpartition(" => ")[2]) for text in texts]


def _each(template, functions):
    return "".join(f"{template.format(function)}\n" for function in functions.split())


def arrays_for(cases, n):
    rng, arrays = np.random.default_rng(n), {}
    for name, (dtype, dimensions, *limits) in ARRAYS.items():
        arrays[name] = draw(rng, shape_at(dimensions, {"n": n}), canonical(dtype), *limits)
    arrays["g"][::2, 1] = np.nan
    return {name: arrays[name] for name in ARRAYS if name == "x" or any(name in case.names for case in cases)}


_TABLES = {
    "arithmetic": _each("{}(x, y)", "add subtract multiply divide copysign heaviside maximum minimum")
    + _each("{}(x)", "negative positive reciprocal square absolute fabs sign")
    + """
    fmax(g, v); fmin(v, g); add(A, v); subtract(s, A); multiply(x, 2); nan_to_num(g, nan=s); nan_to_num(g)
    power(p, x); power(x, 3); power(p, -2.0); power(2, x); power(x, i); power(p, 0.5); power(i, k); power(i, 2)
    clip(x, -0.5, 0.5); clip(A, v, None); clip(i, max=3); nextafter(i, j); add(b, c); multiply(b, c)
    """,
    "rounding": _each("{}(4 * x)", "floor ceil trunc rint round")
    + _each("{0}(x, y); {0}(i, j); {0}(i, -3)", "floor_divide remainder fmod")
    + "divmod(p, x); round(x, 2); round(300 * x, -1); floor(i); round(z, 1); arange(n) // 3; arange(n) % 3",
    "complex": """
    real(z); imag(z); conjugate(z); absolute(z); angle(z); angle(x, deg=True); sign(z); real(x); imag(x)
    divide(z, w); power(z, w); sqrt(z); log2(z); log10(z); sinc(z); isfinite(z); isclose(z, w); mean(z); var(z)
    vdot(z, w); vecdot(z, w); linalg.norm(z); linalg.norm(z, 3); outer(z, x); less(z, w); less_equal(z, z.conj())
    greater(z, z.conj()); greater_equal(z, w)
    """,
    "exponentials": _each("{}(p)", "sqrt log log2 log10 log1p arccosh")
    + _each("{}(x)", "cbrt exp exp2 expm1 sinh cosh tanh arcsinh arctanh")
    + "hypot(x, y); logaddexp(x, y); logaddexp(A, s)",
    "trigonometry": _each("{}(x)", "sin cos tan sinc arcsin arccos arctan deg2rad rad2deg") + "arctan2(x, y)",
    "logic": _each("{0}(x, y); {0}(i, j)", "equal not_equal less less_equal greater greater_equal")
    + _each("{}(g / floor(v))", "isnan isfinite isinf isposinf isneginf")
    + _each("{}(i, b)", "logical_and logical_or logical_xor")
    + _each("{0}(i, j); {0}(b, c)", "bitwise_and bitwise_or bitwise_xor")
    + """
    logical_not(x); signbit(x); signbit(i); invert(i); invert(b); bitwise_count(i); left_shift(i, k)
    right_shift(i, k); where(b, x, y); where(i, x, 0); select([b, c], [x, y], s); isclose(x, y, atol=0.5)
    isclose(g, g, equal_nan=True); allclose(x, x + 1e-9); array_equal(x, x); array_equal(x, v)
    array_equal(g, g, equal_nan=True)
    """,
    "creation": """
    zeros(n); ones((n, 2), int32); full((2, n), s); full(n, 3); full((n, 3), v); zeros_like(A); ones_like(i)
    full_like(x, s); zeros_like(x, bool, shape=(n, 2)); empty(n) => zeros(n); empty_like(A) => zeros_like(A)
    asarray(x); asarray(A, float32).dtype == float32; array([x, y]); array([[s, 1], [2, 3]]); array(x, ndmin=2)
    copy(x); astype(4 * x, int32); arange(n); arange(1, 2 * n, 3); arange(n, 0, -2); arange(0.0, n)
    arange(n, dtype=float32); arange(0.5, 2, 0.25); linspace(s, 2, n); linspace(v, 2, n, axis=1)
    linspace(0, s, n + 1, endpoint=False, retstep=True); linspace(-3, 40.5, 5, dtype=int32)
    """,
    "shapes": """
    reshape(A, -1); reshape(T, (-1, 6)); reshape(A, (3, n), order="F"); ravel(T); ravel(A, "F"); transpose(T)
    transpose(T, (1, -1, 0)); permute_dims(T, (2, 0, 1)); swapaxes(T, 0, -1); matrix_transpose(T)
    moveaxis(T, (0, 1), (-1, 0)); squeeze(T[:1]); squeeze(A[None], 0); expand_dims(A, (0, -1)); atleast_1d(s, x)
    atleast_2d(x); atleast_3d(s, x, A); broadcast_to(v, (n, 3)); broadcast_arrays(x[:, None], v); flip(T)
    flip(A, -1); flipud(A); fliplr(A); shape(T); ndim(T); size(T); size(T, 1); broadcast_shapes((n, 1), 3)
    """,
    "joining": """
    concatenate([x, v, y]); concatenate([A, B], -1); concatenate([A, x], None); concat([x, i]); append(A, s)
    stack([x, y], -1); stack([s, s]); hstack([x, s]); hstack([A, B]); vstack([A, v]); dstack([x, y])
    column_stack([x, A]); split(x, [1, 3]); split(x, [n // 2]); split(x, [1, 1]); split(A, 3, 1)
    split(ravel(A), 3); array_split(x, 3); vsplit(A, [1]); hsplit(A, [2]); unstack(A, axis=1)
    """,
    "moving": """
    pad(x, 2); pad(A, ((1, n), (0, 2))); pad(A, (1, 2), constant_values=(s, 3)); roll(x, 1); roll(x, -7)
    roll(x, n // 2); roll(A, 2); roll(T, (1, -1), (1, 2)); roll(x, sum(i)); tile(x, 2); tile(A, (2, 1, 2))
    tile(v, n); diff(x); diff(A, 2, 0); diff(x, prepend=s, append=v); diff(b)
    """,
    "reductions": _each("{0}(A); {0}(T, (0, -1), keepdims=True)", "sum prod mean var std")
    + _each("{}(g, 1)", "nansum nanprod nanmean nanvar nanstd nanmax nanmin")
    + """
    sum(x, where=b, initial=2); sum(i, dtype=int8); sum(b); mean(x, where=b); mean(i); var(A, 1, ddof=1)
    std(A, 1, correction=1); max(x, initial=0.25); min(x, where=b, initial=2); max(A, 1); ptp(A, 1); all(b)
    any(A > 0, 0); all(b, where=c); count_nonzero(i); argmax(A, 1); argmin(g, 1, keepdims=True); nanvar(g)
    average(A.T, 0, v + 2); average(v)
    """,
    "ordering": """
    sort(x); sort(A, 0); sort(g, None); sort(x, descending=True) => flip(sort(x)); argsort(i, stable=True)
    argsort(g); argsort(i, descending=True) => argsort(-i, stable=True)
    """,
    "products": """
    dot(x, y); dot(A, v); dot(x, T); dot(s, x); dot(i, j); dot(b, c); matmul(A, W); matmul(x, A); matmul(S, T)
    matmul(T[:, None], T.mT[:1]); outer(x, v); inner(A, B); vdot(A, B); vecdot(T, v); vecdot(A, B, axis=0)
    tensordot(T, A); tensordot(A, T, ([1, 0], [2, 1])); tensordot(x, v, 0); kron(A, W); kron(x, W); cross(A, B)
    cross(v, A, axisc=0)
    """,
    "einsum": """
    einsum("ij,jk", A, W); einsum("ii", S); einsum("ii,i->i", S, x); einsum("...j,j->...", T, v)
    einsum("i,j->ji", x, v); einsum("bij,ik,jl->lbk", T, S, W); einsum("ij,ij->j", A, v[None]); einsum("ijk->kj", T)
    einsum(A, [0, 1], W, [1, 2], [2, 0]); einsum("i,ij,j", x, S, y, optimize=False); einsum(",i", s, x)
    einsum("i,i", b, c); einsum("i,ij,jk", x, A, W, optimize=einsum_path("i,ij,jk", x, A, W)[0])
    """,
    "matrices": """
    eye(n); eye(n, 3, -1, int8); identity(n); tri(n, k=1, dtype=float); tril(S); triu(T, 1); tril(A, -1); diag(x)
    diag(x, -2)
    diag(S, 1); diag(A); diagonal(T, -1, 2, 1); trace(S); trace(T, 1, 1, 2); diag_indices(n); tril_indices(n, -1)
    triu_indices(n, 1, 3); tril_indices(3, m=4); triu_indices(3); meshgrid(x, v)
    meshgrid(x, v, y, indexing="ij", sparse=True)
    """,
    "norms": _each("linalg.norm(A, {}, 1)", "None 0 1 3 -1 inf -inf")
    + """
    linalg.norm(x); linalg.norm(T); linalg.norm(A, "fro", keepdims=True); linalg.norm(W, 1); linalg.norm(W, -inf)
    linalg.vector_norm(T / 2, axis=(0, 1)); linalg.matrix_norm(T); linalg.norm(i)
    """,
    "operators": _each("x {0} y; 2 {0} x", "+ - * / // % < <= > >= == !=")
    + _each("i {0} k; 5 {0} k", "& | ^ << >> **")
    + "-x; +x; ~b; A @ W; x / (n + 1); A.T; T.mT; z.real; z.imag; z.conj(); A.nbytes; x.__abs__()",
    "methods": _each("A.{}(1)", "sum prod mean var std max min argmax argmin all any cumsum cumprod argsort")
    + """
    A.reshape(3, n); A.reshape((-1,)); T.transpose(2, 0, 1); A.transpose(); A.flatten(); A.ravel(); A.swapaxes(0, 1)
    A[None].squeeze(0); x.astype(bool); x.copy(); x.clip(0, 0.5); x.round(1); x.dot(y); S.trace(); S.diagonal(1)
    x.repeat(2); A.take(2, 1); A.compress(array([True, False, True]), 1); z.conjugate()
    """,
    "rearranging": """
    rot90(T, 3, (2, 1)); rot90(A); rollaxis(T, 2, 1); dsplit(T, 3); block([[A, x[:, None]], [v, s]]); diagflat(A, 1)
    matvec(T, v); vecmat(x, T); resize(x, (2, 4)); vander(x, 4); vander(v, increasing=True); ediff1d(A, s, v)
    array_equiv(A, A[None]); array_equiv(W, v); iscomplex(z); isreal(x); packbits(b); packbits(A > 0, 0, "little")
    unpackbits(astype(k, uint8)); gcd(i, j); lcm(i, 6); indices((n, 2)); ix_(i, k); mgrid[:n, 1:3]
    ogrid[0:1:3j, :n]; r_[x, 1, 2:5]; c_[A, x]; r_["0,2", x, y]; unravel_index(k, (2, 5)); diag_indices_from(S)
    ravel_multi_index((i, k), (3, 9), "wrap", "F"); tril_indices_from(A); triu_indices_from(W, 1)
    """,
    # A window's ends cancel to 0, so it is raised by the height of its peak.
    "floats": _each("1 + {}(n)", "bartlett blackman hamming hanning")
    + """
    kaiser(n, 5.0); ldexp(x, i); frexp(40 * x); modf(4 * x); float_power(p, x); logaddexp2(x, y); i0(3 * x)
    signbit(spacing(x)); logspace(s, 2, n); logspace(v, 1, 3, False, 2.0, axis=1); geomspace(-2, -3 - v, n)
    """,
    "order statistics": """
    searchsorted(sort(x), A); searchsorted(i, j, "right", argsort(i)); digitize(x, flip(sort(v)), True); isin(i, k)
    isin(i, arange(3), invert=True); lexsort((x, b)); sort_complex(x); partition(W, 1)[:, 1]; argpartition(v, 2)[2]
    median(A, 0); nanmedian(g, 1); quantile(W, array([0, 0.3, 1]), 1, keepdims=True); nanargmax(g, 1)
    percentile(A, 40 + s, 1); nanquantile(g, 0.3, 1, method="higher"); nanpercentile(g, 70, 1); nanargmin(g, 1)
    interp(x, sort(v), W[:, 0], right=s); bincount(k, x, length=9) => bincount(k, x, minlength=9) * 1.0
    histogram(x, 3, (-0.5, 1), weights=y); histogram_bin_edges(x, 2); max(z, initial=0.5j); min(z, where=b, initial=2)
    """,
    "editing": """
    delete(A, 1, 1); delete(x, s_[::2]); insert(A, 1, x, 1); insert(v, array([3, 0, 0]), W[:, 0]); insert(x, n, v)
    choose(k, [x, y, s], mode="wrap"); piecewise(x, [b, c], [sin, 2.0, negative]); apply_over_axes(sum, T, (0, 2))
    vectorize(dot, signature="(k),(k,m)->(m)")(T, W) => T @ W; apply_along_axis(diag, 0, W)
    fromfunction(subtract, (n, 2)); add.outer(x, v); subtract.reduce(A, 1); maximum.accumulate(x)
    logaddexp.reduce(x); subtract.accumulate(A)
    """,
    "sampled functions": """
    gradient(W, s); gradient(A, sort(v), axis=1); trapezoid(A, x, axis=0); trapezoid(T, dx=s)
    unwrap(9 * x); cov(W); cov(W.T, W.T[:, :1] ** 2, False, aweights=W[0] + 2); corrcoef(W); polyval(x, v)
    polyval(v, A); polyadd(W[0], v); polysub(v, W[0]); polyder(W[0], 2); polyint(v, 2, s)
    polydiv(W[0], v + 2)[0]; polymul(v, W[0]); convolve(W[0], v, "same"); correlate(v, W[0])
    """,
    # These raise for n == 0.
    "nonempty": _each('pad(A, ((2, 7), (0, 4)), "{}")', "edge wrap reflect symmetric maximum mean linear_ramp")
    + """
    max(x); min(A, 0); ptp(x); argmax(A); argmin(x); nanmax(g); reshape(T, (n, -1)); linalg.norm(x, -inf)
    """,
}
TOPICS = {topic: _cases(table) for topic, table in _TABLES.items()}
