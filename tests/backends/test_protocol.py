"""A back end needs nothing but the protocol, and each of ours covers the table of operations."""

import interpreter
import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.backends import registry
from polyad.backends.cpu import maths
from polyad.backends.cpu.emit import complex_numbers, scalars
from polyad.backends.xla import scalars as on_xla
from polyad.backends.xla.maths import OF_COMPLEX_NUMBERS, OF_REALS
from polyad.ir.operations import COMPARISONS, OPERATIONS


@pytest.fixture
def runs(monkeypatch):
    """Registers the back end, and lists the devices that it runs on."""
    found, run = [], interpreter.Interpreted.run
    monkeypatch.setitem(registry.MODULES, "interpreter", "interpreter")
    monkeypatch.setattr(interpreter.Interpreted, "run", lambda *given: found.append(given[1]) or run(*given))
    return found


def test_one_compile_serves_every_size(runs):
    f = pa.jit(lambda x: lax.fori_loop(0, 3, lambda _, y: y + x.sum(), x), shapes=("n",), backend="interpreter")
    for n in 2, 5:
        np.testing.assert_array_equal(f(np.ones(n)), np.full(n, 1 + 3 * n))
    assert f.stats() == (1, 1) and runs == pa.devices("interpreter") * 2


def test_a_derivative_from_outside_runs_there_too(runs):
    guarded = pa.jit(lambda x: pnp.where(x > 0, pnp.sqrt(x), 0).sum(), backend="interpreter")
    np.testing.assert_array_equal(pa.grad(guarded)(np.array([0.0, 4.0])), [0, 0.25])
    assert runs


def test_its_forms_can_be_printed(runs):
    assert pa.jit(lambda x: pnp.sin(x) + x).lower(1.0).as_text("equations") == "sin add"


def test_the_cpu_has_just_the_operations_of_the_table():
    special = {"convert", "bitcast", "watch"}
    assert OPERATIONS.keys() == scalars.OPERATIONS.keys() | complex_numbers._ARITHMETIC.keys() | maths.NAMES | special


def test_xla_has_no_operation_beyond_the_table():
    found = on_xla._STABLEHLO.keys() | {*OF_REALS, *OF_COMPLEX_NUMBERS, *COMPARISONS, "convert"}
    assert OPERATIONS.keys() ^ found == {"bessel_i0e", "bessel_i1e", "betainc", "igamma", "igammac", "watch"}
