"""A sample of the cases under each law. With --full, every case in every dtype that the law applies to.

Each law holds with 64-bit types on and off.
"""

import importlib
import itertools
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
from sampling import canonical, kind, with_bits

import polyad
from laws import CASES, devices, laws
from laws.case import DTYPES, Subject
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.primitives.elementwise import SCALAR_FUNCTIONS, Scalar

DOUBLE = [dtype for dtype in DTYPES if dtype in ("float64", "complex128")]
NARROW = [dtype for dtype in DTYPES if kind(dtype) in "fc" and dtype not in DOUBLE]


class Law(NamedTuple):
    check: Callable
    dtypes: list
    usually: Callable  # Given a case's dtypes and its number, those that run without --full.
    derivative: bool = False
    usually_narrow: Callable = lambda dtypes, number: []  # The same with 32-bit types.


def every(dtypes, number):
    return dtypes


def in_turn(dtypes, number):
    """The first, and a few of the others, which differ from case to case."""
    return dtypes[:1] + dtypes[1 + number % 7 :: 7]


def first(dtypes, number):
    return dtypes[:1]


def a_third(which):
    """The costly laws share out the cases."""
    return lambda dtypes, number: dtypes[:1] if number % 3 == which else []


def one_of_each_kind(dtypes, number):
    return list({kind(dtype): dtype for dtype in reversed(dtypes)}.values())


def a_few(which):
    return lambda dtypes, number: dtypes[:1] if number % 24 == which else []


def none(dtypes, number):
    return []


LAWS = [
    Law(laws.eager_matches_numpy, DTYPES, every, usually_narrow=one_of_each_kind),
    Law(laws.jit_matches_eager, DTYPES, in_turn, usually_narrow=a_few(0)),
    Law(laws.static_sizes_match_numpy, DTYPES, none),
    Law(laws.automatic_sizes_compile_twice, DTYPES, none),
    Law(laws.vmap_matches_loop, DTYPES, a_third(0), usually_narrow=a_few(7)),
    Law(laws.mask_equals_slicing, DTYPES, a_third(1), usually_narrow=a_few(14)),
    Law(laws.debug_nans_changes_nothing, DTYPES, none),
    Law(laws.jvp_matches_differences, DOUBLE, first, derivative=True),
    Law(laws.vjp_is_adjoint_of_jvp, DOUBLE, first, derivative=True),
    Law(laws.second_order_matches_differences, DOUBLE, a_third(2), derivative=True),
    Law(laws.narrow_derivatives_match_double, NARROW, none, derivative=True, usually_narrow=a_few(21)),
    Law(devices.xla_matches_cpu, DTYPES, first),
]


def runs(number, case, law, full, bits):
    with with_bits(bits):
        dtypes = [dtype for dtype in dict.fromkeys(map(canonical, case.dtypes)) if dtype in law.dtypes]
        chosen = dtypes if full else (law.usually if bits == 64 else law.usually_narrow)(dtypes, number)
        if chosen and law.derivative and not laws.differentiable(Subject(case, dtypes[0])):
            return []
    name = f"{case.name}-{law.check.__name__}"
    return [pytest.param(case, law.check, dtype, bits, id=f"{name}-{dtype}-x{bits}") for dtype in chosen]


def pytest_generate_tests(metafunc):
    if metafunc.function is test_law:
        full = metafunc.config.getoption("full")
        rows = itertools.product(enumerate(CASES), LAWS, (64, 32))
        chosen = [run for (number, case), law, bits in rows for run in runs(number, case, law, full, bits)]
        metafunc.parametrize(("case", "law", "dtype", "width"), chosen)


def test_law(case, law, dtype, width, pytestconfig, monkeypatch):
    monkeypatch.setattr(laws.Compiling, "backend", pytestconfig.getoption("backend"))
    with with_bits(width), devices.poisoned_padding(), devices.refusal_allowed(case):
        law(Subject(case, dtype))


# Primitives with no value that a law could check, and the tests that cover each.
IMPURE = {"FreshKey": "test_random_bits.py", "Closed": "test_te.py", "Placed": "test_xla.py"}
IMPURE |= {"ReversibleJvp": "test_inverses.py"}
IMPURE |= dict.fromkeys(["ReduceReplicas", "AllGather", "AllToAll", "Permute"], "test_pmap.py")
IMPURE |= dict.fromkeys(["ReplicasBefore", "SumOverRanks", "AsOwn", "Exchange"], "test_ranks.py")
# Classes that only hold what their subclasses share.
ABSTRACT = {"Primitive", "Linear", "Elementwise", "Composite", "HigherOrder", "Derived", "Lapack", "Solver"}
ABSTRACT |= {"LoopPrimitive", "Watched", "Collective", "Message", "OnFactored"}


def equations(program):
    for equation in program.equations:
        yield equation
        for value in equation.primitive.parameters.values():
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Program):
                    yield from equations(part)


@pytest.fixture(scope="module")
def reached():
    """The equations that the laws trace, for a dtype of each kind. Some occur only in derivatives."""
    found = []
    for case in CASES:
        for dtype in one_of_each_kind(case.dtypes, 0):
            subject = Subject(case, dtype)
            function, operands = subject.function, subject.operands
            if laws.differentiable(subject):
                derivatives = laws.Derivatives(subject)
                function, operands = derivatives.first, derivatives.operands
            ((_, arrays),) = laws.samples(operands, laws.LONG[:1])
            found += equations(laws.program_of(laws.declared(function, operands), arrays))
    return found


def descendants(cls):
    return {cls}.union(*map(descendants, cls.__subclasses__()))


def test_every_primitive_has_a_case(reached):
    for module in pkgutil.walk_packages(polyad.__path__, "polyad."):
        importlib.import_module(module.name)
    ours = {cls.__name__ for cls in descendants(Primitive) if cls.__module__.startswith("polyad.")}
    assert ours - {type(equation.primitive).__name__ for equation in reached} == ABSTRACT | IMPURE.keys()
    assert all(any(Path(__file__).parents[1].rglob(name)) for name in IMPURE.values())


def test_every_scalar_function_has_a_case_for_each_kind_of_number(reached):
    scalars = [equation for equation in reached if isinstance(equation.primitive, Scalar)]
    found = {(equation.primitive.name, equation.operands[0].type.kind) for equation in scalars}
    assert {(name, letter) for name, row in SCALAR_FUNCTIONS.items() for letter in row.kinds} == found


def test_names_are_distinct():
    assert len({case.name for case in CASES}) == len(CASES)
