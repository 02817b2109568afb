"""A newcomer's mistakes say what happened, where, and what to write. Tracebacks show the user's frames alone."""

import ast
import functools
import inspect
import math
import pickle
import re
import subprocess
import sys
import traceback

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.control.higher_order import check_operands
from polyad.core.errors import ConcretizationTypeError, UnexpectedTracerError
from polyad.core.types import ArrayType
from polyad.diagnostics.source import is_ours
from polyad.primitives.views import Reshape

X = np.array([1.0, 2.0, 3.0])


@pytest.fixture(autouse=True)
def filtering():
    pa.config.update("traceback_filtering", "auto")
    yield
    pa.config.update("traceback_filtering", "off")


def line_with(text, function):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (k for k, line in enumerate(lines) if text in line)
    return first + offset


def frames(error):
    return traceback.extract_tb(error.__traceback__)


def failure(kind, function, *args):
    """The message and the innermost line of an error that shows no frame of another file."""
    with pytest.raises(kind) as caught:
        function(*args)
    assert {frame.filename for frame in frames(caught.value)} == {__file__}
    assert not hasattr(caught.value, "__notes__")
    return str(caught.value), frames(caught.value)[-1].lineno


def in_scan(f):
    return lambda xs: lax.scan(lambda total, x: (total + f(x), None), 0.0, xs)[0]


# Each with the name of the innermost that hides the numbers.
TRACING = {
    "jit": (pa.jit, "jit"),
    "vmap": (pa.vmap, "vmap"),
    "scan": (in_scan, "scan"),
    "jit of grad": (lambda f: pa.jit(pa.grad(f)), "jit"),
    "grad of jit": (lambda f: pa.grad(pa.jit(f)), "jit"),
    "vmap of grad": (lambda f: pa.vmap(pa.grad(f)), "vmap"),
    "jit of grad of scan": (lambda f: pa.jit(pa.grad(in_scan(f))), "scan"),
}
EVERY = {name: around for name, (around, _) in TRACING.items()} | {"grad": pa.grad}


@pytest.mark.parametrize("name", TRACING)
def test_branching_on_a_traced_value(name):
    def magnitude(x):
        positive = x.sum() > 0
        return x.sum() if positive else -x.sum()

    around, inside = TRACING[name]
    message, line = failure(ConcretizationTypeError, around(magnitude), X)
    assert line == line_with("if positive", magnitude)
    assert f"(made at {__file__}:{line - 1}), which are not known inside {inside}" in message
    assert "pnp.where" in message
    assert "static" not in message  # That is no remedy for an array.


def test_the_argument_to_make_static_is_named():
    def power(x, count, negate):
        x = in_scan(lambda v: -v if negate > 0 else v)(x)
        for _ in range(count):
            x = x * x
        return x

    message, _ = failure(TypeError, pa.jit(power), X, 2, 1)
    assert re.search(r"depends on negate\. .* static_argnames", message)
    message, _ = failure(TypeError, pa.jit(power, static_argnames="negate"), X, 2, 1)
    assert re.search(r"lax.fori_loop.* depends on count\. .* static_argnames", message)
    assert pa.jit(power, static_argnames=["negate", "count"])(X, 2, 1) == 6**4


def test_other_ways_to_need_the_numbers():
    assert "depends on no argument" in failure(TypeError, pa.jit(lambda x: x if pnp.ones(()) > 0 else -x), X)[0]
    assert "in place of float and math" in failure(TypeError, pa.jit(math.sin), 1.0)[0]
    assert "would drop its derivative" in failure(TypeError, pa.grad(math.sin), 1.0)[0]
    assert "pnp.where" in failure(ValueError, pa.grad(lambda x: x if x > 0 else -x), X)[0]


@pytest.mark.parametrize("user", ["eager", *EVERY])
@pytest.mark.parametrize("maker", ["jit", "grad", "vmap", "scan"])
def test_a_leaked_tracer_is_caught_where_it_is_used(maker, user):
    kept = []

    def keep(x):
        kept.append(pnp.sin(x))
        return x.sum()

    def use(x):
        return (x * kept[-1]).sum()

    EVERY[maker](keep)(X)
    message, line = failure(UnexpectedTracerError, EVERY.get(user, lambda f: f)(use), X)
    assert line == line_with("kept", use)
    assert f"made at {__file__}:{line_with('sin', keep)}. Return it" in message


def test_the_error_for_a_leak_can_go_to_another_process():
    kept = []
    pa.jit(kept.append)(1.0)
    with pytest.raises(UnexpectedTracerError) as caught:
        kept[0] + 1
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


CARRIES = {
    r"as float64\[\] and leaves as float64\[3\] \(made at .*test_errors.py.* Start it with shape \(3,\)": lambda: (
        lax.scan(lambda c, x: (c + X, None), 0.0, X)
    ),
    r'Start it as float64, or .*astype\("int64"\)': lambda: lax.scan(lambda c, x: (c + x, None), pnp.zeros((), int), X),
    "second result of scan": lambda: lax.scan(lambda c, x: (pnp.append(c, x), None), X, X),
    r"carry\['a'\] enters .*\.at\[i\]\.set": lambda: lax.fori_loop(0, 3, lambda i, c: {"a": c["a"][1:]}, {"a": X}),
    r"as \(\*, \*\) and leaves as \[\*, \*\].* same tuples": lambda: lax.while_loop(lambda c: c[0] < 3, list, (0, X)),
    "as one array and leaves as None.* lack a return": lambda: lax.fori_loop(0, 3, lambda i, c: None, X),
}


@pytest.mark.parametrize("around", ["eager", "jit of grad", "vmap"])
@pytest.mark.parametrize("pattern", CARRIES)
def test_a_changed_carry(pattern, around):
    loop = CARRIES[pattern]
    message, line = failure(TypeError, EVERY.get(around, lambda f: f)(lambda x: loop()), X)
    assert re.search(pattern, message)
    assert line - loop.__code__.co_firstlineno in (0, 1)


@pytest.mark.parametrize("around", [lambda f: f, pa.jit, pa.vmap])
def test_an_integer_given_to_grad(around):
    def loss(weights):
        return pnp.sum(weights * 1.0)

    assert re.search(r"weights is int64.* write 1.0 for 1", failure(TypeError, around(pa.grad(loss)), np.arange(3))[0])
    gradient, parameters = around(pa.grad(lambda p: p["w"].sum())), {"w": X, "step": X.astype(int)}
    assert re.search(r"p\['step'\] is int64.* allow_int", failure(TypeError, gradient, parameters)[0])


@pytest.mark.parametrize("around", [lambda f: f, pa.jit, pa.vmap])
def test_a_loss_that_is_no_scalar(around):
    def residuals(x):
        return x - X

    message, _ = failure(pa.ShapeError, around(pa.grad(pa.jit(residuals))), X)
    assert f"residuals ({__file__}:{line_with('def', residuals)}) returned float64[3]. Return its .sum()" in message
    assert re.search(r"\(\*, \*\)\. .*has_aux=True", failure(TypeError, around(pa.grad(lambda x: (x.sum(), x))), X)[0])
    assert "None. Does it lack a return?" in failure(TypeError, around(pa.grad(lambda x: None)), X)[0]


def warm_index(position):
    read = pa.jit(lambda x, i: x[i])
    read(X, 0)
    return read(X, position)


MISTAKES = {
    "function": lambda x: pnp.reshape(x, 2),
    "keyword": lambda x: pnp.sum(x, axes=0),
    "operator": lambda x: x + x[1:],
    "method": lambda x: x.sum(axis=3),
    "property": lambda x: x.mT,
    "index": lambda x: x[7],
    "update": lambda x: x.at[7].set(0),
    "ufunc": lambda x: pnp.add.reduce(x, 3),
    "NumPy's ufunc": lambda x: np.add(x, x[1:]),
    "einsum": lambda x: pnp.einsum("i,i", x, x[1:]),
    "lax": lambda x: lax.add(x, x[1:]),
    "lazy namespace": lambda x: pa.scipy.stats.norm.logpdf(x, x[1:]),
    "key": lambda x: pa.random.key(0) + 1,
    "constructor": lambda x: pa.Ragged(x, x),
    "returned function": lambda x: pa.linear_transpose(pnp.negative, x)(x[1:]),
    "pullback": lambda x: pa.vjp(pnp.sin, x)[1](x[1:]),
    "lowering": lambda x: pa.jit(pnp.matmul).lower(x, x[1:]),
    "compiled code": lambda x: warm_index(7),
    "shapes": lambda x: pa.shapes.parse_spec("(n,,"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_every_way_in_hides_our_frames_and_keeps_the_error(name):
    message, _ = failure(Exception, MISTAKES[name], pnp.asarray(X))
    pa.config.update("traceback_filtering", "off")
    with pytest.raises(Exception, match=re.escape(message)) as whole:
        MISTAKES[name](pnp.asarray(X))
    assert any("polyad" in frame.filename for frame in frames(whole.value))


def test_the_frames_of_the_user_stay_with_the_libraries_that_they_called():
    class Mine(Exception):
        pass

    def inner(x):
        try:
            pnp.reshape(x, 5)
        except TypeError as error:
            raise Mine from error

    def outer(x):
        return pa.vmap(inner)(x)

    with pytest.raises(Mine) as caught:
        pa.jit(pa.grad(outer))(X)
    assert [frame.name for frame in frames(caught.value)][1:] == ["outer", "inner"]
    assert [frame.name for frame in frames(caught.value.__cause__)] == ["inner"]
    with pytest.raises(np.linalg.LinAlgError) as caught:
        pa.jit(lambda x: np.linalg.inv(np.zeros((2, 2))))(X)
    assert "inv" in [frame.name for frame in frames(caught.value)]


def test_the_end_of_a_block_is_a_boundary_too():
    def block():
        with pa.debug_nans():
            pnp.log(-1.0)

    failure(FloatingPointError, block)


def test_a_fault_of_ours_can_be_reported(monkeypatch):
    mismatch = [ArrayType((), X.dtype)], [ArrayType((3,), X.dtype)]
    monkeypatch.setattr(Reshape, "evaluate", lambda *_: check_operands(*mismatch))
    with pytest.raises(AssertionError, match="bug in polyad") as caught:
        pnp.reshape(X, (3, 1))
    assert frames(caught.value)[-1].name == "check_operands"
    monkeypatch.setattr(Reshape, "evaluate", check_operands)
    with pytest.raises(TypeError, match='"traceback_filtering", "off"') as caught:
        pnp.reshape(X, (3, 1))
    assert {frame.filename for frame in frames(caught.value)} == {__file__}


def namespaces(module):
    yield module
    for member in map(module.__getattribute__, (name for name in module.__all__ if hasattr(module, name))):
        if inspect.ismodule(member) and member.__name__ != "polyad.compat":
            yield from namespaces(member)


@pytest.mark.parametrize("module", list(namespaces(pa)), ids=lambda module: module.__name__)
def test_every_public_function_has_a_boundary_and_still_pickles(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)) and is_ours(function.__code__):
            assert function.__code__ is pa.grad.__code__, f"{name} lacks @boundary"
            assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("module", list(namespaces(pa)), ids=lambda module: module.__name__)
def test_every_public_method_has_a_boundary(module):
    exported = (getattr(module, name) for name in module.__all__)
    classes = [cls for x in exported for cls in (*type(x).__mro__, *(x.__mro__ if isinstance(x, type) else ()))]
    for cls in classes:
        for name, member in vars(cls).items():
            function = getattr(member, "__func__", member) if isinstance(member, classmethod) else member
            is_public = not name.startswith("_") or name in ("__call__", "__getitem__")
            if is_public and inspect.isfunction(function) and is_ours(function.__code__):
                assert function.__code__ is pa.grad.__code__, f"{cls.__name__} lacks @with_boundaries"


@functools.cache
def statements_of(module):
    return ast.parse(inspect.getsource(module)).body


def as_defined(module, name):
    """What the file that defines a name holds, following the imports as a reader would."""
    for statement in statements_of(module):
        for alias in statement.names if isinstance(statement, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name and statement.module.startswith("polyad"):
                return as_defined(sys.modules[statement.module], alias.name)
    return getattr(module, name)


@pytest.mark.parametrize("module", list(namespaces(pa)), ids=lambda module: module.__name__)
def test_a_public_function_is_the_object_that_its_file_defines(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            assert function is as_defined(module, name), name


def test_a_function_that_was_pickled_under_its_public_name_is_found():
    assert pickle.loads(b"cpolyad.numpy\nreshape\n.") is pnp.reshape


def test_putting_up_the_boundaries_loads_nothing():
    code = "import sys, polyad; assert not {'ml_dtypes', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_setting_is_checked_and_causes_no_new_trace():
    with pytest.raises(ValueError, match='"auto" or "off"'):
        pa.config.update("traceback_filtering", False)
    double = pa.jit(lambda x: 2 * x)
    double(X)
    pa.config.update("traceback_filtering", "off")
    double(X)
    assert double.stats().traces == 1
