"""Finding devices, moving arrays between them, and running programs where their arrays are."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyad import trees
from polyad.absence.programs import attempt
from polyad.backends.devices import CPU, Device, device_of
from polyad.control.call import Call
from polyad.core.array import Array, borrow
from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.core.runner import as_program
from polyad.core.trace import ROOT
from polyad.core.values import Concrete, Resident, Value, contents, owned
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.shared_code import SharedCode
from polyad.primitives.callbacks import Callback
from polyad.trees.outlines import CannotOpen

BACKENDS = "cpu", "xla", "gpu"


def xla(module: str) -> Any:
    """Most programs never need this back end, so it is imported late."""
    return importlib.import_module(f"polyad.backends.xla.{module}")


@boundary
def devices(backend: str | None = None) -> list[Device]:
    """The devices of "cpu", which is the default, of "gpu", or of "xla": the best that it has, or else its own CPU."""
    if backend in (None, "cpu"):
        return [CPU]
    if backend not in BACKENDS:
        raise RuntimeError(f"there are no {backend!r} devices; the back ends are {', '.join(map(repr, BACKENDS))}")
    handles = [handle for handle in xla("pjrt").accelerators() if backend in ("xla", handle.platform)]
    if not handles and backend == "gpu":
        raise RuntimeError("there are no 'gpu' devices. For an NVIDIA card, run: pip install 'jax[cuda12]'")
    return list(map(xla("executable").device_for, handles or [xla("pjrt").cpu()]))


def _each_array(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = trees.flatten(tree, tied=True, root="x")
    return structure.unflatten(map(function, leaves))


@boundary
def device_put(x: Any, device: Device | None = None) -> Any:
    """A tree of arrays on a device, or where each already is. Inside a transformation, it moves no traced array."""
    if device is not None and not isinstance(device, Device):
        raise TypeError(f"device_put takes one of pa.devices(...), but got {device!r}")
    values, structure = trees.to_values(x, "x", tied=True)
    return trees.from_values(structure, (device.put(v) if device and isinstance(v, Concrete) else v for v in values))


@boundary
def device_get(x: Any) -> Any:
    """The tree with a NumPy array in place of each `Array`."""
    return _each_array(lambda leaf: np.array(contents(leaf._value)) if isinstance(leaf, Array) else leaf, x)


@boundary
def block_until_ready(x: Any) -> Any:
    """`x` itself, once its arrays have been computed. Only an XLA device returns before that."""
    for leaf in trees.containers(x)[0]:
        with contextlib.suppress(CannotOpen):
            for array in trees.flatten(leaf)[0]:
                if type(array) is Array:
                    array.block_until_ready()
    return x


def shared_xla_code() -> SharedCode:
    return SharedCode(lambda program, guards: xla("executable").Executable(program))


_outside_jit = shared_xla_code()


def _run_placed(primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
    """Outside `jit`, an operation runs where its operands are, unless it calls Python."""
    device = CPU if isinstance(primitive, Callback) else primitive.device or device_of(operands)
    values = [owned(operand) for operand in operands if isinstance(operand, Concrete)]
    if device is CPU:
        return ROOT.on_host(primitive, [CPU.put(x) if isinstance(x, Resident) else x for x in operands])
    if isinstance(primitive, Call):
        program, witnesses = primitive.with_witnesses()
    else:
        program, witnesses = as_program(primitive, [operand.type for operand in operands]), []

    def run(program: Program) -> list[Value]:
        executable, arguments, _ = program.derived("xla", lambda: _outside_jit.find(program))
        return executable.run(device, [*map(borrow, (*arguments, *witnesses)), *values])  # type: ignore[no-any-return]

    return attempt(program, run)


hooks.run_on_device = _run_placed
