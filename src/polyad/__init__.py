"""Differentiate NumPy-style code and compile it to vector code once, for every size."""

# isort: skip_file
# fmt: off

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from polyad import checkpoint_policies, debug, extend, lax, numpy, shapes, test_util, tree
from polyad.api.callbacks import io_callback, pure_callback
from polyad.api.checkpointing import checkpoint, checkpoint_name, remat
from polyad.api.custom_rules import custom_jvp, custom_vjp
from polyad.api.derivatives import grad, jvp, linearize, value_and_grad, vjp
from polyad.api.devices import block_until_ready, device_get, device_put, devices
from polyad.api.inspection import ensure_compile_time_eval, eval_shape, make_program
from polyad.api.inverses import custom_inverse, inverse, invertible
from polyad.api.jacobians import hessian, jacfwd, jacobian, jacrev
from polyad.api.jet import jet
from polyad.api.jit import disable_jit, jit
from polyad.api.masking import mask, shapecheck
from polyad.api.pmap import pmap, process_count, process_index
from polyad.api.profiling import profile
from polyad.api.ragged import Ragged
from polyad.api.transposition import linear_transpose
from polyad.api.vmap import vmap
from polyad.core.array import Array, ShapeDtypeStruct
from polyad.core.hooks import hooks as _hooks
from polyad.loading import load
from polyad.nans.watching import debug_nans
from polyad.settings import config
from polyad.shapes import ShapeError
from polyad.version import VERSION as _VERSION

if TYPE_CHECKING:
    from polyad import (
        checkify, compat, distributed, dtypes, flatten_util, image, nn, objects, ode, random, scipy, sparse, te,
        tree_util, typing,
    )

__version__ = _VERSION
__all__ = [
    "Array", "Ragged", "ShapeDtypeStruct", "ShapeError", "block_until_ready", "checkify", "checkpoint",
    "checkpoint_name", "checkpoint_policies", "compat", "config", "custom_inverse", "custom_jvp", "custom_vjp", "debug",
    "debug_nans", "device_get", "device_put", "devices", "disable_jit", "distributed", "dtypes",
    "ensure_compile_time_eval", "eval_shape", "extend", "flatten_util", "grad", "hessian", "image", "inverse",
    "invertible", "io_callback", "jacfwd", "jacobian", "jacrev", "jet", "jit", "jvp", "lax", "linear_transpose",
    "linearize", "load", "make_program", "mask", "nn", "numpy", "objects", "ode", "pmap", "process_count",
    "process_index", "profile", "pure_callback", "random", "remat", "scipy", "shapecheck", "shapes", "sparse", "te",
    "test_util", "tree", "tree_util", "typing", "value_and_grad", "vjp", "vmap",
]


def __getattr__(name: str) -> ModuleType:
    """The namespaces that not every program needs are imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'polyad' has no attribute {name!r}")
    return importlib.import_module(f"polyad.{name}")


_hooks.adopt_matrix = lambda matrix, view: __getattr__("sparse").matrices.adopted(matrix, view)
