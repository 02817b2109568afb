"""Every equation knows the user's line that it is for, and in which phase."""

import inspect

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax
from polyad.control.higher_order import all_equations
from polyad.core.fingerprint import fingerprint
from polyad.primitives.markers import Marker

X = np.array([1.0, 2.0])


def line_with(text, function):
    lines, first = inspect.getsourcelines(function)
    (offset,) = (k for k, line in enumerate(lines) if text in line)
    return first + offset


def program_of(function, *args):
    return pa.jit(function).lower(*args)._variant.program


def lines_of(name, function, *args):
    return {e.line for e in all_equations(program_of(function, *args)) if e.primitive.name == name}


def wave(x):
    y = pnp.sin(x)
    return np.sum(y * x)


SIN = line_with("sin", wave)
AROUND = {
    "plain": wave,
    "jit": pa.jit(wave),
    "checkpoint": pa.checkpoint(wave),
    "vmap": lambda x: pa.vmap(wave)(x).sum(),
    "scan": lambda x: lax.scan(lambda total, v: (total + wave(v), None), 0.0, x)[0],
    "while": lambda x: lax.while_loop(lambda v: v < 9, lambda v: v + wave(v), x[0]),
    "cond": lambda x: lax.cond(x[0] > 0, wave, pnp.sum, x),
}


@pytest.mark.parametrize("name", AROUND)
def test_a_derivative_keeps_the_line_and_tells_the_phases_apart(name):
    both = pa.value_and_grad(AROUND[name])
    assert {line[:4] for line in lines_of("sin", both, X)} == {(__file__, SIN, "forward", "")}
    assert {line[:4] for line in lines_of("cos", both, X)} == {(__file__, SIN, "tangent", "sin")}
    products = {line[:4] for line in lines_of("mul", both, X) if line.phase != "forward"}
    assert products == {(__file__, SIN, "backward", "sin"), (__file__, SIN + 1, "backward", "mul")}


def test_a_second_derivative_belongs_to_the_first_operation():
    assert {line[1:4] for line in lines_of("cos", pa.hessian(wave), X)} == {(SIN, "tangent", "sin")}
    assert {line[1:4] for line in lines_of("sin", pa.hessian(wave), X)} == {(SIN, "tangent", "sin")}


def test_a_custom_rule_has_its_own_lines_and_knows_its_caller():
    @pa.custom_vjp
    def f(x):
        return pnp.sin(x)

    def backward(x, cotangent):
        return (cotangent * pnp.cos(x),)

    f.defvjp(lambda x: (f(x), x), backward)

    def loss(x):
        return f(x).sum()

    for function in loss, pa.jit(loss):
        (slope,), (value,) = (lines_of(name, pa.value_and_grad(function), X) for name in ("cos", "sin"))
        assert slope[1:4] == (line_with("cos", backward), "backward", "f")
        assert slope.forward.number == line_with("f(x)", loss)
        assert value[1:3] == (line_with("sin", f), "forward")


def test_our_own_rules_and_compiled_functions_take_the_line_of_each_caller():
    def first(x):
        return pnp.linalg.norm(x * pa.random.normal(pa.random.key(0), (2,)))

    def second(x):
        return pnp.linalg.norm(x * pa.random.normal(pa.random.key(0), (2,)))

    for function in first, second:
        program = program_of(pa.grad(pa.jit(function)), X)
        assert {e.line.number for e in all_equations(program) if not isinstance(e.primitive, Marker)} == {
            line_with("norm", function)
        }


def test_lines_do_not_keep_programs_from_sharing_code():
    other = lambda x: np.sum(pnp.sin(x) * x)
    assert fingerprint(program_of(pa.grad(wave), X)) == fingerprint(program_of(pa.grad(other), X))
