"""Differentiate NumPy-style code and compile it to vector code once, for every size."""

from polyad import debug, extend, lax, numpy, shapes, test_util, tree
from polyad.api.callbacks import *
from polyad.api.custom_rules import *
from polyad.api.derivatives import grad, jvp, linearize, value_and_grad, vjp
from polyad.api.devices import *
from polyad.api.inspection import *
from polyad.api.jacobians import *
from polyad.api.jit import block_until_ready, disable_jit, jit
from polyad.api.vmap import vmap
from polyad.core.array import Array, ShapeDtypeStruct
from polyad.core.config import config
from polyad.shapes import ShapeError

__all__ = [
    "Array",
    "ShapeDtypeStruct",
    "ShapeError",
    "block_until_ready",
    "config",
    "disable_jit",
    "grad",
    "jit",
    "jvp",
    "lax",
    "linearize",
    "numpy",
    "shapes",
    "value_and_grad",
    "vjp",
    "vmap",
]
