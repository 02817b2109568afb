"""Whatever users call things, names stay names: they change no result, and no generated code.

Polyad generates no Python, which the last test holds it to.
"""

import ast
import itertools
import re
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, te

# The forms that a machine reads. No name of the user's appears in them.
FORMS = ["llvm", "stablehlo"]
TEXTS = [
    "a\"b'c",
    "a\nb\r\t\x1b",
    "a\\",
    "{0}{x!r}}{",
    "%s %v1 %(a)d",
    "\u03bb\u00e9\u540d\u00b2\U0001f600\u2028",
    '") ; ret void } @main',
    r"$$\end{aligned} & # ^_~",
    "",
    "'",
]
# A dimension's name is an identifier. These also mean something in one form or another.
DIMENSIONS = ["\u03bb\u00e9", "ret", "i0", "t0", "v1", "k0", "i", "a_b_", "lambda", "arrived", "rows"]
X = np.array([0.5, 1.0, 2.0])


class Record:
    pass


def body(x):
    return pnp.sin(x[pnp.argmax(x)]) * lax.scan(lambda total, item: (total + item, total), 0.0, x)[1]


def as_key(name):
    return lambda p: {name: body(p[name])}, [{name: X}], {}


def as_field(name):
    record = Record()
    setattr(record, name, X)
    return lambda p: body(getattr(p, name)), [record], {}


def as_keyword(name):
    return lambda **named: body(named[name]), [], {name: X}


def as_function(name):
    code = body.__code__.replace(co_name=name, co_qualname=name, co_filename=name)
    return pa.checkpoint(pa.jit(types.FunctionType(code, globals()))), [X], {}


def as_primitive(name):
    primitive = pa.extend.Primitive(name or "nameless")
    primitive.def_impl(lambda x, **_: x)
    primitive.def_abstract_eval(lambda x, **_: x)
    return lambda x: body(primitive.bind(x, **{name: name})), [X], {}


def as_axis(name):
    return lambda x: pa.vmap(lambda row: lax.psum(body(row), name), axis_name=name)(x[None])[0], [X], {}


PLACES = {f.__name__: f for f in (as_key, as_field, as_keyword, as_function, as_primitive, as_axis)}


def generated(place, name, form):
    f, args, kwargs = PLACES[place](name)
    return pa.jit(f).lower(*args, **kwargs).as_text(form)


@pytest.mark.parametrize("place", PLACES)
def test_a_name_changes_no_result(place):
    for name in TEXTS:
        f, args, kwargs = PLACES[place](name)
        (result,) = pa.tree.leaves(pa.jit(f)(*args, **kwargs))
        assert_allclose(result, np.sin(2) * np.array([0, 0.5, 1.5]))


# StableHLO cannot call Python, as this primitive does.
@pytest.mark.parametrize(
    ("place", "form"), [pair for pair in itertools.product(PLACES, FORMS) if pair != ("as_primitive", "stablehlo")]
)
def test_a_name_changes_no_generated_code(place, form):
    expected = generated(place, "plain", form)
    assert "plain" not in expected
    for name in TEXTS:
        assert generated(place, name, form) == expected, name


@pytest.mark.parametrize("form", FORMS)
def test_a_dimension_named_like_something_of_ours(form):
    def compiled(name):
        return pa.jit(lambda x: body(x) + x.shape[0], shapes=(name,))

    for name in DIMENSIONS:
        assert_allclose(compiled(name)(X), body(X) + 3)
    text = compiled("plain\u03bb").lower(X).as_text(form)
    assert "plain" not in text and text.isascii()


def test_a_dimension_in_a_formula():
    total = pa.mask(pnp.sum, ["a_b_"], "")
    latex = te.formula(lambda x, k: total([x], {"a_b_": k}), X, np.int64(2)).latex()
    assert r"\mathit{a\_b\_}" in latex and "a_" not in latex


def test_any_other_name_for_a_dimension_is_refused():
    for name in filter(None, TEXTS):
        with pytest.raises(pa.ShapeError):
            pa.jit(body, shapes=(name,))


def test_errors_show_a_name_as_it_is():
    for name in TEXTS:
        code = (lambda x, i: x[i]).__code__.replace(co_filename=name)
        with pytest.raises(IndexError, match=f"index 7 .*{re.escape(name)}:"):
            pa.jit(types.FunctionType(code, {}))(X, 7)
        with pytest.raises(TypeError, match=re.escape(f"p[{name!r}]")):
            pa.jit(lambda p: 0)({name: "no array"})


def formula(place, name):
    f, args, kwargs = PLACES[place](name)
    return te.formula(f, *args, **kwargs)


# A name, in which every character that LaTeX would act on is escaped.
NAME = re.compile(r"\\mathit\{((?:[^\\{}$%&#^_~\n]|\\[ #$%&_{}]|\\(?:backslash|hat|sim)\{\}|\\text\{[^ -~]\})*)\}")
ESCAPE = re.compile(r"\\(backslash|hat|sim)\{\}|\\text\{(.)\}|\\(.)")


def unescaped(latex):
    return ESCAPE.sub(lambda m: {"backslash": "\\", "hat": "^", "sim": "~"}.get(m[1]) or m[2] or m[3], latex)


@pytest.mark.parametrize("place", PLACES)
def test_a_name_changes_nothing_else_in_a_formula(place):
    expected = formula(place, "plain")
    for name in TEXTS:
        found = formula(place, name)
        assert NAME.sub("name", found.latex()) == NAME.sub("name", expected.latex()), name
        assert len(str(found).splitlines()) == len(str(expected).splitlines()), name
        assert all(unescaped(shown) in str(found) for shown in NAME.findall(found.latex()))


def test_names_that_differ_look_different():
    shown = te.formula(lambda **x: x["a\n"] - x["a\t"], **{"a\n": 1.0, "a\t": 1.0})
    assert str(shown) == r"out = a\n - a\t"
    assert list(map(unescaped, NAME.findall(shown.latex()))) == ["out", r"a\n", r"a\t"]


def test_no_python_is_generated():
    makers = re.compile(r"\b(exec|eval|compile|make_dataclass|namedtuple)\(")
    for path in Path(pa.__file__).parent.rglob("*.py"):
        if makers.search(source := path.read_text()):
            calls = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
            names = {ast.unparse(call).removeprefix("dataclasses.").removeprefix("collections.") for call in calls}
            assert not [name for name in names if makers.match(f"{name}(")], path
