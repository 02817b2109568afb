"""Finding devices, moving arrays between them, and running programs where their arrays are."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyad import trees
from polyad.backends.devices import CPU, Device, as_device, device_of
from polyad.backends.registry import MODULES, backend_named
from polyad.control.call import Call
from polyad.core.array import Array
from polyad.core.hooks import hooks
from polyad.core.primitive import Primitive
from polyad.core.program import Program
from polyad.core.runner import as_program
from polyad.core.trace import ROOT
from polyad.core.values import Concrete, NDArray, Resident, Value, contents, owned
from polyad.diagnostics.tracebacks import boundary
from polyad.dispatch.attempts import Form, attempt
from polyad.dispatch.compile_time import announced, summary
from polyad.dispatch.shared_code import Code, SharedCode
from polyad.primitives.callbacks import Callback
from polyad.trees.outlines import CannotOpen


def backend_names() -> list[str]:
    return [*MODULES, "gpu"]


@boundary
def devices(backend: str | None = None) -> list[Device]:
    """The devices of "cpu", which is the default, of "gpu", or of "xla": the best that it has, or else its own CPU."""
    if backend not in (None, *backend_names()):
        known = ", ".join(map(repr, backend_names()))
        raise RuntimeError(f"there are no {backend!r} devices; the back ends are {known}")
    if backend != "gpu":
        return backend_named(backend or "cpu").devices()
    if not (found := [device for device in devices("xla") if device.platform == "gpu"]):
        raise RuntimeError("there are no 'gpu' devices. For an NVIDIA card, run: pip install 'jax[cuda12]'")
    return found


def _placed(value: Value, device: Device) -> Value:
    return backend_named(device.backend).place(value, device) if isinstance(value, Concrete) else value


@boundary
def device_put(x: Any, device: Any = None) -> Any:
    """A tree of arrays on a device, or where each already is. Inside a transformation, it moves no traced array."""
    if (device := as_device(device)) is not None and not isinstance(device, Device):
        raise TypeError(f"device_put takes one of pa.devices(...), but got {device!r}")
    values, structure = trees.to_values(x, "x", tied=True)
    return trees.from_values(structure, (_placed(value, device) if device else value for value in values))


@boundary
def device_get(x: Any) -> Any:
    """The tree with a NumPy array in place of each `Array`."""
    return trees.map_leaves(lambda a: np.array(contents(a._value)) if isinstance(a, Array) else a, x, root="x")


@boundary
def block_until_ready(x: Any) -> Any:
    """`x` itself, once its arrays have been computed. Only an XLA device returns before that."""
    for leaf in trees.containers(x)[0] if Resident.exist else ():
        with contextlib.suppress(CannotOpen):
            for array in [leaf] if type(leaf) is Array else trees.flatten(leaf)[0]:
                if type(array) is Array:
                    array.block_until_ready()
    return x


_outside_jit = SharedCode()


def _run(program: Program, device: Device, values: Sequence[Concrete]) -> Sequence[Concrete]:
    def code_for(program: Program) -> Code:
        with announced(lambda: f"compiling {summary(program)}"):
            return _outside_jit.find(backend_named(device.backend), program)

    def run(form: Form) -> Sequence[Concrete]:
        code = form.program.derived(device.backend, lambda: code_for(form.program))
        return code.executable.run(device, [*code.arguments, *values])

    return attempt(program, device, values, run)


def _run_on_host(program: Program, arrays: Sequence[NDArray]) -> list[NDArray]:
    return [result.data for result in _run(program, CPU, [Concrete(array, False) for array in arrays])]


def _run_placed(primitive: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
    """Outside `jit`, an operation runs where its operands are, unless it calls Python."""
    device = CPU if isinstance(primitive, Callback) else primitive.device or device_of(operands)
    values = [x for x in map(owned, operands) if isinstance(x, Concrete)]
    if device is CPU:
        return ROOT.on_host(primitive, [_placed(operand, CPU) for operand in operands])
    if isinstance(primitive, Call):
        program, witnesses = primitive.with_witnesses()
    else:
        program, witnesses = as_program(primitive, [operand.type for operand in operands]), []
    return _run(program, device, [*(Concrete(witness, False) for witness in witnesses), *values])


hooks.run_program, hooks.run_on_device = _run_on_host, _run_placed
