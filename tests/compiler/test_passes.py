"""Each pass alone: what it does to a program that needs it, and that it leaves what it was given as it was."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, te
from polyad.compiler import pipeline
from polyad.compiler.target import Target
from polyad.core.primitive import Primitive
from polyad.ir.printing import show_block, show_procedure
from polyad.ir.tensors import Block

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", "+avx2")
PASSES = [*pipeline.TENSOR_PASSES, *pipeline.LOOP_PASSES]
VECTOR, MATRIX = np.ones(100), np.ones((100, 100))


def lowered(function, *arguments, shapes="static"):
    return lambda: pa.jit(function, shapes=shapes).lower(*arguments)


def correlation_gradient(stride):
    def total(x, w):
        count = (x.shape[0] - w.shape[0]) // stride + 1
        return pnp.sin(te.compute((count,), lambda i: te.sum(w.shape, lambda k: x[stride * i + k] * w[k]))).sum()

    return pa.grad(total)


def many_steps(x):
    for _ in range(20):
        x = x - x.mean()
    return x


least_squares = lowered(pa.grad(lambda w, x: pnp.sum((x @ w) ** 2)), np.ones(2), np.ones((9, 2)), shapes=("2,", "n, 2"))
# For each pass, a program, and a pattern that is in its text only after that pass.
CASES = {
    "inline": (lowered(lambda x: pnp.sin(x[::-1]), VECTOR), r"sin\(a0\[99 - i0\]\)"),
    "seeds": (lowered(te.jacobian(pnp.sin), VECTOR), r"\[r0, r0\] \+= watch\(cos"),
    "gathers": (lowered(correlation_gradient(1), VECTOR, np.ones(3)), r"\[i0 - r0\]"),
    "sized_gathers": (lowered(correlation_gradient(1), VECTOR, np.ones(3), shapes=("n", "m")), r"min\("),
    "windows": (lowered(correlation_gradient(2), VECTOR, np.ones(5)), r"float64\[2, 50\]"),
    "broadcasts": (lowered(pa.grad(lambda a, b: (a @ b).sum()), MATRIX, MATRIX), r"\[i0\] \+= "),
    "products": (lowered(pnp.matmul, MATRIX, MATRIX), r"matmul\(a0, a1\)"),
    "long_sums": (lowered(pnp.matmul, np.ones((2, 9), "f"), np.ones((9, 2), "f"), shapes=("2, n", "n, 2")), "float64"),
    "axes": (lowered(pnp.sin, np.ones((2,) * 8)), r"float64\[256\]"),
    "watches": (lowered(pa.grad(lambda a, b: (a @ b * b).sum()), MATRIX, MATRIX), "find_nan"),
    "buffers": (least_squares, "allocate"),
    "fuse": (least_squares, r"for k0 < n:\n(      .*\n){6}"),
    "strips": (lowered(lambda x, w: pnp.tanh(pnp.sin(x) @ w), np.ones((4096, 100)), MATRIX), "repeat strip < 32"),
    "contract": (least_squares, r"      allocate b\d: float64\[\]"),
    "in_place": (
        lowered(lambda x: lax.fori_loop(0, 9, lambda _, y: y * y, x), VECTOR),
        r"(b\d)\[k0\] = \(\1\[k0\] \* ",
    ),
    "free": (least_squares, "free"),
    "cold": (least_squares, "cold for k0 < 2"),
    "vectorize": (least_squares, r"for k0 < n, \d+ lanes"),
    "parallelize": (least_squares, "parallel .* chunks"),
    "fuel": (lowered(lambda x: lax.while_loop(lambda y: y < 9, lambda y: y + 1, x), 1.0), r"fuel \d+"),
    "partials": (least_squares, r"float64\[2\] x 4 lanes"),
    "outline": (lowered(lambda xs: [pnp.sqrt(x) for x in xs], [np.ones(500)] * 30), "subroutine"),
    "subroutines": (lowered(many_steps, VECTOR), "subroutine"),
    "unroll": (least_squares, "let k1 = 1"),
    "tile": (lowered(lambda x: x.T + 1, np.ones((400, 400))), "for k1t < 13"),
    "peel": (least_squares, "masked from stop"),
}


def shown(ir):
    return show_block(ir) if isinstance(ir, Block) else show_procedure(ir)


@pytest.mark.parametrize("position", range(len(PASSES)), ids=[name for name, *_ in PASSES])
def test_a_pass_alone(position):
    trace, pattern = CASES[PASSES[position].name]
    given = pipeline.lower(trace()._variant.program)
    given = pipeline.run(PASSES[:position], given, AVX2) if position else given
    before = shown(given)
    after = shown(pipeline.run([PASSES[position]], given, AVX2))
    assert re.search(pattern, after) and not re.search(pattern, before), after
    assert shown(given) == before


def test_equal_kernels_are_generated_once(monkeypatch):
    monkeypatch.setattr(pipeline, "PROGRAM_PASSES", [pipeline.Pass("nothing", lambda program: program)])

    def update(xs, rates):
        return [(x - rate * pnp.tanh(x), (x * x).sum()) for x, rate in zip(xs, rates, strict=True)]

    def kernels(count):
        xs, rates = [np.linspace(0, k, 300) for k in range(count)], list(np.arange(1.0, count + 1))
        for (found, total), x, rate in zip(pa.jit(update)(xs, rates), xs, rates, strict=True):
            np.testing.assert_allclose([*found, total], [*(x - rate * np.tanh(x)), x @ x], atol=1e-12)
        return pa.jit(update).lower(xs, rates).as_text("llvm").count("@maths.tanh")

    assert 1 < kernels(30) == kernels(40) < 10


def test_as_text_stops_after_a_pass_and_refuses_other_names():
    program = least_squares()
    assert "free" not in program.as_text("loops", after="contract")
    assert program.as_text("loops", after="subroutines") == program.as_text("loops")
    for form, after in ("loops", "inline"), ("tensor", "fuse"), ("llvm", "fuse"):
        with pytest.raises(ValueError, match="after"):
            program.as_text(form, after=after)


def test_the_target_chooses_the_width():
    block = pipeline.lower(lowered(lambda x: x + 1, VECTOR, shapes=("n",))()._variant.program)
    texts = [shown(pipeline.to_loops(block, Target("", "", features))) for features in ("+neon", "+avx2")]
    assert [set(re.findall(r"lanes\((\d+)\)", text)) for text in texts] == [{"4"}, {"8"}]


def test_the_manual_names_every_pass():
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    assert [name for name, *_ in PASSES if f"`{name}`" not in page] == []


def test_a_primitive_names_the_parameters_that_it_annotates_as_sizes():
    waiting = [Primitive]
    for cls in waiting:
        waiting += cls.__subclasses__()
        annotated = [field.name for field in dataclasses.fields(cls) if re.search(r"\b(Dim|Shape)\b", str(field.type))]
        assert list(cls.size_parameters) == annotated, cls
