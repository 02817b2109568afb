"""A fixed sample of random programs under each check. `scripts/fuzz.py` draws more of them."""

import math
import os
import re
import signal
import subprocess
import sys

import pytest

import polyad as pa
from polyad.compiler.pipeline import lower, to_loops
from polyad.compiler.target import Target
from polyad.core.trace import context
from polyad.dispatch.surroundings import Surroundings
from polyad.ir.loops import Allocate, For, Kernel, Parallel, Perform, Repeat, Subroutine, Switch, Vector, walk
from random_programs.families import generate
from random_programs.oracles import CHECKS, declared, draw_arguments, load, program_for
from random_programs.sequences import check_sequence
from random_programs.shrink import attempt, shrink
from random_programs.tunings import tuned

SEEDS = {
    "static": range(30),
    "symbolic": range(100, 135),
    "automatic": range(200, 205),
    "retraced": range(250, 255),
    "unjitted": range(300, 312),
    "derivatives": range(400, 415),
    "against_jax": range(500, 515),
    "on_xla": range(600, 608),
}
SAMPLE = [(check, seed) for check in CHECKS for seed in SEEDS[check]]


@pytest.mark.sampled(8, seed="seed")
@pytest.mark.parametrize(("check", "seed"), SAMPLE)
def test_random_program(check, seed):
    program = program_for(check, seed)
    print(f"{program}\n\nTo shrink it: python scripts/fuzz.py --checks {check} --seed {seed} --count 1")
    CHECKS[check](program)


@pytest.mark.sampled(9, seed="seed")
@pytest.mark.parametrize("seed", range(36))
def test_random_sequence_of_calls(seed):
    check_sequence(seed)


@pytest.mark.long
def test_a_stale_trace_is_found_and_shrunk_to_its_step(monkeypatch):
    monkeypatch.setattr(Surroundings, "is_current", lambda self: True)
    with pytest.raises(AssertionError) as caught:
        check_sequence(0)
    (script,) = caught.value.__notes__
    assert script.count("total = total +") == 1 and re.search(r"\*\*options\)\ncall\(\)\n.*\ncall\(\)$", script)


FENCED = """
import sys, numpy as np, polyad as pa
from random_programs import fences, oracles
fences.install(at_end=True)
for seed in map(int, sys.argv[1:]):
    oracles.symbolic(oracles.program_for("symbolic", seed))
print("passed", flush=True)
np.lib.stride_tricks.as_strided(np.asarray(pa.jit(lambda x: -x)(np.ones(1000))), (1001,)).copy()
"""


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seeds", [("100_007", "101", "103")])
def test_guard_pages_let_programs_run_and_stop_a_read_past_the_end(seeds, pytestconfig):
    done = subprocess.run(
        [sys.executable, "-c", FENCED, *(seeds if pytestconfig.getoption("full") else seeds[:1])],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.returncode) == ("passed\n", -signal.SIGSEGV), done.stderr


def test_the_sample_has_every_construct():
    source = "".join(program_for(check, seed).source for check, seed in SAMPLE)
    expected = "cond switch scan fori_loop while_loop map vmap jit checkpoint grad value_and_grad jvp vjp"
    expected += " linearize dot_general dynamic_slice dynamic_update_slice set add cumsum sort pad reshape"
    assert set(expected.split()) <= set(re.findall(r"\.(\w+)\(", source))


def has_inner_loop(loop):
    return any(isinstance(inner, For) for inner in loop.body)


def is_product(statement):
    return isinstance(statement, Perform) and getattr(statement.step, "name", None) == "matmul"


SCHEDULES = {
    "a vectorised outer loop": lambda s: isinstance(s, Vector) and has_inner_loop(s),
    "a masked vector": lambda s: isinstance(s, Vector) and s.stop is not None,
    "an unrolled loop": lambda s: isinstance(s, For) and s.runs_once,
    "a row in scratch": lambda s: isinstance(s, For) and any(row.size != 1 for row in s.allocated),
    "partial sums": lambda s: isinstance(s, Kernel) and any(isinstance(inner, Allocate) for inner in s.body),
    "threads with their own totals": lambda s: isinstance(s, Parallel) and s.privates,
    "a parallel map": lambda s: isinstance(s, Parallel) and isinstance(s.body[0], Repeat),
    "a long block in parts": lambda s: isinstance(s, Subroutine),
    "a loop of unknown length": lambda s: isinstance(s, Repeat) and s.flag,
    "a branch": lambda s: isinstance(s, Switch),
    "our own matrix product": is_product,
}


def test_the_sample_reaches_every_kind_of_schedule():
    missing = dict(SCHEDULES)
    for seed in SEEDS["symbolic"]:
        program = program_for("symbolic", seed)
        lowered = pa.jit(load(program), shapes=declared(program)).lower(*draw_arguments(program, program.sizes[0]))
        with tuned(program):
            statements = list(walk(to_loops(lower(lowered._variant.program), Target("", "", "+avx2")).body))
        missing = {name: test for name, test in missing.items() if not any(map(test, statements))}
        if not missing:
            break
    assert not missing


@pytest.mark.long
def test_a_seed_gives_the_same_program_in_another_process():
    script = "from random_programs.families import generate; print(*map(generate, range(12)), end='')"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == " ".join(str(generate(seed)) for seed in range(12))


def test_a_planted_fault_is_found_and_shrunk_to_its_line(monkeypatch):
    """Here `tanh` is slightly wrong, but only under `jit`."""
    tanh = pa.numpy.tanh
    monkeypatch.setattr(pa.numpy, "tanh", lambda x: tanh(x) * (1 if context.interpreting else 1.001))
    run = lambda program: attempt(CHECKS["static"], program)
    suspects = (p for p in map(generate, range(200)) if "tanh" in p.source and 8 < len(p.main.lines()) < 20)
    program, failure = next((p, failure) for p in suspects if (failure := run(p)))
    smallest, _ = shrink(program, failure, run, math.inf)
    (line,) = smallest.main.statements
    assert "tanh" in line.expression
