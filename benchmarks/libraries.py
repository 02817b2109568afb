"""One source for two libraries.

The programs that we measure are ordinary polyad modules. To run one on JAX, `load` executes the same file again with
its imports of `polyad` answered by `jax`.
"""

import builtins
import functools
import importlib
import os
import types
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIBRARIES = "polyad", "jax"

os.environ["JAX_ENABLE_X64"] = "1"
os.environ.setdefault("JAX_PLATFORMS", "cpu")


def load(name, library):
    """The module at a dotted path below this folder, bound to "polyad" or "jax"."""
    return execute(_source(HERE, name), library)


def _source(folder, name):
    return folder.joinpath(*name.split(".")).with_suffix(".py")


@functools.cache
def execute(path, library):
    def redirect(name, globals=None, locals=None, fromlist=(), level=0):
        if level:
            return execute(_source(path.parents[level - 1], name), library)
        package, dot, rest = name.partition(".")
        return __import__(library + dot + rest if package == "polyad" else name, fromlist=fromlist)

    module = types.ModuleType(f"{library}_{path.stem}")
    vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": redirect})
    exec(compile(path.read_text(), path, "exec"), vars(module))
    return module


def own_arrays(library, arguments, static=()):
    """The arguments as arrays of the library, which is its best case."""
    package = importlib.import_module(library)
    return [
        x if position in static else package.tree.map(package.numpy.asarray, x) for position, x in enumerate(arguments)
    ]


def awaited(library, function, *arguments):
    """A call without arguments that returns only when the result is complete."""
    call = functools.partial(function, *arguments)
    if library != "jax":
        return call
    leaves = importlib.import_module("jax").tree.leaves

    def wait():
        result = call()
        # `jax.block_until_ready` would do, but its own microseconds would count against JAX.
        for leaf in (result,) if hasattr(result, "block_until_ready") else leaves(result):
            leaf.block_until_ready()
        return result

    return wait


def jitted(library, function, arguments, static=(), **options):
    """A call of the function under the library's `jit`. The first one compiles, whatever was jitted before."""
    compiled = importlib.import_module(library).jit(lambda *given: function(*given), static_argnums=static, **options)
    return awaited(library, compiled, *own_arrays(library, arguments, static))


def gradient_call(library, program, arguments):
    """`jitted`, for the gradient of one of the measures' programs."""
    function = getattr(load("measures.programs", library), program)
    return jitted(library, importlib.import_module(library).grad(function), arguments)
