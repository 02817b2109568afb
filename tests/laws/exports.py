"""The law of exports: linked into a C program, a function gives what it does under `jit`."""

import tempfile
from pathlib import Path

import c_programs
import pytest
from sampling import assert_agree

import polyad as pa
from laws import laws
from polyad.backends.cpu.export.interface import BAD_SIZE


def export_matches_jit(subject):
    """In values, tangents and cotangents. With a workspace it allocates nothing, unless its header says so."""
    function, operands = subject.function, subject.operands
    if laws.differentiable(subject):
        derivatives = laws.Derivatives(subject)
        function, operands = derivatives.first, derivatives.operands
    samples = laws.samples(operands)
    jitted, example = laws.declared(function, operands, "cpu"), samples[0][1]
    with tempfile.TemporaryDirectory() as folder:
        stem, program = Path(folder, "law"), laws.program_of(jitted, example)
        if program.data_sized_output:
            with pytest.raises(pa.ShapeError, match="depends on data"):
                jitted.lower(*example).export(stem)
            jitted = laws.declared(lambda *xs: [y.sum() for y in function(*xs)], operands, "cpu")
        if "hostcall(" in jitted.lower(*example).as_text("tensor", after="lower"):
            with pytest.raises(TypeError, match="calls Python"):
                jitted.lower(*example).export(stem)
            return
        jitted.lower(*example).export(stem, triple=c_programs.TRIPLE)
        header, outcomes = (
            stem.with_suffix(".h").read_text(),
            c_programs.call_from_c(stem, [arrays for _, arrays in samples]),
        )
    for (sizes, arrays), (status, allocations, found) in zip(samples, outcomes, strict=True):
        if status == BAD_SIZE and sizes in laws.SHORT and "must meet these conditions" in header:
            continue
        assert status == 0 and (allocations == 0 or "uses malloc" in header.replace("\n *", "")), sizes
        assert_agree(found, jitted(*arrays), laws.rounding(4 * max(subject.slack, 1)), sizes, subject.terms(arrays))
