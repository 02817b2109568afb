"""A program on an XLA device, compiled for each bucket of sizes that it meets, and arrays that live there."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from polyad.backends.devices import Device
from polyad.backends.protocol import Executable
from polyad.backends.xla import codegen, host, padding, pjrt
from polyad.backends.xla.builder import Builder, Sizes, Type
from polyad.backends.xla.padding import bucket, capacity
from polyad.core.array import Array
from polyad.core.program import Program
from polyad.core.types import ArrayType
from polyad.core.values import Concrete, NDArray, Resident
from polyad.primitives.views import ints
from polyad.shapes.polynomial import Dim, Symbol
from polyad.shapes.spec import solve

# An array of up to this many bytes changes its padding by way of the host, which takes less than a compile.
_MOST_BY_HOST = 1 << 22
_MOST_COMPILED = 64

Execute = Callable[[Sequence[Any]], list[Any]]


class XlaDevice(Device):
    backend = "xla"

    def __init__(self, handle: Any) -> None:
        super().__init__()
        self.handle, self.id, self.platform, self.device_kind = handle, handle.id, handle.platform, handle.device_kind

    def __str__(self) -> str:
        return f"xla:{super().__str__()}"

    def __repr__(self) -> str:
        return f"XlaDevice(platform={self.platform!r}, id={self.id})"


@functools.cache
def device_for(handle: Any) -> XlaDevice:
    return XlaDevice(handle)


class OnDevice(Resident):
    """`stored` is the shape of the buffer, which may have padding."""

    __slots__ = ("_copy", "buffer", "stored")

    def __init__(self, device: XlaDevice, buffer: Any, stored: Sizes, type: ArrayType) -> None:
        self.device, self.buffer, self.stored, self.type, self.weak = device, buffer, stored, type, type.weak
        self._copy: NDArray | None = None

    @property
    def data(self) -> NDArray:  # type: ignore[override]
        if self._copy is None:
            self._copy = padding.unpadded(pjrt.download(self.buffer), ints(self.shape))
        return self._copy

    def is_ready(self) -> bool:
        return pjrt.is_ready(self.buffer)

    def wait(self) -> None:
        pjrt.wait(self.buffer)


@functools.lru_cache(_MOST_COMPILED)
def _resizer(type: Type, shape: Sizes, device: XlaDevice) -> Execute:
    builder = Builder()
    return pjrt.compile(builder.module([type], lambda x: [builder.resized(x, shape)]), device.handle)


def _stored(value: Concrete, shape: Sizes, device: XlaDevice) -> Any:
    """The value's buffer on the device, with this shape."""
    if isinstance(value, OnDevice) and value.device is device:
        if value.stored == shape:
            return value.buffer
        if np.prod(shape) * value.dtype.itemsize > _MOST_BY_HOST:
            return _resizer(Type(value.stored, value.dtype), shape, device)([value.buffer])[0]
    return pjrt.upload(padding.padded(value.data, shape), device.handle)


class _Plan(NamedTuple):
    """All that calls with the same types have in common."""

    module: codegen.Module
    execute: Execute
    stored: list[Sizes]
    sizes: dict[Symbol, Dim]
    uploaded: list[Any]
    types: list[ArrayType] | None


def _numbers(numbers: Sequence[Dim], device: XlaDevice) -> list[Any]:
    return [pjrt.upload(np.array(numbers, np.int64), device.handle)] if numbers else []


class XlaExecutable(Executable):
    def __init__(self, program: Program) -> None:
        self.program, self.block, self.generated = program, codegen.to_block(program), 0
        self._dims = [size for type in program.input_types for size in type.shape]
        self._grown = dict.fromkeys(codegen.bound_sizes(self.block), bucket(0))
        self._compiled = functools.lru_cache(_MOST_COMPILED)(self._compile)
        self._plans: dict[Hashable, _Plan] = {}

    def capacities(self, sizes: Mapping[Symbol, Dim]) -> dict[Symbol, int]:
        return dict(zip(sizes, map(bucket, ints(tuple(sizes.values()))), strict=True)) | self._grown

    def text(self, sizes: Mapping[Symbol, Dim], platform: str) -> str:
        return codegen.generate(self.block, list(sizes), self.capacities(sizes), platform).text

    def _compile(
        self, device: XlaDevice, given: tuple[Symbol, ...], capacities: tuple[tuple[Symbol, int], ...]
    ) -> tuple[codegen.Module, Execute, list[Sizes]]:
        module = codegen.generate(self.block, given, room := dict(capacities), pjrt.platform(device.handle))
        self.generated += 1
        shapes = [tuple(capacity(size, room) for size in type.shape) for type in self.program.input_types]
        return module, pjrt.compile(module.text, device.handle, module.servers), shapes

    def _types(self, sizes: Mapping[Symbol, Dim]) -> list[ArrayType]:
        return [type.with_sizes(sizes) for type in self.program.output_types]

    def _plan(self, device: XlaDevice, values: Sequence[Concrete]) -> _Plan:
        key, plans = (device, *[value.type for value in values]), self._plans
        if (plan := plans.get(key)) is None:
            sizes: dict[Symbol, Dim] = solve(self._dims, tuple(size for value in values for size in value.shape))
            module, execute, stored = self._compiled(device, tuple(sizes), tuple(self.capacities(sizes).items()))
            uploaded, types = _numbers([*sizes.values()], device), None if module.reported else self._types(sizes)
            if len(plans) >= _MOST_COMPILED:
                plans.clear()
            plan = plans[key] = _Plan(module, execute, stored, sizes, uploaded, types)
        return plan

    def run(self, device: Device, values: Sequence[Concrete]) -> list[OnDevice]:
        assert isinstance(device, XlaDevice)
        host.check_is_free(device)
        plan = self._plan(device, values)
        run = host.Run(device, may_repeat=bool(self._grown)) if plan.module.servers else None
        while (results := self._attempt(plan, device, values, run)) is None:
            plan = self._plan(device, values)
        return results

    def _attempt(
        self, plan: _Plan, device: XlaDevice, values: Sequence[Concrete], run: host.Run | None
    ) -> list[OnDevice] | None:
        """The results, or None after making more room for a size that depends on data."""
        module, execute, stored, sizes, first, types = plan
        if run:
            first = _numbers([*sizes.values(), run.start()], device)
        buffers = execute(first + [_stored(value, shape, device) for value, shape in zip(values, stored, strict=True)])
        if len(buffers) > len(module.shapes):
            words = pjrt.download(buffers.pop(0)).tolist()
            if words[0]:
                if isinstance(failure := module.failures[words[0] - 1], host.Server):
                    assert run is not None
                    raise run.failure()
                if not isinstance(failure, Symbol):
                    raise failure(*words[1:])
                self._grown = self._grown | {failure: max(bucket(words[1]), self._grown[failure])}
                self._plans = {}
                return None
            types = types or self._types(sizes | dict(zip(module.reported[::-1], words[::-1], strict=False)))
        return [OnDevice(device, *row) for row in zip(buffers, module.shapes, types or (), strict=True)]

    def entry(
        self, constants: Sequence[Concrete], bare: bool, patience: NDArray | None = None
    ) -> Callable[..., Any] | None:
        """For arrays on one device, with types that `run` has had, so that they fit and the guards hold.

        There is none where a call may have to compile, or where small sizes would earn code of their own.
        """

        def enter(*arguments: Any) -> Any:
            values: list[Any] = [x._value for x in arguments if type(x) is Array and type(x._value) is OnDevice]
            if len(values) < len(arguments) or len(devices := {value.device for value in values}) != 1:
                return None
            (device,), given = devices, [*constants, *values]
            if (device, *[value.type for value in given]) not in self._plans:
                return None
            results = tuple(map(Array, self.run(device, given)))
            return results[0] if bare else results

        return None if self._grown or patience is not None else enter
