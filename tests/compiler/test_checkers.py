"""Each rule of the checkers can fail. The rest of the tests show that right programs pass."""

from dataclasses import replace

import numpy as np
import pytest

import polyad as pa
from polyad.compiler import pipeline
from polyad.core.program import check_program
from polyad.ir.check_loops import check_procedure
from polyad.ir.check_tensors import check_block
from polyad.ir.expressions import TRUE, Apply, Read, apply, constant, index_variable
from polyad.ir.loops import (
    Allocate,
    Buffer,
    For,
    Free,
    Kernel,
    Move,
    Parallel,
    Procedure,
    Repeat,
    Store,
    Switch,
    Vector,
)
from polyad.ir.tensors import BindSize, Block, Branch, Loop, Tensor, Update
from polyad.shapes.polynomial import Symbol

F64, F32, I64 = map(np.dtype, ["float64", "float32", "int64"])
N, FIRST, STOP, OTHER = map(Symbol, ["n", "first", "stop", "other"])
I, K, T = index_variable("i0", N), index_variable("k0", N), index_variable("t0", N)
ONE = constant(1, F64)

X, COUNT, STRAY = Tensor((N,), F64), Tensor((), I64), Tensor((N,), F64)


def block(*nodes):
    return Block([X, COUNT], list(nodes), [])


def updated(*fields):
    return X.redefined(X[I,], [Update(*fields)])


def loop(result):
    return Loop([X], [Tensor((N,), F64)], T, Block([Tensor((N,), F64)], [result], [result]))


INNER = Tensor((N,), F64, ONE)
BLOCKS = {
    "read where it is not defined": [
        block(Tensor((N,), F64, STRAY[I,])),
        block(loop(INNER), Tensor((N,), F64, INNER[I,])),
        Block([X], [], [STRAY]),
    ],
    "defined twice": [block(INNER, INNER)],
    "not bound": [block(Tensor((N,), F64, X[K,])), block(Tensor((OTHER,), F64, ONE)), block(updated((), (K,), ONE))],
    "bound twice": [block(BindSize([COUNT], [], N))],
    "wrong rank": [block(Tensor((N,), F64, Read(X, (I, I), TRUE))), block(updated((), (0, 0), ONE))],
    "written to an array of": [block(Tensor((N,), F32, X[I,]))],
    "mixes the dtypes": [block(Tensor((N,), F64, apply("add", X[I,], constant(2, F32))))],
    "wrong dtype": [block(Tensor((N,), F32, Apply("neg", F32, (X[I,],))))],
    "no operation": [block(Tensor((N,), F64, apply("frobnicate", X[I,])))],
    "takes 1 operands": [block(Tensor((N,), F64, apply("sin", X[I,], ONE)))],
    "no bool": [block(updated((K,), (K,), ONE, None, ONE))],
    "no combiner": [block(updated((K,), (K,), ONE, "sub"))],
    "carried results of a loop": [block(loop(Tensor((), F64, ONE)))],
    "results of a branch": [block(Branch([COUNT], [Tensor((), F64)], [Block([], [], [X])]))],
}

A, INDEX, B, C, TOTAL = Buffer((N,), F64), Buffer((), I64), Buffer((N,), F64), Buffer((N,), F64), Buffer((), F64)


def procedure(*body):
    return Procedure((A, INDEX), body, ())


def each(*body, **options):
    return Kernel((For(K, body, **options),))


def in_chunks(*body, bounds=(FIRST, STOP)):
    return Parallel(K, (each(*body, bounds=bounds),), 4, 1, FIRST, STOP)


FILLED = Allocate(B), each(Store(B, (K,), A[K,]))
CLEARED = Allocate(TOTAL), Store(TOTAL, (), ONE)
READ = Allocate(C), each(Store(C, (K,), B[K,]))
PROCEDURES = {
    "before it is allocated or after it is freed": [
        procedure(FILLED[1]),
        procedure(*FILLED, Free(B), *READ),
        procedure(Repeat(T, FILLED), *READ),
    ],
    "read before it is written": [
        procedure(Allocate(B), *READ),
        procedure(Allocate(TOTAL), Store(TOTAL, (), ONE, "add")),
        procedure(Allocate(B), Switch(INDEX, (FILLED[1:], ())), *READ),
        procedure(*FILLED, Allocate(C), Move(C, B, swap=False), READ[1]),
    ],
    "allocated twice": [procedure(Allocate(B), Allocate(B))],
    "freed twice, or by another body": [
        procedure(*FILLED, Free(B), Free(B)),
        procedure(*FILLED, Repeat(T, (Free(B),))),
    ],
    "argument is written to": [procedure(each(Store(A, (K,), ONE)))],
    "result is not its own": [Procedure((A,), (), (A,))],
    "not bound": [procedure(Allocate(B), Store(B, (K,), ONE)), procedure(Allocate(Buffer((OTHER,), F64)))],
    "bound twice": [procedure(each(For(K, ())))],
    "wrong rank": [procedure(Allocate(B), Store(B, (), ONE))],
    "written to an array of": [procedure(Allocate(TOTAL), Store(TOTAL, (), constant(1, F32)))],
    "outside a kernel": [procedure(For(K, ()))],
    "inside a kernel": [procedure(each(Repeat(T, ())))],
    "chunks race for a buffer": [
        procedure(*CLEARED, in_chunks(Store(TOTAL, (), A[K,], "add"))),
        procedure(*FILLED, in_chunks(Store(B, (K,), B[N - 1 - K,]))),
        procedure(
            *FILLED,
            Allocate(C),
            Parallel(T, (Repeat(T, (Move(C, B, False),), bounds=(FIRST, STOP)),), 4, 1, FIRST, STOP),
        ),
    ],
    "chunks race for the same trips": [procedure(Allocate(B), in_chunks(Store(B, (K,), ONE), bounds=None))],
    "lanes race for a buffer": [
        procedure(*FILLED, each(Store(B, (K,), B[N - 1 - K,]), lanes=4)),
        procedure(*CLEARED, Kernel((Vector(K, (Store(TOTAL, (), A[K,]),), 0, 4),))),
    ],
    "lanes race for scratch": [procedure(each(*CLEARED, lanes=4))],
}


def rows(table):
    return [pytest.param(ir, text, id=f"{text}-{k}") for text, cases in table.items() for k, ir in enumerate(cases)]


@pytest.mark.parametrize(("ir", "message"), rows(BLOCKS))
def test_ill_formed_tensors(ir, message):
    with pytest.raises(AssertionError, match=message):
        check_block(ir)


@pytest.mark.parametrize(("ir", "message"), rows(PROCEDURES))
def test_ill_formed_loops(ir, message):
    with pytest.raises(AssertionError, match=message):
        check_procedure(ir)


def test_the_parts_of_those_are_well_formed():
    check_block(block(loop(INNER), updated((K,), (K,), ONE, "add")))
    check_procedure(procedure(*FILLED, *READ, in_chunks(Store(B, (K,), B[K,])), Free(B)))


def test_an_ill_formed_program():
    program = pa.jit(lambda x: pa.numpy.sin(x) + 1).lower(1.0)._variant.program
    with pytest.raises(AssertionError, match="undefined operand"):
        check_program(replace(program, equations=program.equations[1:]))


def test_the_tests_run_the_checkers_and_they_name_the_pass(monkeypatch):
    forget = lambda ir: ir.rewritten(lambda statement: [] if isinstance(statement, Allocate) else None)
    monkeypatch.setattr(pipeline, "LOOP_PASSES", [*pipeline.LOOP_PASSES, pipeline.Pass("forget", forget)])
    with pytest.raises(AssertionError, match="ill formed after the pass forget"):
        pa.jit(lambda x: x + 1)(np.ones(3))
