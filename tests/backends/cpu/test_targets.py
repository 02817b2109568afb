"""What the emitter writes also compiles for machines other than this one."""

import json
import subprocess
import sys

import numpy as np
import pytest
from random_programs.oracles import declared, draw_arguments, load, program_for

import polyad as pa
import polyad.numpy as pnp
from polyad.backends.cpu import maths
from polyad.backends.cpu.emit.codegen import Source, generate
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.machine import assembly, object_code
from polyad.backends.cpu.llvm.operands import PTR, Type
from polyad.backends.cpu.runtime import fourier, matrix_products
from polyad.compiler.pipeline import to_loops
from polyad.compiler.target import Target
from polyad.ir.loops import Vector, walk

TARGETS = {
    "aarch64": (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ".2d"),
    "avx512": (Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+avx512f,+fma"), "zmm"),
    "sse2": (Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), "xmm"),
}


def unit_for(target, jitted, *arguments):
    variant = jitted.lower(*arguments)._variant
    return generate(Source.of(variant.program, variant.guards), target)


@pytest.mark.parametrize("name", TARGETS)
def test_random_programs_compile(name):
    target, _ = TARGETS[name]
    for seed in range(6):
        program = program_for("symbolic", seed)
        jitted = pa.jit(load(program), shapes=declared(program))
        unit = unit_for(target, jitted, *draw_arguments(program, program.sizes[0]))
        assert object_code(str(unit.module), target).startswith(b"\x7fELF")


@pytest.mark.parametrize("name", TARGETS)
def test_loops_maths_and_products_use_the_widest_registers(name):
    target, register = TARGETS[name]
    modules = [unit_for(target, pa.jit(lambda x: pnp.sum(x * x), shapes=("n",)), np.ones(100)).module]
    vector = Type("f", 64, target.register_bytes // 8)
    modules += [maths.definition(name, vector, target) for name in ("exp", "pow", "sin_and_cos")]
    modules += [matrix_products.definition(Type(kind, 64), target) for kind in "fc"]
    modules.append(fourier.definition(32, target.register_bytes))
    assert all(register in assembly(str(module), target) for module in modules)


def test_arm_builds_no_constant_from_pieces():
    target, _ = TARGETS["aarch64"]
    assert "movk" not in assembly(str(maths.definition("exp", Type("f", 64, 4), target)), target)


@pytest.mark.parametrize(("name", "masked"), [("aarch64", [False, True]), ("sse2", [False, True]), ("avx512", [True])])
def test_without_masked_instructions_only_the_tail_of_a_nest_is_masked(name, masked):
    rows = lambda x, w: pnp.abs(x[:, None] - w).max(1)
    variant = pa.jit(rows, shapes=("(n,)", "(17,)")).lower(np.ones(100), np.ones(17))._variant
    procedure = to_loops(Source.of(variant.program, variant.guards).block, TARGETS[name][0])
    assert [s.stop is not None for s in walk(procedure.body) if isinstance(s, Vector)] == masked


RUN_TIME = """
import json, os, numpy as np, polyad as pa
from polyad.backends.cpu.python import linker
os.environ["POLYAD_CACHE_DIR"] = ""
texts, compiled = [], linker.compiled
linker.compiled = lambda module: texts.append(str(module)) or compiled(module)
pa.jit(lambda x: pa.numpy.linalg.solve(x, pa.numpy.sort(x * x)).astype("float16"), shapes=("n, n",))(np.eye(9))
print(json.dumps(texts))
"""


def test_the_run_time_library_compiles_for_aarch64():
    texts = json.loads(subprocess.check_output([sys.executable, "-c", RUN_TIME]))
    assert all(f"@{name}(" in "".join(texts) for name in ("enter", "reserve", "worker", "poll", "argsort"))
    assert all(object_code(text, TARGETS["aarch64"][0]).startswith(b"\x7fELF") for text in texts)


def test_glue_with_a_blend_of_short_lanes_compiles():
    function = (module := Module()).function("glue", None, [PTR, PTR])
    a, b = (function.load(Type("i", 16, 8), address) for address in function.parameters)
    function.store(function.parameters[0], (a + a).shuffle([0, 1, 2, 11, 4, 13, 6, 15], b + b))
    function.optimize = False
    assert "vpblendw" in assembly(str(module), Target("x86_64-unknown-linux-gnu", "haswell", "+avx2"))
