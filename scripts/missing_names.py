"""Rewrite the table in docs/from-jax.md of the names that JAX has and a program run on polyad lacks."""

import importlib
import json
import subprocess
import sys
import types
import warnings
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "from-jax.md"
MARK = "<!-- scripts/missing_names.py writes the rest of this page. -->"
MODULES = """
    jax jax.debug jax.dtypes jax.flatten_util jax.image jax.lax jax.lax.linalg jax.nn jax.nn.initializers jax.numpy
    jax.numpy.fft jax.numpy.linalg jax.ops jax.random jax.scipy jax.scipy.cluster.vq jax.scipy.fft jax.scipy.integrate
    jax.scipy.interpolate jax.scipy.linalg jax.scipy.ndimage jax.scipy.optimize jax.scipy.signal
    jax.scipy.sparse.linalg jax.scipy.spatial.transform jax.scipy.special jax.scipy.stats jax.tree jax.tree_util
    jax.typing
"""


def names_in_jax():
    """Public names, without deprecated ones and without primitive objects such as `add_p`."""
    warnings.simplefilter("error", DeprecationWarning)
    modules = {name: importlib.import_module(name) for name in MODULES.split()}

    def counts(module, name):
        try:
            found = getattr(module, name)
        except (AttributeError, DeprecationWarning):
            return False
        foreign = isinstance(found, types.ModuleType) and not found.__name__.startswith("jax")
        return not (name.startswith("_") or name.endswith("_p") or foreign)

    return {title: [name for name in dir(module) if counts(module, name)] for title, module in modules.items()}


def table(expected):
    from polyad import compat
    from polyad.compat.sharding import Refused

    def works(module, name):
        found = getattr(module, name, Refused)
        return not (isinstance(found, type) and issubclass(found, Refused))

    compat.install()
    rows = ["| Module | Present | Missing |", "| --- | --- | --- |"]
    for title, names in expected.items():
        missing = [name for name in names if not works(importlib.import_module(title), name)]
        listed = ", ".join(f"`{name}`" for name in missing)
        rows.append(f"| `{title}` | {len(names) - len(missing)} of {len(names)} | {listed} |")
    return "\n".join(rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--jax"]:  # One process cannot hold both.
        print(json.dumps(names_in_jax()))
    else:
        rows = table(json.loads(subprocess.check_output([sys.executable, __file__, "--jax"])))
        PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n\n{rows}\n")
