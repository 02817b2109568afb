"""From a program to the bytes of an object file and the text of its header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from polyad.absence.programs import careful
from polyad.backends.cpu.emit.codegen import Source, generate
from polyad.backends.cpu.emit.frame import Failure, Unit
from polyad.backends.cpu.export import interface, manifest, standalone
from polyad.backends.cpu.export.entry import Entry, Form
from polyad.backends.cpu.export.header import header
from polyad.backends.cpu.export.interface import Interface, Problem
from polyad.backends.cpu.export.linking import linked
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.llvm.builder import constant_text
from polyad.backends.cpu.runtime import status
from polyad.backends.special import WITHOUT_SCIPY
from polyad.compiler.target import Target
from polyad.control.higher_order import all_equations
from polyad.core.program import Program
from polyad.ir.expressions import IndexVariable
from polyad.ir.tensors import Block, HostCall, all_nodes, functions_of
from polyad.primitives.markers import Watched
from polyad.shapes.polynomial import Dim, Symbol, substitute, symbols_of


class Files(NamedTuple):
    code: bytes
    header: str


class _Blank(int):
    """Stands in a message for a number that only a call knows."""

    def __format__(self, _: str) -> str:
        return "?"

    __str__ = __repr__ = lambda self: "?"


def _problem(failure: Failure) -> Problem:
    """Its message names the user's file without the folder."""
    error = failure.error(*[_Blank()] * failure.details)
    if isinstance(error, MemoryError):
        return interface.COMMON[interface.NO_MEMORY]
    message = re.sub(r"(?<=\(at ).*[/\\](?=[^/\\]+:\d+)", "", str(error))
    return Problem(type(error).__name__, "index out of range: " * isinstance(error, IndexError) + message)


def _host_calls(block: Block) -> list[HostCall]:
    return [node for part in (block, *functions_of(block)) for _, node in all_nodes(part) if isinstance(node, HostCall)]


def _compiled(program: Program, target: Target) -> Unit:
    source = Source.of(program, (), rules=WITHOUT_SCIPY)
    if _host_calls(source.block):
        call, *_ = _host_calls(Source.of(program, (), origins=True).block)
        place = "".join(f" at {line}" for line in call.origins)
        raise TypeError(f"export: the operation{place} calls Python, as a callback, a print or a sparse solve does")
    return generate(source, target, is_standalone=True)


def _most(size: Dim) -> Dim:
    """Only a strip's size depends on the trip. The last is shorter than the others, and may need a block of its own."""
    trips: dict[Symbol, Dim] = {symbol: 0 for symbol in symbols_of(size) if isinstance(symbol, IndexVariable)}
    return substitute(size, trips) * 2 + standalone.OVERHEAD if trips else size


def exported(program: Program, signature: Interface, constants: Sequence[bytes], target: Target, python: Any) -> Files:
    """The program takes the `constants` and then the signature's inputs. `python` goes into the manifest."""
    units = {"plain": _compiled(program, target)}
    if any(isinstance(equation.primitive, Watched) for equation in all_equations(program)):
        units["careful"] = _compiled(careful(program), target)
    problems, forms, depends_on_data = {problem: k for k, problem in enumerate(interface.COMMON)}, [], False
    for key, unit in units.items():
        statuses = [interface.NO_MEMORY] * status.FIRST_FAILURE
        statuses[status.OK], statuses[status.MISMATCH] = interface.OK, interface.BAD_SIZE
        statuses += [problems.setdefault(_problem(failure), len(problems)) for failure in unit.failures]
        known = [size for size in map(_most, unit.blocks) if symbols_of(size) <= set(signature.sizes)]
        depends_on_data |= len(known) < len(unit.blocks)
        forms.append(Form(f"{key}.program", statuses, known))

    main = Entry(signature, program.input_types, constants, target).define(forms, list(problems))
    modules = {"entry": main} | {key: unit.module for key, unit in units.items()}
    public = [f"{signature.name}{ending}" for ending in ("", "_workspace", "_error")]
    text, routines = linked(modules, "entry", public, target)
    libraries = {symbol: name.partition(".")[0] for symbol, name in routines.items()}
    about = manifest.unsealed(manifest.Manifest(signature, target, libraries, list(problems), python))
    text += f"\n{constant_text(f'{signature.name}_manifest', about)}\n"
    code = manifest.sealed(machine.object_code(text, target), about)
    return Files(code, header(signature, target, routines, depends_on_data))
