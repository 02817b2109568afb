"""A program on an XLA device, compiled for each bucket of sizes that it meets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.devices import Device
from polyad.backends.protocol import MOST_SMALL, Executable
from polyad.backends.xla import codegen, host, pjrt
from polyad.backends.xla.arrays import Layout, OnDevice, XlaDevice, buffer_of
from polyad.backends.xla.builder import Sizes
from polyad.backends.xla.padding import capacity
from polyad.backends.xla.room import Room
from polyad.core.array import Array, borrow
from polyad.core.dtypes import PYTHON_KINDS
from polyad.core.program import Program
from polyad.core.values import Borrowed, Computed, Concrete, Literal, NDArray
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Symbol
from polyad.shapes.spec import solve

_MOST_COMPILED = 64
# The classes that a warm call takes.
_ARGUMENTS = frozenset([Array, np.ndarray, *PYTHON_KINDS])
_VALUES = frozenset([OnDevice, Concrete, Computed, Borrowed, Literal])


class _Plan(NamedTuple):
    """All that calls have in common if they have the same `_key`.

    The arguments are padded to `stored`, unless they all `fit` as they are. There are no `layouts` for results whose
    sizes depend on data.
    """

    device: XlaDevice
    module: codegen.Module
    execute: pjrt.Execute
    stored: list[Sizes]
    fit: bool
    sizes: dict[Symbol, Dim]
    has_small_size: bool
    uploaded: list[Any]
    layouts: list[Layout] | None


def _key(values: Sequence[Any]) -> Hashable:
    return tuple([x.layout if type(x) is OnDevice else x.type for x in values])


def _numbers(numbers: Sequence[Dim], device: XlaDevice) -> list[Any]:
    return [pjrt.upload(np.array(numbers, np.int64), device.handle)] if numbers else []


class XlaExecutable(Executable):
    def __init__(self, program: Program) -> None:
        self.program, self.block, self.generated = program, codegen.to_block(program), 0
        self._dims = [size for type in program.input_types for size in type.shape]
        self._room = Room(self.block)
        self._compiled = functools.lru_cache(_MOST_COMPILED)(self._compile)
        self._plans: dict[Hashable, _Plan] = {}

    def text(self, sizes: Mapping[Symbol, Dim], platform: str) -> str:
        return codegen.generate(self.block, list(sizes), self._room.capacities(sizes), platform).text

    def _compile(
        self, device: XlaDevice, given: tuple[Symbol, ...], capacities: tuple[tuple[Symbol, int], ...]
    ) -> tuple[codegen.Module, pjrt.Execute, list[Sizes]]:
        module = codegen.generate(self.block, given, room := dict(capacities), pjrt.platform(device.handle))
        self.generated += 1
        shapes = [tuple(capacity(size, room) for size in type.shape) for type in self.program.input_types]
        return module, pjrt.compile(module.text, module.types, device.handle, module.servers), shapes

    def _layouts(self, device: XlaDevice, module: codegen.Module, sizes: Mapping[Symbol, Dim]) -> list[Layout]:
        pairs = zip(module.results, self.program.output_types, strict=True)
        return [Layout(device, stored.shape, type.with_sizes(sizes)) for stored, type in pairs]

    def _plan(self, device: XlaDevice, values: Sequence[Concrete]) -> _Plan:
        key, plans = _key(values), self._plans
        if (plan := plans.get(key)) is not None and plan.device is device:
            return plan
        sizes: dict[Symbol, Dim] = solve(self._dims, tuple(size for value in values for size in value.shape))
        module, execute, stored = self._compiled(device, tuple(sizes), tuple(self._room.capacities(sizes).items()))
        fit = key == tuple(Layout(device, shape, value.type) for shape, value in zip(stored, values, strict=True))
        is_small = any(size <= MOST_SMALL for size in ints(tuple(sizes.values())))
        uploaded = _numbers([*sizes.values()], device)
        layouts = None if module.reported else self._layouts(device, module, sizes)
        if len(plans) >= _MOST_COMPILED:
            plans.clear()
        plan = plans[key] = _Plan(device, module, execute, stored, fit, sizes, is_small, uploaded, layouts)
        return plan

    def run(self, device: Device, values: Sequence[Concrete]) -> list[OnDevice]:
        assert isinstance(device, XlaDevice)
        plan = self._plan(device, values)
        run = host.Run(device, self._room.may_grow) if plan.module.servers else None
        while (results := self._attempt(plan, values, run)) is None:
            plan = self._plan(device, values)
        return results

    def _attempt(self, plan: _Plan, values: Sequence[Any], run: host.Run | None) -> list[OnDevice] | None:
        """The results, or None after making more room for a size that depends on data."""
        device, module, execute, stored, fit, sizes, _, first, layouts = plan
        host.check_is_free(device)
        if run:
            first = _numbers([*sizes.values(), run.start()], device)
        if fit:
            buffers = execute(first + [value.buffer for value in values])
        else:
            buffers = execute(first + [buffer_of(x, shape, device) for x, shape in zip(values, stored, strict=True)])
        if module.status:
            words = pjrt.download(buffers.pop(0)).tolist()
            if words[0]:
                if isinstance(failure := module.failures[words[0] - 1], host.Server):
                    assert run is not None
                    raise run.failure()
                if not isinstance(failure, Symbol):
                    raise failure(*words[1:])
                self._room.grow(sizes, failure, words[1])
                self._plans = {}
                return None
            reported = zip(module.reported[::-1], words[::-1], strict=False)
            layouts = layouts or self._layouts(device, module, sizes | dict(reported))
        return list(map(OnDevice, layouts or (), buffers))

    def entry(self, constants: Sequence[Concrete], bare: bool, patience: NDArray | None = None) -> Callable[..., Any]:
        """It takes arguments like those that `run` has had, so they fit and the guards hold. It never compiles."""

        def enter(*arguments: Any) -> Any:
            if not _ARGUMENTS.issuperset(map(type, arguments)):
                return None
            try:
                values = [*constants, *map(borrow, arguments)]
            except (TypeError, OverflowError):
                return None
            plan = self._plans.get(_key(values)) if _VALUES.issuperset(map(type, values)) else None
            if plan is None or (plan.module.servers and self._room.may_grow):  # Its effects could not be taken back.
                return None
            if plan.has_small_size and patience is not None:
                if patience[0] <= 0:
                    return None
                patience[0] -= 1
            results = self._attempt(plan, values, host.Run(plan.device, False) if plan.module.servers else None)
            if results is None:
                return None
            return Array(results[0]) if bare else tuple(map(Array, results))

        return enter
