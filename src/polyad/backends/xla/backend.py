"""Whatever XLA runs on, as a `Backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from polyad.backends.devices import Device
from polyad.backends.xla import pjrt
from polyad.backends.xla.arrays import Layout, OnDevice, XlaDevice, device_for
from polyad.backends.xla.executable import XlaExecutable
from polyad.core.program import Program
from polyad.core.values import Concrete
from polyad.shapes.guards import Guard
from polyad.shapes.polynomial import Dim, Symbol

_PLATFORMS = {"stablehlo": "cpu", "stablehlo-cuda": "cuda"}
FORMS: Sequence[str] = tuple(_PLATFORMS)


def devices() -> list[Device]:
    """Its accelerators, or else its own CPU."""
    return list(map(device_for, pjrt.accelerators() or [pjrt.cpu()]))


def compile(program: Program, guards: Sequence[Guard]) -> XlaExecutable:
    return XlaExecutable(program)


def place(value: Concrete, device: Device) -> Concrete:
    assert isinstance(device, XlaDevice)
    if isinstance(value, OnDevice) and value.device is device:
        return value
    buffer = pjrt.upload(np.array(value.data, order="C"), device.handle)
    return OnDevice(Layout(device, value.data.shape, value.type), buffer)


def text(form: str, program: Program, guards: Sequence[Guard], sizes: Mapping[Symbol, Dim], after: str | None) -> str:
    return XlaExecutable(program).text(sizes, _PLATFORMS[form])
