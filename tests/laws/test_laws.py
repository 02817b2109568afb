"""A sample of the pairs of a case and a law, which has every case and every law.

With --full, every case is under every law, in every dtype that the law applies to, with 64-bit types on and off.
"""

import collections
import functools
import importlib
import inspect
import itertools
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import c_programs
import numpy as np
import pytest
from covering import covering_sample
from sampling import canonical, kind, with_bits

import polyad
from laws import CASES, devices, exports, laws
from laws.case import DTYPES, Case, Subject
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.primitives.elementwise import SCALAR_FUNCTIONS, Scalar

DOUBLE = [dtype for dtype in DTYPES if dtype in ("float64", "complex128")]
NARROW = [dtype for dtype in DTYPES if kind(dtype) in "fc" and dtype not in DOUBLE]


class Law(NamedTuple):
    """Without --full, laws with the same `one_in` share out the cases, in the main dtype with 64-bit types.

    Each case then meets at least one of them that `covers` it, as the slowest and the interpreted do not. Of a law's
    runs in other dtypes and widths, one in `variants` is kept.
    """

    check: Callable
    dtypes: list
    one_in: int
    variants: int = 400
    derivative: bool = False
    covers: bool = True


LAWS = [
    Law(laws.eager_matches_numpy, DTYPES, 1, variants=4),
    Law(laws.jit_matches_eager, DTYPES, 9, variants=40),
    Law(laws.static_sizes_match_numpy, DTYPES, 9),
    Law(laws.automatic_sizes_compile_twice, DTYPES, 9),
    Law(laws.vmap_matches_loop, DTYPES, 9),
    Law(laws.mask_equals_slicing, DTYPES, 9),
    Law(laws.debug_nans_changes_nothing, DTYPES, 8, covers=False),
    Law(laws.jvp_matches_differences, DOUBLE, 1, derivative=True),
    Law(laws.vjp_is_adjoint_of_jvp, DOUBLE, 1, derivative=True),
    Law(laws.second_order_matches_differences, DOUBLE, 16, derivative=True, covers=False),
    Law(laws.narrow_derivatives_match_double, NARROW, 9, derivative=True),
    Law(exports.export_matches_jit, DTYPES, 16, covers=False),
    Law(devices.xla_matches_cpu, DTYPES, 9),
]


class Run(NamedTuple):
    case: Case
    law: Law
    dtype: np.dtype
    width: int


@functools.cache
def is_differentiable(case, dtype, width):
    with with_bits(width):
        return laws.differentiable(Subject(case, dtype))


def runs_of(case, law):
    """By name. The first is the pair's main run."""
    runs = {}
    for width in (64, 32):
        with with_bits(width):
            dtypes = [dtype for dtype in dict.fromkeys(map(canonical, case.dtypes)) if dtype in law.dtypes]
        if dtypes and (not law.derivative or is_differentiable(case, dtypes[0], width)):
            runs |= {f"{case.name}-{law.check.__name__}-{t}-x{width}": Run(case, law, t, width) for t in dtypes}
    return runs


@functools.cache
def selection(full, every_case):
    """The runs by name, with those of one case together so that they share compiled code."""
    runs, mains, variants = {}, collections.defaultdict(dict), collections.defaultdict(dict)
    for case, law in itertools.product(CASES, LAWS):
        for position, (name, run) in enumerate(runs_of(case, law).items()):
            runs[name] = run
            if position == 0:
                mains[law.one_in][name] = (case.name if law.covers else None, law.check)
            else:
                variants[law.variants][name] = (law.check, run.dtype, run.width)
    if full:
        return runs
    if every_case:
        return {name: run for name, run in runs.items() if name in mains[run.law.one_in]}
    chosen = set().union(*(covering_sample(rows, n) for n, rows in [*mains.items(), *variants.items()]))
    return {name: run for name, run in runs.items() if name in chosen}


def pytest_generate_tests(metafunc):
    if metafunc.function is test_law:
        runs = selection(metafunc.config.getoption("full"), metafunc.config.getoption("every_case"))
        metafunc.parametrize(Run._fields, runs.values(), ids=list(runs))


def test_law(case, law, dtype, width, pytestconfig, monkeypatch):
    monkeypatch.setattr(laws.Compiling, "backend", pytestconfig.getoption("backend"))
    monkeypatch.setattr(c_programs, "RUNNER", pytestconfig.getoption("c_runner").split())
    monkeypatch.setattr(c_programs, "TRIPLE", pytestconfig.getoption("c_triple"))
    with with_bits(width), devices.poisoned_padding():
        law.check(Subject(case, dtype))


def test_every_law_case_dtype_and_width_runs_by_default():
    cases, chosen, dtypes, widths = zip(*selection(False, False).values(), strict=True)
    assert {law.check for law in chosen} == {law.check for law in LAWS}
    assert {case.name for case in cases} == {case.name for case in CASES}
    assert set(dtypes) == set(DTYPES) and set(widths) == {32, 64}


def test_every_case_is_compiled_by_default():
    interpreted = laws.eager_matches_numpy, laws.debug_nans_changes_nothing
    compiled = [run for run in selection(False, False).values() if run.law.check not in interpreted]
    assert {run.case.name for run in compiled} == {case.name for case in CASES}


def test_every_law_is_listed():
    """A law is a function of a subject alone."""
    functions = [f for module in (laws, devices, exports) for f in vars(module).values() if inspect.isfunction(f)]
    written = {f for f in functions if list(inspect.signature(f).parameters) == ["subject"]}
    assert written - {laws.differentiable} == {law.check for law in LAWS}


# Primitives with no value that a law could check, and the tests that cover each.
IMPURE = {"FreshKey": "test_random_bits.py", "Closed": "test_te.py", "Placed": "test_xla.py"}
IMPURE |= dict.fromkeys(["Assert", "Trusted"], "test_checkify.py")
IMPURE |= {"_Noted": "test_compiled_first.py", "_Tables": "test_sparse_solves.py"}
IMPURE |= dict.fromkeys(["ReduceReplicas", "AllGather", "AllToAll", "Permute"], "test_pmap.py")
IMPURE |= dict.fromkeys(["ReplicasBefore", "SumOverRanks", "AsOwn", "Exchange"], "test_ranks.py")
IMPURE |= {"Shared": "test_repeats.py", "Function": "test_repeats.py", "_Linear": "test_tape.py"}
# Classes that only hold what their subclasses share.
ABSTRACT = {
    "Primitive",
    "Linear",
    "Elementwise",
    "Composite",
    "HigherOrder",
    "Derived",
    "Lapack",
    "Solver",
    "Unchanged",
}
ABSTRACT |= {"LoopPrimitive", "Watched", "Collective", "Message", "OnFactored", "Strided", "WithRules"}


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
        for dtype in {kind(dtype): dtype for dtype in reversed(case.dtypes)}.values():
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
