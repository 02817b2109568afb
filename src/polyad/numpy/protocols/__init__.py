"""How other libraries' functions come to work on an `Array`. Importing this installs the hooks.

NumPy offers each call to its arguments. If none is traced, we hand the call back with views of their contents.
Otherwise the function of the same name in `polyad.numpy` takes its place. It is looked up on each call, so there
is no list to keep.
"""

from polyad.core.array import Array
from polyad.numpy.protocols import einops_backend, functions, ufuncs

for _name, _hook in {"__array_ufunc__": ufuncs.array_ufunc, "__array_function__": functions.array_function}.items():
    setattr(Array, _name, _hook)
einops_backend.install()
