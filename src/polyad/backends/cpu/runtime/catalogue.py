"""Where each name of the run time is defined, for the parts that are the same in this process and in an export."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from polyad.backends.cpu import maths
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import Type
from polyad.backends.cpu.runtime import elimination, fourier, matrix_products, nan_search, small_svd, sorting, system
from polyad.compiler.target import Target


class Part(NamedTuple):
    """The module that is known by `key`, and its `function` that was asked for."""

    key: str
    define: Callable[[], Module]
    function: str


def part_for(name: str, target: Target) -> Part | None:
    width = target.register_bytes
    match name.split("."):
        case "nans", function:
            return Part("nans", nan_search.definition, function)
        case "libm", function:
            return Part(name, partial(system.complex_definition, function, target), "run")
        case "sort", dtype:
            return Part(name, partial(sorting.definition, np.dtype(dtype)), "argsort")
        case "product", type:
            return Part(name, partial(matrix_products.definition, Type(type[0], int(type[1:])), target), "run")
        case "svd", type:
            return Part(name, partial(small_svd.definition, Type("f", int(type[1:])), width), "run")
        case "elimination", function, type:
            return Part(
                f"elimination.{type}", partial(elimination.definition, Type("f", int(type[1:])), width), function
            )
        case "fourier", function, type:
            return Part(f"fourier.{type}", partial(fourier.definition, int(type[1:]), width), function)
        case "maths", function, type:
            lanes, _, bits = type.removeprefix("v").partition("f")
            return Part(name, partial(maths.definition, function, Type("f", int(bits), int(lanes or 1)), target), name)
    return None
